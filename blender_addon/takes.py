"""Generating. Each run is a take: a new folder with the frames, the MP4 and the settings that made them."""

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import bpy

from . import cache_object, folders, path_files, playback, shot
from .blocks import remember, settings_of
from .cache_files import write_json
from .engine import VERSION, run_engine
from .jobs import Job
from .status import duration, status

_DRAFT_WIDTH, _LARGEST_DEFAULT_WIDTH, _WIDTH_WITHOUT_PHOTOS, _SMALLEST_WIDTH = 1024, 4096, 2048, 64


@dataclass(frozen=True)
class Recipe:
    """The settings that decide a frame's pixels, given the cache and the camera."""

    width: int
    quality: str
    generator: str
    seed: int


def read_recipe(scene: bpy.types.Scene) -> Recipe:
    settings, cache = settings_of(scene), cache_object.require_cache(scene)
    width = settings.width or min(settings_of(cache).photo_width or _WIDTH_WITHOUT_PHOTOS, _LARGEST_DEFAULT_WIDTH)
    if settings.quality == "DRAFT":
        width = min(width, _DRAFT_WIDTH)
    # Video codecs need an even height.
    return Recipe(max(_SMALLEST_WIDTH, (width + 2) // 4 * 4), settings.quality, settings.generator, settings.seed)


def render_frames(
    scene: bpy.types.Scene, recipe: Recipe, frames: Sequence[int], folder: Path, *options: object
) -> Job[None]:
    """Writes a PNG into `folder` for each of the consecutive `frames`, named by its number."""
    cache = cache_object.require_cache(scene)
    poses, _ = shot.sample_camera(scene, frames)
    with TemporaryDirectory(prefix=".pantheon360-", dir=folder.parent) as scratch:
        path_file = Path(scratch) / "path.json"
        path_files.write_transforms(path_file, poses)
        arguments = [cache_object.cache_folder(cache), "--path", path_file, "-o", folder, "--width", recipe.width]
        arguments += ["--generator", recipe.generator, "--first-number", frames[0], *options]
        if recipe.quality == "DRAFT":
            arguments.append("--draft")
        yield from run_engine("generate", *arguments)


def generate(scene: bpy.types.Scene) -> Job[None]:
    """A take of the scene's frame range, loaded for playback."""
    recipe, frames, fps = read_recipe(scene), shot.frame_range(scene), shot.frame_rate(scene)
    find_scene, started = remember(scene, "scenes"), time.monotonic()
    take = folders.new_folder(folders.resolve(settings_of(scene).output), "take")
    video = take / f"{take.name}{'_draft' if recipe.quality == 'DRAFT' else ''}.mp4"
    record = {
        **asdict(recipe),
        "frames": [frames[0], frames[-1]],
        "fps": fps,
        "camera": scene.camera and scene.camera.name,
        "cache": folders.store(cache_object.cache_folder(cache_object.require_cache(scene))),
        "blend": Path(bpy.data.filepath).name,
        "version": VERSION,
        "started": datetime.now().astimezone().isoformat(timespec="seconds"),
    }
    try:
        yield from render_frames(scene, recipe, frames, take, "--fps", fps, "--mp4", video)
    finally:
        if any(take.iterdir()):
            write_json(take / "take.json", record | {"finished": video.is_file(), "notes": status.notes})
        else:
            take.rmdir()
    playback.load_take(find_scene(), video, frames, recipe.width)
    status.notes.append(f"The take is in {take}")
    status.result = f"Wrote {video.name} in {duration(time.monotonic() - started)}"
