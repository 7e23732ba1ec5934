"""Where the scene's camera is on each frame, in the engine's space."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import bpy
import numpy as np

from ..cache import cache_object
from ..common.datablocks import settings_of, view_layer_of
from ..common.geometry import Array, levelled, rigid
from ..errors import UserError
from .path_files import CameraPath


def frame_range(scene: bpy.types.Scene) -> range:
    return range(scene.frame_start, scene.frame_end + 1)


def frame_rate(scene: bpy.types.Scene) -> float:
    return scene.render.fps / scene.render.fps_base


def sample_camera(scene: bpy.types.Scene, frames: Sequence[int]) -> tuple[CameraPath, Array]:
    """The camera's path in the engine's space, and that space's matrices [N, 4, 4] in Blender's world."""
    cache, is_flat = cache_object.require_cache(scene), settings_of(scene).view == "flat"
    if not scene.camera:
        raise UserError("This scene has no camera. Press Add Camera Path, or choose a camera of your own.")
    engine_to_object = cache_object.engine_to_object(cache)
    poses, blends, lenses, placements = [], [], [], []
    with _evaluating(scene, cache) as depsgraph:
        for frame in frames:
            scene.frame_set(frame)  # timeline markers may switch the camera here
            settings = settings_of(scene.camera)
            cameras = scene.camera, settings.dissolve_to or scene.camera
            to_world = {item: np.array(item.evaluated_get(depsgraph).matrix_world, float) for item in (*cameras, cache)}
            for item, matrix in to_world.items():
                if np.linalg.det(matrix @ engine_to_object if item == cache else matrix) <= 0:
                    raise UserError(f"{item.name} is mirrored or flattened on frame {frame}. Make its scale positive.")
            pair = [rigid(np.linalg.solve(to_world[cache], to_world[camera])) for camera in cameras]
            # A flat view is framed through the camera, so it shows just what the camera sees.
            pair = [levelled(pose) if settings.level_horizon and not is_flat else pose for pose in pair]
            poses.append(rigid(np.linalg.solve(engine_to_object, pair)))
            blends.append(settings.dissolve if settings.dissolve_to else 0)
            placements.append(to_world[cache] @ engine_to_object)
            if is_flat:
                lenses.append(_lens(scene, scene.camera.evaluated_get(depsgraph)))
    first, second = np.swapaxes(poses, 0, 1)
    return CameraPath(first, second, np.array(blends, float), np.array(lenses) if is_flat else None), np.array(
        placements
    )


def _lens(scene: bpy.types.Scene, camera: Any) -> list[float]:
    """A row of `CameraPath.lenses`. Blender's own frame accounts for the sensor's fit and the picture's shape."""
    if camera.type != "CAMERA" or camera.data.type == "ORTHO":
        raise UserError(f"A flat video needs a perspective camera, and {camera.name} is none.")
    corners = np.array(camera.data.view_frame(scene=scene), float)
    window = corners[:, :2] / -corners[:, 2:]
    width = np.ptp(window[:, 0])
    return [np.degrees(2 * np.arctan(width / 2)), *(window.mean(0) / width)]


@contextmanager
def _evaluating(scene: bpy.types.Scene, cache: bpy.types.Object) -> Iterator[bpy.types.Depsgraph]:
    """Puts the playhead back afterwards. Blender does not work out where a disabled object is, so enable it."""
    with ExitStack() as restore:
        restore.callback(setattr, scene, "camera", scene.camera)
        restore.callback(scene.frame_set, scene.frame_current, subframe=scene.frame_subframe)
        layer = view_layer_of(scene)
        if not cache.visible_get(view_layer=layer):
            restore.callback(setattr, cache, "hide_viewport", cache.hide_viewport)
            cache.hide_viewport = False
            if cache.name not in scene.collection.objects:
                scene.collection.objects.link(cache)
                restore.callback(scene.collection.objects.unlink, cache)
        layer.update()
        yield layer.depsgraph
