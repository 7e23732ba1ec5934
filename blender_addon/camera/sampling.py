"""Where the scene's camera is on each frame, in the engine's space."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import bpy
import numpy as np

from ..cache import cache_object
from ..common.datablocks import settings_of
from ..common.geometry import Array, levelled, rigid
from ..errors import UserError
from . import path_files


def frame_range(scene: bpy.types.Scene) -> range:
    return range(scene.frame_start, scene.frame_end + 1)


def frame_rate(scene: bpy.types.Scene) -> float:
    return scene.render.fps / scene.render.fps_base


def sample_camera(scene: bpy.types.Scene, frames: Sequence[int]) -> tuple[Array, Array]:
    """The camera's poses [N, 4, 4] in the engine's space, and that space's matrices [N, 4, 4] in Blender's world."""
    cache = cache_object.require_cache(scene)
    if not scene.camera:
        raise UserError("This scene has no camera. Press Add Camera Path, or choose a camera of your own.")
    engine_to_object = cache_object.engine_to_object(cache)
    poses, placements = [], []
    with _evaluating(scene, cache) as depsgraph:
        for frame in frames:
            scene.frame_set(frame)  # timeline markers may switch the camera here
            camera_to_world, object_to_world = (
                np.array(item.evaluated_get(depsgraph).matrix_world, float) for item in (scene.camera, cache)
            )
            for item, matrix in ((scene.camera, camera_to_world), (cache, object_to_world @ engine_to_object)):
                if np.linalg.det(matrix) <= 0:
                    raise UserError(f"{item.name} is mirrored or flattened on frame {frame}. Make its scale positive.")
            pose = rigid(np.linalg.solve(object_to_world, camera_to_world))
            if settings_of(scene.camera).level_horizon:
                pose = levelled(pose)
            poses.append(rigid(np.linalg.solve(engine_to_object, pose)))
            placements.append(object_to_world @ engine_to_object)
    return np.array(poses), np.array(placements)


def engine_arguments(cache: bpy.types.Object, poses: Array, scratch: Path) -> list[object]:
    """What tells the engine about the cache, its deleted points and `poses`. It refers to files in `scratch`."""
    path_files.write_transforms(scratch / "path.json", poses)
    arguments: list[object] = [cache_object.cache_folder(cache), "--path", scratch / "path.json"]
    if points := cache_object.deleted_points(cache):
        np.savez(scratch / "erase.npz", deleted=points[0], kept=points[1])
        arguments += ["--erase", scratch / "erase.npz"]
    return arguments


@contextmanager
def _evaluating(scene: bpy.types.Scene, cache: bpy.types.Object) -> Iterator[bpy.types.Depsgraph]:
    """Puts the playhead back afterwards. Blender does not work out where a disabled object is, so enable it."""
    with ExitStack() as restore:
        restore.callback(setattr, scene, "camera", scene.camera)
        restore.callback(scene.frame_set, scene.frame_current, subframe=scene.frame_subframe)
        layer = bpy.context.view_layer if scene == bpy.context.scene else scene.view_layers[0]
        if not cache.visible_get(view_layer=layer):
            restore.callback(setattr, cache, "hide_viewport", cache.hide_viewport)
            cache.hide_viewport = False
            if cache.name not in scene.collection.objects:
                scene.collection.objects.link(cache)
                restore.callback(scene.collection.objects.unlink, cache)
        layer.update()
        yield layer.depsgraph
