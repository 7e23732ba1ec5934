"""Camera paths from the engine's presets and from files."""

from pathlib import Path
from typing import Any

import bpy
import numpy as np
from mathutils import Matrix, Vector

from ..cache import cache_object, edits
from ..cache.cache_files import INDEX_NAME, is_cache, read_json, read_photos
from ..common import folders, viewport
from ..common.animation import set_keys
from ..common.datablocks import remember, settings_of
from ..common.geometry import Array, headings, rigid, transform_points
from ..engine.client import run_engine
from ..engine.jobs import Job
from ..engine.status import status
from ..errors import UserError
from . import path_files, rig, sampling
from .path_check import check_path
from .path_files import CameraPath

_THROUGH_ALL = ("auto", "through")  # these dissolve from one group of photos to the next


def add_preset(scene: bpy.types.Scene, keep_range: bool = False) -> Job[int]:
    """The chosen preset as a Bézier curve with the camera on it, or as keys if a curve cannot hold it.

    Keys set the frame range to the time that the move needs, unless `keep_range`. Returns its length in frames.
    """
    cache, settings = cache_object.require_cache(scene), settings_of(scene)
    preset, find_scene, find_cache = settings.preset, remember(scene, "scenes"), remember(cache, "objects")
    options: list[object] = ["--fps", sampling.frame_rate(scene)]
    options += ["--path", preset] if preset != "auto" else []
    options += ["--frames", max(2, len(sampling.frame_range(scene)))] if keep_range else []
    options += ["--view", settings.view] if preset == "tour" else []
    with folders.scratch() as scratch:
        file = scratch / "path.json"
        edits.write(scene, cache, scratch)
        options += edits.arguments(scratch)
        yield from run_engine("path", cache_object.cache_folder(cache), *options, "-o", file, short=True)
        shape, path = read_json(file), path_files.read_path(file)
    scene, cache = find_scene(), find_cache()
    visits_groups = len({photo.group for photo in read_photos(cache_object.cache_folder(cache))}) > 1
    if preset == "tour" or (visits_groups and preset in _THROUGH_ALL):
        camera: Any = _keyed_camera(scene, "360 Tour", path)
        if camera.data.type == "PERSP":  # Cycles would shift a sphere too
            camera.data.shift_x, camera.data.shift_y = shape["frames"][0].get("shift", (0, 0))
        viewport.make_active(camera)
        return len(path.poses)

    engine_to_object = cache_object.engine_to_object(cache)
    knots = transform_points(engine_to_object, np.array(shape["control_points"]))
    if preset != "through" and (preset != "auto" or shape["closed"]):
        # The engine's shapes are level in its own space, which Set Floor may have tilted.
        untilt = Vector(engine_to_object[:3, 2].tolist()).rotation_difference(Vector((0, 0, 1))).to_matrix()
        knots = knots[0] + (knots - knots[0]) @ np.array(untilt).T
    settings = settings_of(scene)
    settings.heading = float(headings(rigid(engine_to_object @ path.poses[0])))
    if settings.view in ("flat", "vr180") and not settings.is_property_set("facing") and preset != "rise":
        settings.facing = "PATH"  # the viewer cannot turn round
    settings.path = rig.new_curve(cache, "360 Path", knots, shape["closed"])
    viewport.make_active(settings.path)
    return len(path.poses)


def add_checked_preset(scene: bpy.types.Scene) -> Job[None]:
    find_scene = remember(scene, "scenes")
    calm = yield from add_preset(scene)
    yield from check_path(find_scene())
    if calm > 2 * len(sampling.frame_range(find_scene())):
        status.warnings.append(f"At a calm pace this move takes {calm} frames. See Move > Fit to Frame Range.")


def export_path(scene: bpy.types.Scene, file: Path, kind: str, size: tuple[int, int]) -> None:
    """The scene camera's pose on each frame. `kind` is one of Export Path's formats."""
    if file.name == INDEX_NAME and is_cache(file.parent):
        raise UserError(f"{file} is a 3D Cache's own list of photos. Choose another name or folder.")
    path, _ = sampling.sample_camera(scene, sampling.frame_range(scene))
    if kind == "TRANSFORMS":
        return path_files.write_transforms(file, path)
    photos = read_photos(cache_object.cache_folder(cache_object.require_cache(scene))) if kind == "CAMERA_PATH" else []
    path_files.write_camera_path(file, path, size, sampling.frame_rate(scene), np.array([each.pose for each in photos]))


def import_path(scene: bpy.types.Scene, file: Path) -> Job[None]:
    path, find_scene = path_files.read_path(file), remember(scene, "scenes")
    if "camera_path" in read_json(file):  # the engine tells whether it lies in nerfstudio's own coordinates
        cache = cache_object.cache_folder(cache_object.require_cache(scene))
        with folders.scratch() as scratch:
            yield from run_engine("path", cache, "--path", file, "-o", scratch / "path.json", short=True)
            path = path_files.read_path(scratch / "path.json")
    viewport.make_active(_keyed_camera(find_scene(), file.stem, path))


def _keyed_camera(scene: bpy.types.Scene, name: str, path: CameraPath) -> bpy.types.Object:
    """A new scene camera with keys on every frame of `path`. The frame range is made to fit."""
    cache = cache_object.require_cache(scene)
    to_object = cache_object.engine_to_object(cache)
    frames = range(scene.frame_start, scene.frame_start + len(path.poses))
    scene.frame_end = frames[-1]
    camera: Any = rig.new_camera(scene)
    camera.name, camera.parent = name, cache
    _key_poses(camera, frames, rigid(to_object @ path.poses))
    if path.blends.any():
        settings = settings_of(camera)
        settings.dissolve_to = cache_object.add_child(cache, f"{name} Dissolve")
        _key_poses(settings.dissolve_to, frames, rigid(to_object @ path.second_poses))
        set_keys(settings, "dissolve", frames, path.blends)
    if path.lenses is not None:
        camera.data.sensor_fit = "HORIZONTAL"
        millimetres = camera.data.sensor_width / 2 / np.tan(np.radians(path.lenses[:, 0].clip(1, 170)) / 2)
        for setting, values in (("lens", millimetres), ("shift_x", path.lenses[:, 1]), ("shift_y", path.lenses[:, 2])):
            setattr(camera.data, setting, values[0])
            if np.ptp(values):
                set_keys(camera.data, setting, frames, values)
    return camera


def _key_poses(item: bpy.types.Object, frames: range, poses: Array) -> None:
    rotations = np.array([Matrix(pose).to_quaternion() for pose in poses])
    # q and -q are one rotation, but between keys of opposite sign the camera would spin.
    rotations[1:] *= np.cumprod(np.where((rotations[1:] * rotations[:-1]).sum(-1) < 0, -1, 1))[:, None]
    item.rotation_mode = "QUATERNION"
    for name, values in (("location", poses[:, :3, 3]), ("rotation_quaternion", rotations)):
        for index, column in enumerate(values.T):
            set_keys(item, name, frames, column, index=index)
