"""Beads along the camera's way that show how good each frame is likely to look."""

from typing import Any

import bpy
import numpy as np

from ..cache import cache_object, edits, point_display
from ..cache.cache_files import read_json
from ..common import folders
from ..common.datablocks import remember
from ..common.geometry import Array, transform_points
from ..engine.client import run_engine
from ..engine.jobs import Job
from ..engine.status import status
from . import path_files, sampling

_MARK = "pantheon360_path_check"
# A long path needs more beads, or the step from one to the next would cut through corners.
_FEWEST_BEADS, _FRAMES_PER_BEAD, _MOST_BEADS = 80, 8, 500
# Shares of the sphere that are likely to look wrong, and their sRGB colours.
_SHARES, _COLOURS = [0.03, 0.1, 0.25], np.array([[40, 200, 90], [250, 210, 40], [240, 50, 30]])
_CROSSING_COLOUR = (255, 0, 255)
_LARGEST_RADIUS = 0.15  # metres, which keeps the beads under a ceiling


def check_path(scene: bpy.types.Scene) -> Job[None]:
    cache = cache_object.require_cache(scene)
    find_cache = remember(cache, "objects")
    count = min(max(_FEWEST_BEADS, len(sampling.frame_range(scene)) // _FRAMES_PER_BEAD), _MOST_BEADS)
    frames = np.unique(np.linspace(scene.frame_start, scene.frame_end, count).round().astype(int)).tolist()
    path, _ = sampling.sample_camera(scene, frames)
    with folders.scratch() as scratch:
        checked = scratch / "checked.json"
        path_files.write_transforms(scratch / "path.json", path)
        edits.write(scene, cache, scratch)
        arguments = [cache_object.cache_folder(cache), "--path", scratch / "path.json", *edits.arguments(scratch)]
        yield from run_engine("path", *arguments, "--check", "-o", checked, short=True)
        verdicts = read_json(checked)["frames"]
    wrong = np.array([verdict["likely_wrong"] for verdict in verdicts])
    crossing = np.array([verdict["crosses_surface"] for verdict in verdicts])
    _show_beads(find_cache(), path.poses[:, :3, 3], wrong, crossing)

    # The engine's own warnings count beads, not frames.
    status.warnings.clear()
    if crossing.any():
        status.warnings.append(f"The camera goes through a surface at frame {frames[crossing.argmax()]} (magenta).")
    if wrong.max() >= _SHARES[-1]:
        worst = f"{wrong.max():.0%} of frame {frames[wrong.argmax()]}"
        status.warnings.append(f"{worst} is likely to look wrong (red). Keep the path nearer the photos.")
    status.result = f"{1 - wrong.max():.0%} of the worst frame should look right"


def _remove_beads(cache: Any) -> None:
    for child in cache.children:
        if _MARK in child:
            bpy.data.batch_remove([child.data, *(modifier.node_group for modifier in child.modifiers), child])


def _show_beads(cache: bpy.types.Object, positions: Array, wrong: Array, crossing: Array) -> None:
    _remove_beads(cache)
    positions = transform_points(cache_object.engine_to_object(cache), positions)
    colours = np.stack([np.interp(wrong, _SHARES, channel) for channel in _COLOURS.T], -1)
    colours[crossing] = _CROSSING_COLOUR
    radii = np.where(crossing, 2.5, 1) * min(
        _LARGEST_RADIUS, 0.015 * float(np.linalg.norm(np.ptp(positions, axis=0)) or 1)
    )
    mesh = point_display.new_point_mesh("360 Path Check", positions, colours, radii)
    beads = cache_object.add_child(cache, mesh.name, mesh, "BEADS")
    beads[_MARK] = beads.hide_render = beads.hide_select = True
    point_display.show_as_discs(beads)
