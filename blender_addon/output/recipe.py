"""The settings that decide a take, read from the scene, and the time that it will need."""

import sys
from dataclasses import dataclass, replace

import bpy

from ..cache import cache_object
from ..common import folders
from ..common.datablocks import settings_of

_DRAFT_WIDTH, _LARGEST_DEFAULT_WIDTH, _WIDTH_WITHOUT_PHOTOS, _SMALLEST_WIDTH = 1024, 4096, 2048, 64
_START_UP_SECONDS = 5
# Seconds for a megapixel, by generator, scaffold and view. Each run corrects this guess, which is for a slow computer.
_paces = {(generator, "ENGINE", "sphere"): 0.1 for generator in ("auto", "reproject", "scaffold")}


@dataclass(frozen=True)
class Recipe:
    """Files are named as the .blend stores them, or are empty."""

    width: int
    height: int
    view: str
    quality: str
    generator: str
    scaffold: str
    seed: int
    sampling: str
    checkpoint: str
    checkpoint_kind: str
    guidance: float  # 0 is the checkpoint's own
    every_frame: bool
    audio: str
    logo: str
    video_quality: str

    def without_diffusion(self) -> "Recipe":
        """Shows what diffusion has invented before, and invents nothing."""
        generator = "scaffold" if self.generator == "scaffold" else "reproject"
        return replace(self, generator=generator, checkpoint="", checkpoint_kind="auto", guidance=0, every_frame=False)

    def picture_options(self) -> list[object]:
        options: list[object] = ["--width", self.width]
        if self.view != "sphere":
            options += ["--view", self.view, "--height", self.height]
        return options + (["--logo", folders.resolve(self.logo)] if self.logo else [])

    def video_options(self) -> list[object]:
        options: list[object] = ["--quality", self.video_quality] if self.video_quality != "standard" else []
        return options + (["--audio", folders.resolve(self.audio)] if self.audio else [])

    def generator_options(self) -> list[object]:
        options: list[object] = ["--generator", self.generator, "--seed", self.seed]
        options += ["--sampling", self.sampling] if self.sampling != "default" else []
        options += ["--checkpoint", folders.resolve(self.checkpoint)] if self.checkpoint else []
        options += ["--checkpoint-kind", self.checkpoint_kind] if self.checkpoint_kind != "auto" else []
        options += ["--guidance", round(self.guidance, 4)] if self.guidance else []
        return options + ["--every-frame"] * self.every_frame + ["--draft"] * (self.quality == "DRAFT")

    def estimate_seconds(self, frame_count: int) -> float | None:
        """None until frames of this kind have been timed."""
        pace = _paces.get((self.generator, self.scaffold, self.view))
        return pace and _START_UP_SECONDS + pace * self.width * self.height / 1e6 * frame_count

    def record_pace(self, seconds_per_frame: float) -> None:
        _paces[self.generator, self.scaffold, self.view] = seconds_per_frame / (self.width * self.height / 1e6)


def read_recipe(scene: bpy.types.Scene) -> Recipe:
    settings = settings_of(scene)
    plain = ("view", "quality", "generator", "scaffold", "seed", "sampling", "audio", "logo", "video_quality")
    for_diffusion = ("checkpoint", "checkpoint_kind", "guidance", "every_frame")
    recipe = Recipe(*_frame_size(scene), **{name: getattr(settings, name) for name in plain + for_diffusion})
    if recipe.generator == "diffusion":
        return recipe
    return replace(recipe.without_diffusion(), generator=recipe.generator)


def _frame_size(scene: bpy.types.Scene) -> tuple[int, int]:
    """In pixels. Video codecs need even numbers."""
    settings, render = settings_of(scene), scene.render
    limit = _DRAFT_WIDTH if settings.quality == "DRAFT" else sys.maxsize
    if settings.view == "flat":
        width = min(render.resolution_x * render.resolution_percentage / 100, limit)
        aspect = render.resolution_x * render.pixel_aspect_x / (render.resolution_y * render.pixel_aspect_y)
        return 2 * round(width / 2), 2 * round(width / aspect / 2)
    photo_width = settings_of(cache_object.require_cache(scene)).photo_width
    width = min(settings.width or min(photo_width or _WIDTH_WITHOUT_PHOTOS, _LARGEST_DEFAULT_WIDTH), limit)
    width = max(_SMALLEST_WIDTH, (width + 2) // 4 * 4)
    return width, width if settings.view == "stereo" else width // 2
