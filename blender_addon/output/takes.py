"""Each run is a take: a new folder with the frames, the MP4 and the settings that made them."""

import shutil
import time
from dataclasses import asdict, fields, replace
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
from .recipe import Recipe, read_recipe
from .rendering import Order, encode, prepare, render

_RECORD = "take.json"
# Inside a take until it is finished. Cycles' layers can outgrow the system's temporary folder.
_WORK = ".pantheon360-work"
_PREVIEW = "360 Preview"


def generate(scene: bpy.types.Scene) -> Job[None]:
    """A take of the scene's frame range, loaded for playback."""
    recipe, frames, find_scene = read_recipe(scene), sampling.frame_range(scene), remember(scene, "scenes")
    record = {
        **_describe(scene, recipe),
        "frames": [frames[0], frames[-1]],
        "blend": Path(bpy.data.filepath).name,
        "started": datetime.now().astimezone().isoformat(timespec="seconds"),
        "finished": False,
    }
    take = folders.new_folder(_output(scene), "take")
    try:
        (take / _WORK).mkdir()
        order = yield from prepare(scene, recipe, frames, take / _WORK)
        write_json(take / _RECORD, record)
        # As seen from the take, so that the project can move before the take is continued.
        write_json(take / _WORK / _RECORD, {"cache": folders.store(order.cache, str(take / _RECORD))})
        yield from _finish(find_scene(), take, order)
    finally:
        if not any(take.rglob("[0-9]*.png")):
            shutil.rmtree(take, ignore_errors=True)


def unfinished_take(scene: bpy.types.Scene) -> Path | None:
    """The newest take that was cancelled, or cut short by a crash."""
    takes = [record.parents[1] for record in _output(scene).glob(f"take_*/{_WORK}/{_RECORD}")]
    return max(takes, key=lambda take: folders.natural_order(take.name), default=None)


def resume(scene: bpy.types.Scene) -> Job[None]:
    """Finishes the newest unfinished take, with the camera, objects and settings that it was started with."""
    if not (take := unfinished_take(scene)):
        raise UserError(f"There is no unfinished take in {_output(scene)}.")
    record = read_json(take / _RECORD)
    try:
        cache = read_json(take / _WORK / _RECORD)["cache"]
        recipe = Recipe(**{field.name: record[field.name] for field in fields(Recipe)})
        frames = range(record["frames"][0], record["frames"][1] + 1)
        order = Order(recipe, Path(bpy.path.abspath(cache, start=str(take))).resolve(), frames, record["fps"])
    except (LookupError, TypeError) as error:
        raise UserError(f"{take} does not say how it was started. Generate a new take.") from error
    yield from _finish(scene, take, order)


def _finish(scene: bpy.types.Scene, take: Path, order: Order) -> Job[None]:
    find_scene, started, recipe = remember(scene, "scenes"), time.monotonic(), order.recipe
    video = take / f"{take.name}{'_draft' if recipe.quality == 'DRAFT' else ''}.mp4"
    try:
        if not video.is_file():
            yield from render(order, take / _WORK, take, video)
    except GeneratorExit:
        for leftover in (*take.glob(".*.partial"), *take.glob(".*.lock")):  # of an engine stopped by force
            folders.remove(leftover)
        raise
    write_json(take / _RECORD, read_json(take / _RECORD) | {"finished": True, "notes": status.notes})
    folders.remove(take / _WORK / _RECORD)
    shutil.rmtree(take / _WORK, ignore_errors=True)
    playback.load_take(find_scene(), video, order.frames, (recipe.width, recipe.height), recipe.view == "sphere")
    status.notes.append(f"The take is in {take}")
    status.result = f"Wrote {video.name} in {duration(time.monotonic() - started)}"


def preview_frame(scene: bpy.types.Scene) -> Job[None]:
    """The current frame as an image inside the .blend."""
    number, recipe = scene.frame_current, replace(read_recipe(scene).without_diffusion(), audio="")
    if number < 0:
        raise UserError("Frames before 0 cannot be rendered. Move the playhead.")
    with folders.scratch() as scratch:
        order = yield from prepare(scene, recipe, range(number, number + 1), scratch)
        yield from render(order, scratch, scratch / "frame")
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
    # Automatic would differ between machines. Music and compression are chosen when the take is encoded.
    recipe = replace(recipe.without_diffusion(), audio="", video_quality="standard")
    record = _describe(scene, recipe)
    take.mkdir(parents=True, exist_ok=True)
    if (take / _RECORD).exists() and read_json(take / _RECORD) != record:
        raise UserError(f"{take} was made with other settings. Choose another name for the take.")
    if not (take / _RECORD).exists() and any(take.glob("*.png")):
        raise UserError(f"{take} holds pictures that are not part of a take. Choose another name.")
    write_json(take / _RECORD, record)
    with folders.scratch(take) as scratch:
        order = yield from prepare(scene, recipe, frames, scratch)
        yield from render(order, scratch, scratch / "frames")
        for frame in map(playback.frame_name, frames):
            folders.rename(scratch / "frames" / frame, take / frame)
    status.result = f"Added frames {frames[0]} to {frames[-1]} to {take}"


def encode_take(scene: bpy.types.Scene, name: str) -> Job[None]:
    take = _output(scene) / name
    for number in sampling.frame_range(scene):
        if not (take / playback.frame_name(number)).is_file():
            raise UserError(f"{take} lacks frame {number}. Render that part first.")
    view = read_json(take / _RECORD).get("view", "sphere") if (take / _RECORD).is_file() else "sphere"
    recipe = replace(read_recipe(scene), view=view)
    yield from encode(recipe, take, take / f"{name}.mp4", sampling.frame_rate(scene), "--overwrite")
    status.result = f"Wrote {take / name}.mp4"


def _output(scene: bpy.types.Scene) -> Path:
    return folders.resolve(settings_of(scene).output or "//")


def _describe(scene: bpy.types.Scene, recipe: Recipe) -> dict[str, Any]:
    cache = cache_object.cache_folder(cache_object.require_cache(scene))
    source = {"scene": scene.name, "camera": scene.camera and scene.camera.name, "cache": cache.name}
    return {**asdict(recipe), **source, "fps": sampling.frame_rate(scene), "version": VERSION}
