"""Each run is a take: a new folder with the frames, the MP4 and the settings that made them."""

import shutil
import time
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Any

import bpy

from ..cache import cache_object
from ..cache.cache_files import read_json, write_json
from ..camera import sampling
from ..common import folders, viewport
from ..common.datablocks import remember, settings_of
from ..engine.client import VERSION
from ..engine.jobs import Job
from ..engine.status import duration, status
from ..errors import UserError
from . import playback
from .rendering import Recipe, encode, read_recipe, render_frames

_RECORD = "take.json"
_PREVIEW = "360 Preview"


def generate(scene: bpy.types.Scene) -> Job[None]:
    """A take of the scene's frame range, loaded for playback."""
    recipe, frames = read_recipe(scene), sampling.frame_range(scene)
    find_scene, started = remember(scene, "scenes"), time.monotonic()
    record = {
        **_describe(scene, recipe),
        "frames": [frames[0], frames[-1]],
        "blend": Path(bpy.data.filepath).name,
        "started": datetime.now().astimezone().isoformat(timespec="seconds"),
    }
    take = folders.new_folder(_output(scene), "take")
    video = take / f"{take.name}{'_draft' if recipe.quality == 'DRAFT' else ''}.mp4"
    try:
        yield from render_frames(scene, recipe, frames, take, video)
    finally:
        if any(take.glob("[0-9]*.png")):
            write_json(take / _RECORD, record | {"finished": video.is_file(), "notes": status.notes})
            for leftover in (*take.glob(".*.partial"), *take.glob(".*.lock")):  # of an engine stopped by force
                leftover.unlink()
        else:
            shutil.rmtree(take, ignore_errors=True)
    playback.load_take(find_scene(), video, frames, recipe.width)
    status.notes.append(f"The take is in {take}")
    status.result = f"Wrote {video.name} in {duration(time.monotonic() - started)}"


def preview_frame(scene: bpy.types.Scene) -> Job[None]:
    """The current frame as an image inside the .blend."""
    number = scene.frame_current
    if number < 0:
        raise UserError("Frames before 0 cannot be rendered. Move the playhead.")
    with folders.scratch() as scratch:
        yield from render_frames(scene, read_recipe(scene).without_diffusion(), [number], scratch / "frame")
        file = scratch / "frame" / playback.frame_name(number)
        image = bpy.data.images.load(str(file))
        image.pack()
    if _PREVIEW in bpy.data.images:
        earlier = bpy.data.images[_PREVIEW]
        earlier.user_remap(image)
        bpy.data.images.remove(earlier)
    image.name, image.filepath_raw = _PREVIEW, f"//{file.name}"
    viewport.show_image(image)
    status.result = f"Frame {number} is in the image {image.name}"


def add_to_take(scene: bpy.types.Scene, name: str) -> Job[None]:
    """The scene's frame range as one part of the take `name`, which other Blenders may be filling right now."""
    recipe, frames, take = read_recipe(scene), sampling.frame_range(scene), _output(scene) / name
    if recipe.generator == "diffusion":
        raise UserError("Diffusion frames depend on their neighbours, so that shot cannot be split. Leave out --take.")
    recipe = recipe.without_diffusion()  # Automatic would differ between machines
    record = _describe(scene, recipe)
    take.mkdir(parents=True, exist_ok=True)
    if (take / _RECORD).exists() and read_json(take / _RECORD) != record:
        raise UserError(f"{take} was made with other settings. Choose another name for the take.")
    if not (take / _RECORD).exists() and any(take.glob("*.png")):
        raise UserError(f"{take} holds pictures that are not part of a take. Choose another name.")
    with folders.scratch(take) as scratch:
        write_json(scratch / _RECORD, record)
        (scratch / _RECORD).replace(take / _RECORD)
        yield from render_frames(scene, recipe, frames, scratch / "frames")
        for frame in map(playback.frame_name, frames):
            (scratch / "frames" / frame).replace(take / frame)
    status.result = f"Added frames {frames[0]} to {frames[-1]} to {take}"


def encode_take(scene: bpy.types.Scene, name: str) -> Job[None]:
    take = _output(scene) / name
    for number in sampling.frame_range(scene):
        if not (take / playback.frame_name(number)).is_file():
            raise UserError(f"{take} lacks frame {number}. Render that part first.")
    yield from encode(take, take / f"{name}.mp4", sampling.frame_rate(scene), "--overwrite")
    status.result = f"Wrote {take / name}.mp4"


def _output(scene: bpy.types.Scene) -> Path:
    return folders.resolve(settings_of(scene).output or "//")


def _describe(scene: bpy.types.Scene, recipe: Recipe) -> dict[str, Any]:
    cache = cache_object.cache_folder(cache_object.require_cache(scene))
    source = {"scene": scene.name, "camera": scene.camera and scene.camera.name, "cache": cache.name}
    return {**asdict(recipe), **source, "fps": sampling.frame_rate(scene), "version": VERSION}
