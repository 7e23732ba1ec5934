"""From the scene to a folder of frames, in two steps.

`prepare` writes all that the scene contributes into a work folder. `render` needs only that folder, so a take can be
continued after the scene has changed.
"""

import time
from dataclasses import dataclass
from pathlib import Path

import bpy

from ..cache import cache_object, edits, surface
from ..camera import path_files, sampling
from ..common import folders
from ..common.datablocks import remember
from ..engine.client import run_engine
from ..engine.jobs import Job
from ..engine.status import status
from ..errors import UserError
from . import cycles_layers
from .recipe import Recipe

_DIFFUSION_WIDTH = 1024
_FRAMES_THAT_TELL_THE_PACE = 8
_PATH_FILE = "path.json"


@dataclass(frozen=True)
class Order:
    recipe: Recipe
    cache: Path
    frames: range
    fps: float


def prepare(scene: bpy.types.Scene, recipe: Recipe, frames: range, work: Path) -> Job[Order]:
    for file in map(folders.resolve, filter(None, (recipe.audio, recipe.logo))):
        if not file.is_file():
            raise UserError(f"There is no file {file}. Correct or clear it under Video > Music and Logo.")
    with_cycles, with_points = recipe.scaffold == "CYCLES", recipe.generator in ("scaffold", "diffusion")
    if with_cycles and recipe.generator == "scaffold" and recipe.view != "sphere":
        raise UserError("Cycles draws the bare scaffold only as a 360° sphere. Choose that view, or another generator.")
    if with_cycles and not with_points and surface.is_stale(scene, cache_object.require_cache(scene)):
        find_scene = remember(scene, "scenes")
        yield from surface.build_surface(scene)  # or what was erased would still hide objects and catch shadows
        scene = find_scene()
    cache = cache_object.require_cache(scene)
    path, placements = sampling.sample_camera(scene, frames)
    path_files.write_transforms(work / _PATH_FILE, path)
    edits.write(scene, cache, work)
    if with_cycles:
        # The engine makes both eyes of a stereo view from one sphere.
        width = min(recipe.width, _DIFFUSION_WIDTH) if recipe.generator == "diffusion" else recipe.width
        size = (width, recipe.height if recipe.view == "flat" and not with_points else width // 2)
        cycles_layers.prepare(scene, frames, path, placements, recipe.quality == "DRAFT", with_points, size, work)
    return Order(recipe, cache_object.cache_folder(cache), frames, sampling.frame_rate(scene))


def render(order: Order, work: Path, folder: Path, video: Path | None = None) -> Job[None]:
    """Writes a PNG into `folder` for each frame, named by its number. Frames that are there already are kept."""
    recipe, frames, started = order.recipe, order.frames, time.monotonic()
    is_fresh = not any(folder.glob("*.png")) and not (work / "layer").exists()
    short = len(frames) == 1 and not video and recipe.generator in ("reproject", "scaffold")
    arguments = [order.cache, "--path", work / _PATH_FILE, *edits.arguments(work), "-o", folder]
    arguments += ["--first-number", frames[0], "--fps", order.fps, *recipe.picture_options()]
    if recipe.generator == "scaffold":
        if recipe.scaffold == "CYCLES":
            yield from cycles_layers.render(work, folder)
        elif not (folder / "transforms.json").exists():  # which the engine writes last
            yield from run_engine("scaffold", *arguments, short=short)
        if video:
            yield from encode(recipe, folder, video, order.fps)
    else:
        if recipe.scaffold == "CYCLES":
            yield from cycles_layers.render(work, work / "layer")
            arguments += ["--scaffold" if recipe.generator == "diffusion" else "--overlay", work / "layer"]
        arguments += ["--mp4", video, *recipe.video_options()] if video else []
        yield from run_engine("generate", *arguments, *recipe.generator_options(), short=short)
    if is_fresh and len(frames) >= _FRAMES_THAT_TELL_THE_PACE:
        # Where the last stage is all the work, its own pace leaves out start-up and first-time compiling.
        only_stage = (
            recipe.scaffold == "ENGINE" and recipe.generator in ("auto", "reproject") and status.seconds_per_step()
        )
        recipe.record_pace(only_stage or (time.monotonic() - started) / len(frames))


def encode(recipe: Recipe, folder: Path, video: Path, fps: float, *options: str) -> Job[None]:
    view = ["--view", recipe.view] if recipe.view != "sphere" else []
    yield from run_engine("encode", folder, "-o", video, "--fps", fps, *view, *recipe.video_options(), *options)
