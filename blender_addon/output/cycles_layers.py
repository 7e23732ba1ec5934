"""Has a second Blender render a copy of the scene with Cycles.

So the artist's file is never touched, Blender stays free, Cancel is immediate and the GPU's memory comes back.
"""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import bpy
import numpy as np

from ..cache import cache_object
from ..cache.cache_files import write_json
from ..common.datablocks import settings_of
from ..common.geometry import Array, rigid
from ..engine.jobs import Job
from ..engine.protocol import run_program
from ..errors import UserError

_WORKER = Path(__file__).with_name("cycles_worker.py")
_DRAFT_SAMPLES, _UNCHOSEN_SAMPLES = 16, 64


def render_layer(
    scene: Any,
    frames: Sequence[int],
    poses: Array,
    placements: Array,
    draft: bool,
    scratch: Path,
    layer: Literal["objects", "scaffold"],
    width: int,
    folder: Path,
) -> Job[None]:
    """Writes `folder`/NNNNN.png with alpha, and depth/NNNNN.exr in the engine's metres.

    `poses` and `placements` are those of `sampling.sample_camera`. The scaffold is the objects and the cache's points.
    """
    cache = cache_object.require_cache(scene)
    stretches = np.linalg.svd(placements[:, :3, :3], compute_uv=False)
    if (stretches[:, 0] > 1.001 * stretches[:, 2]).any():
        raise UserError(f"{cache.name} is stretched, so 3D objects would not line up with it. Give it an even scale.")
    task = {
        "blend": str(scratch / "shot.blend"),
        "scene": scene.name,
        "view_layer": (bpy.context.view_layer if scene == bpy.context.scene else scene.view_layers[0]).name,
        "cache": cache.name,
        "other_caches": [item.name for item in scene.objects if cache_object.is_cache(item) and item != cache],
        "with_points": layer == "scaffold",
        "width": width,
        "samples": _samples(scene, draft),
        "folder": str(folder),
        "frames": list(frames),
        "cameras": rigid(placements @ poses).tolist(),
        "scales": stretches[:, 0].tolist(),
    }
    write_json(scratch / "cycles.json", task)
    bpy.ops.wm.save_as_mainfile(filepath=task["blend"], copy=True, compress=False)
    # The bpy wheel has no program of its own.
    blender = [bpy.app.binary_path, "--background", "--python-exit-code", 1, "--python"]
    command = [*(blender if bpy.app.binary_path else [sys.executable]), _WORKER, "--", scratch / "cycles.json"]
    yield from run_program("Cycles", command, "Check that the scene renders with Cycles.", lambda _line: None)


def _samples(scene: Any, draft: bool) -> int:
    """The scene's own, unless it is not a Cycles scene and has the default thousands. Points alone need one."""
    if not any(
        (item.type not in {"CAMERA", "LIGHT", "EMPTY"} or item.is_instancer)
        and not (item.hide_render or cache_object.is_cache(item) or item == settings_of(scene).path)
        for item in scene.objects
    ):
        return 1
    most = _DRAFT_SAMPLES if draft else scene.cycles.samples if scene.render.engine == "CYCLES" else _UNCHOSEN_SAMPLES
    return min(scene.cycles.samples, most)
