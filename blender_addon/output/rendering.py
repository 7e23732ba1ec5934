"""From the scene and its settings to a folder of frames."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import bpy

from ..cache import cache_object
from ..camera import sampling
from ..common import folders
from ..common.datablocks import settings_of
from ..engine.client import run_engine
from ..engine.jobs import Job
from ..engine.status import status
from . import cycles_layers

_DRAFT_WIDTH, _LARGEST_DEFAULT_WIDTH, _WIDTH_WITHOUT_PHOTOS, _SMALLEST_WIDTH = 1024, 4096, 2048, 64
_DIFFUSION_WIDTH = 1024
_START_UP_SECONDS = 5
_FRAMES_THAT_TELL_THE_PACE = 8
# Seconds for a megapixel, by generator and scaffold. Each run corrects this guess, which is for a slow computer.
_paces = dict.fromkeys([("auto", "ENGINE"), ("reproject", "ENGINE"), ("scaffold", "ENGINE")], 0.1)


@dataclass(frozen=True)
class Recipe:
    """The settings that decide a frame's pixels, given the cache and the camera."""

    width: int
    quality: str
    generator: str
    scaffold: str
    seed: int
    sampling: str
    checkpoint: str  # a folder, or empty

    def without_diffusion(self) -> "Recipe":
        """Shows what diffusion has invented before, and invents nothing."""
        return self if self.generator == "scaffold" else replace(self, generator="reproject", checkpoint="")

    @property
    def megapixels(self) -> float:
        return self.width**2 / 2e6


def read_recipe(scene: bpy.types.Scene) -> Recipe:
    settings, cache = settings_of(scene), cache_object.require_cache(scene)
    width = settings.width or min(settings_of(cache).photo_width or _WIDTH_WITHOUT_PHOTOS, _LARGEST_DEFAULT_WIDTH)
    if settings.quality == "DRAFT":
        width = min(width, _DRAFT_WIDTH)
    width = max(_SMALLEST_WIDTH, (width + 2) // 4 * 4)  # video codecs need an even height
    own_model = settings.generator == "diffusion" and settings.checkpoint
    checkpoint = str(folders.resolve(settings.checkpoint)) if own_model else ""
    chosen = settings.quality, settings.generator, settings.scaffold, settings.seed, settings.sampling
    return Recipe(width, *chosen, checkpoint)


def estimate_seconds(recipe: Recipe, frame_count: int) -> float | None:
    """None until frames of this kind have been timed."""
    pace = _paces.get((recipe.generator, recipe.scaffold))
    return pace and _START_UP_SECONDS + pace * recipe.megapixels * frame_count


def render_frames(
    scene: bpy.types.Scene, recipe: Recipe, frames: Sequence[int], folder: Path, video: Path | None = None
) -> Job[None]:
    """Writes a PNG into `folder` for each of the consecutive `frames`, named by its number."""
    cache, fps, started = cache_object.require_cache(scene), sampling.frame_rate(scene), time.monotonic()
    poses, placements = sampling.sample_camera(scene, frames)
    draft = recipe.quality == "DRAFT"
    short = len(frames) == 1 and not video and recipe.generator in ("reproject", "scaffold")
    # Beside the frames, because Cycles' layers can outgrow the system's temporary folder.
    with folders.scratch(folder.parent) as scratch:
        arguments = [*sampling.engine_arguments(cache, poses, scratch), "-o", folder, "--width", recipe.width]
        arguments += ["--first-number", frames[0], "--fps", fps]
        cycles = partial(cycles_layers.render_layer, scene, frames, poses, placements, draft, scratch)
        if recipe.generator == "scaffold":
            if recipe.scaffold == "CYCLES":
                yield from cycles("scaffold", recipe.width, folder)
            else:
                yield from run_engine("scaffold", *arguments, short=short)
            if video:
                yield from encode(folder, video, fps)
        else:
            if recipe.scaffold == "CYCLES" and recipe.generator == "diffusion":
                yield from cycles("scaffold", min(recipe.width, _DIFFUSION_WIDTH), scratch / "scaffold")
                arguments += ["--scaffold", scratch / "scaffold"]
            elif recipe.scaffold == "CYCLES":
                yield from cycles("objects", recipe.width, scratch / "objects")
                arguments += ["--overlay", scratch / "objects"]
            arguments += ["--generator", recipe.generator, "--seed", recipe.seed, *(["--draft"] if draft else [])]
            arguments += ["--sampling", recipe.sampling] if recipe.sampling != "default" else []
            arguments += ["--checkpoint", recipe.checkpoint] if recipe.checkpoint else []
            yield from run_engine("generate", *arguments, *(["--mp4", video] if video else []), short=short)
    if len(frames) >= _FRAMES_THAT_TELL_THE_PACE:
        # Where the last stage is all the work, its own pace leaves out start-up and first-time compiling.
        only_stage = (
            recipe.scaffold == "ENGINE" and recipe.generator in ("auto", "reproject") and status.seconds_per_step()
        )
        seconds = only_stage or (time.monotonic() - started) / len(frames)
        _paces[recipe.generator, recipe.scaffold] = seconds / recipe.megapixels


def encode(folder: Path, video: Path, fps: float, *options: str) -> Job[None]:
    yield from run_engine("encode", folder, "-o", video, "--fps", fps, *options)
