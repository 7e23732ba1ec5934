"""Camera paths from the engine's presets and from files."""

from pathlib import Path

import bpy
import numpy as np
from mathutils import Matrix, Vector

from ..cache import cache_object
from ..cache.cache_files import INDEX_NAME, is_cache, read_json
from ..common import folders, viewport
from ..common.animation import set_keys
from ..common.datablocks import remember, settings_of
from ..common.geometry import headings, rigid, transform_points
from ..engine.client import run_engine
from ..engine.jobs import Job
from ..errors import UserError
from . import path_files, rig, sampling
from .path_check import check_path


def add_preset(scene: bpy.types.Scene) -> Job[None]:
    """The chosen preset as a Bézier curve, with the 360° camera on it."""
    cache, preset = cache_object.require_cache(scene), settings_of(scene).preset
    find_scene, find_cache = remember(scene, "scenes"), remember(cache, "objects")
    with folders.scratch() as scratch:
        file = scratch / "path.json"
        choice = [] if preset == "auto" else ["--path", preset]
        yield from run_engine("path", cache_object.cache_folder(cache), *choice, "-o", file, short=True)
        shape, first_pose = read_json(file), path_files.read_poses(file)[0]
    scene, cache = find_scene(), find_cache()

    engine_to_object = cache_object.engine_to_object(cache)
    knots = transform_points(engine_to_object, np.array(shape["control_points"]))
    if preset != "through" and (preset != "auto" or shape["closed"]):
        # The engine's shapes are level in its own space, which Set Floor may have tilted.
        untilt = Vector(engine_to_object[:3, 2].tolist()).rotation_difference(Vector((0, 0, 1))).to_matrix()
        knots = knots[0] + (knots - knots[0]) @ np.array(untilt).T
    settings = settings_of(scene)
    settings.heading = float(headings(rigid(engine_to_object @ first_pose)))
    settings.path = rig.new_curve(cache, "360 Path", knots, shape["closed"])
    viewport.make_active(settings.path)


def add_checked_preset(scene: bpy.types.Scene) -> Job[None]:
    find_scene = remember(scene, "scenes")
    yield from add_preset(scene)
    yield from check_path(find_scene())


def export_path(scene: bpy.types.Scene, file: Path, as_camera_path: bool, width: int) -> None:
    """The scene camera's pose on each frame, as a transforms.json or as nerfstudio's camera_path.json."""
    if file.name == INDEX_NAME and is_cache(file.parent):
        raise UserError(f"{file} is a 3D Cache's own list of photos. Choose another name or folder.")
    poses, _ = sampling.sample_camera(scene, sampling.frame_range(scene))
    if as_camera_path:
        path_files.write_camera_path(file, poses, width, sampling.frame_rate(scene))
    else:
        path_files.write_transforms(file, poses)


def import_path(scene: bpy.types.Scene, file: Path) -> bpy.types.Object:
    """A new scene camera with a key for each pose in `file`. The frame range is made to fit."""
    cache = cache_object.require_cache(scene)
    poses = rigid(cache_object.engine_to_object(cache) @ path_files.read_poses(file))
    rotations = np.array([Matrix(pose).to_quaternion() for pose in poses])
    # q and -q are one rotation, but between keys of opposite sign the camera would spin.
    rotations[1:] *= np.cumprod(np.where((rotations[1:] * rotations[:-1]).sum(-1) < 0, -1, 1))[:, None]
    frames = range(scene.frame_start, scene.frame_start + len(poses))
    scene.frame_end = frames[-1]
    camera = rig.new_camera(scene)
    camera.name, camera.parent, camera.rotation_mode = file.stem, cache, "QUATERNION"
    for name, values in (("location", poses[:, :3, 3]), ("rotation_quaternion", rotations)):
        for index, column in enumerate(values.T):
            set_keys(camera, name, frames, column, index=index)
    return camera
