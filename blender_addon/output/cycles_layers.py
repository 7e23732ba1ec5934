"""Has a second Blender render a copy of the scene with Cycles.

So the artist's file is never touched, Blender stays free, Cancel is immediate and the GPU's memory comes back.
"""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from ..cache import cache_object
from ..cache.cache_files import write_json
from ..camera.path_files import CameraPath
from ..common import images
from ..common.datablocks import settings_of, view_layer_of
from ..common.geometry import Array, rigid
from ..engine.jobs import Job
from ..engine.protocol import run_program
from ..errors import UserError

_WORKER = Path(__file__).with_name("cycles_worker.py")
_DRAFT_SAMPLES, _UNCHOSEN_SAMPLES = 16, 64


def prepare(
    scene: Any,
    frames: Sequence[int],
    path: CameraPath,
    placements: Array,
    draft: bool,
    with_points: bool,
    size: tuple[int, int],
    work: Path,
) -> None:
    """Saves the scene and the task into `work`. `path` and `placements` are those of `sampling.sample_camera`.

    The layer is the objects with their shadows, or, `with_points`, a sphere of the objects and the cache's points.
    """
    cache = cache_object.require_cache(scene)
    stretches = np.linalg.svd(placements[:, :3, :3], compute_uv=False)
    if (stretches[:, 0] > 1.001 * stretches[:, 2]).any():
        raise UserError(f"{cache.name} is stretched, so 3D objects would not line up with it. Give it an even scale.")
    shots = []
    for index, frame in enumerate(frames):
        lens = None if with_points or path.lenses is None else path.lenses[index].tolist()
        shot = {"frame": frame, "scale": stretches[index, 0], "lens": lens}
        shots.append(shot | {"folder": "", "camera": rigid(placements[index] @ path.poses[index]).tolist()})
        if path.blends[index] and not with_points:
            second = rigid(placements[index] @ path.second_poses[index])
            shots.append(shot | {"folder": "second", "camera": second.tolist()})
    others = [item for item in scene.objects if cache_object.is_cache(item) and item != cache]
    others += [item for item in scene.objects if settings_of(item).role == "EEVEE"]
    surfaces = cache_object.parts(cache, "SURFACE")
    painted = [image for image in bpy.data.images if image.is_dirty and image.source in ("FILE", "GENERATED")]
    for number, image in enumerate(painted):  # a saved file lacks strokes that were not saved as images
        np.save(work / f"painted {number}.npy", images.pixels_of(image))
    task = {
        "scene": scene.name,
        "view_layer": view_layer_of(scene).name,
        "cache": cache.name,
        "surfaces": [] if with_points else [item.name for item in surfaces],
        "hidden": [item.name for item in (*others, *(surfaces if with_points else ()))],
        "with_points": with_points,
        "size": size,
        "samples": _samples(scene, draft),
        "shots": shots,
        "painted": [image.name for image in painted],
        "original": bpy.data.filepath,
    }
    write_json(work / "cycles.json", task)
    bpy.ops.wm.save_as_mainfile(filepath=str(work / "shot.blend"), copy=True, compress=False)


def render(work: Path, folder: Path) -> Job[None]:
    """Writes `folder`/NNNNN.png with alpha, and depth/NNNNN.exr in the engine's metres along the ray."""
    # The bpy wheel has no program of its own.
    blender = [bpy.app.binary_path, "--background", "--python-exit-code", 1, "--python"]
    command = [*(blender if bpy.app.binary_path else [sys.executable]), _WORKER, "--", work, folder]
    command.append("scripts" if _runs_scripts() else "no-scripts")
    yield from run_program("Cycles", command, "Check that the scene renders with Cycles.", lambda _line: None)


def _runs_scripts() -> bool:
    """Whether this Blender runs the open file's Python. Blender has no property for that, so a driver is tried."""
    trees = [getattr(block, "node_tree", None) for block in (*bpy.data.materials, *bpy.data.worlds, *bpy.data.lights)]
    animations = [getattr(block, "animation_data", None) for block in (*bpy.data.user_map(), *trees)]
    drivers = [curve.driver for animation in animations if animation for curve in animation.drivers]
    needs_python = any(driver.type == "SCRIPTED" and not driver.is_simple_expression for driver in drivers)
    if not (needs_python or any(text.use_module for text in bpy.data.texts)):
        return False  # and the trial would raise Blender's warning for nothing
    trial: Any = bpy.data.scenes.new("Pantheon360 Trial")
    try:
        trial.driver_add("audio_volume").driver.expression = "len(repr(bpy)) * 0 + 7"
        trial.frame_set(1)
        return trial.evaluated_get(trial.view_layers[0].depsgraph).audio_volume == 7
    finally:
        bpy.data.scenes.remove(trial)


def _samples(scene: Any, draft: bool) -> int:
    """The scene's own, unless it is not a Cycles scene and has the default thousands. The place alone needs one."""
    if not any(
        (item.type not in {"CAMERA", "LIGHT", "EMPTY"} or item.is_instancer)
        and not (item.hide_render or cache_object.is_cache(item) or item == settings_of(scene).path)
        and settings_of(item).role == "NONE"
        for item in scene.objects
    ):
        return 1
    most = _DRAFT_SAMPLES if draft else scene.cycles.samples if scene.render.engine == "CYCLES" else _UNCHOSEN_SAMPLES
    return min(scene.cycles.samples, most)
