"""Carries out the changes in a cache's list of photos.

The engine gets the cache's own frames back. Unchanged photos come with their pose and depth, so only the changed
ones are solved. The result is a new cache folder, and the old one stays as it is, so undo works.
"""

import shutil
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from ..common import folders, images
from ..common.datablocks import remember, settings_of
from ..engine.client import run_engine
from ..engine.jobs import Job
from ..engine.status import status
from ..errors import UserError
from . import building, cache_files, cache_object, photos
from .cache_files import INDEX_NAME, LEFT_OUT, Photo

Frame = dict[str, Any]  # as in a transforms.json


def apply_changes(scene: bpy.types.Scene) -> Job[None]:
    cache = cache_object.require_cache(scene)
    entries, old_folder = settings_of(cache).photos, cache_object.cache_folder(cache)
    if cache.mode == "EDIT":
        raise UserError("Leave Edit Mode first.")
    if not any(map(photos.is_changed, entries)):
        raise UserError("No photo has changed. Leave one out, add one, paint on one or move its marker first.")
    if not any(entry.use for entry in entries):
        raise UserError("Every photo is left out. Keep at least one.")
    index = cache_files.read_index(old_folder)
    stored = {
        photo.name: photo for photo in cache_files.read_photos(old_folder) + cache_files.read_left_out(old_folder)
    }
    if any(not entry.path and entry.name not in stored for entry in entries):
        raise UserError(f"The list of photos no longer matches the cache in {old_folder}. Import that again.")
    left_out = [stored[entry.name] for entry in entries if not (entry.use or entry.path)]
    find_scene, find_cache = remember(scene, "scenes"), remember(cache, "objects")
    stem = old_folder.name.rstrip("0123456789").removesuffix("_") or "cache"
    with folders.scratch() as scratch, building.new_cache_folder(scene, stem) as folder:
        is_scan = index.get("reconstructor") == "given"
        frames = [_frame(cache, entry, stored.get(entry.name), is_scan, scratch) for entry in entries if entry.use]
        cache_files.write_json(scratch / INDEX_NAME, {"camera_model": "EQUIRECTANGULAR", "frames": frames})
        yield from run_engine("reconstruct", scratch / INDEX_NAME, "-o", folder, *building.solving_options(scene))
        unmoved = {frame["name"] for frame in frames if frame.get("approximate") is False}
        _carry_over(index, folder, unmoved)
        _keep_left_out(left_out, folder / LEFT_OUT)
        scene, cache = find_scene(), find_cache()
        cache_object.replace_points(cache, folder)
    photos.list_photos(cache)
    if cache_object.parts(cache, "SURFACE"):
        settings_of(cache).surface_stamp = ""
        yield from building.try_surface(scene)
    status.result = f"The place now has {len(cache_files.read_photos(folder))} photos"


def _frame(cache: Any, entry: Any, photo: Photo | None, is_scan: bool, scratch: Path) -> Frame:
    if not photo:
        return {"name": entry.name, "file_path": str(photos.picture_of(cache, entry))}
    files, moved = dict(photo.files), photos.is_moved(entry)
    if moved and not is_scan:  # depth that was measured from the wrong place
        files = {key: file for key, file in files.items() if key in ("file_path", "mask_path")}
    if entry.painting:
        files["mask_path"] = scratch / f"mask {len(list(scratch.iterdir()))}.png"
        images.write_mask(files["mask_path"], photos.painted_mask(entry, photo))
    frame = _stored_frame(photo, {key: str(file) for key, file in files.items()}) | {"approximate": moved}
    return frame | {"transform_matrix": photos.marker_pose(cache, entry).tolist()} if moved else frame


def _stored_frame(photo: Photo, files: dict[str, str]) -> Frame:
    pose = np.asarray(photo.pose).tolist()
    return {"name": photo.name, "group": photo.group, "w": photo.width, "transform_matrix": pose, **files}


def _carry_over(earlier: dict[str, Any], folder: Path, unmoved: set[str]) -> None:
    """What the engine could not know: how the unmoved photos were linked, and which method measured their depth."""
    index = cache_files.read_index(folder)
    kept = [link for link in earlier.get("links", []) if {link["first"], link["second"]} <= unmoved]
    pairs = [{link["first"], link["second"]} for link in kept]
    index["links"] = kept + [link for link in index.get("links", []) if {link["first"], link["second"]} not in pairs]
    if index["reconstructor"] == "given" or earlier.get("reconstructor") == "pi3":  # whose licence stays with its depth
        index["reconstructor"] = earlier.get("reconstructor", "")
    cache_files.write_json(folder / INDEX_NAME, index)


def _keep_left_out(left_out: list[Photo], folder: Path) -> None:
    """Inside the new cache, so that they can come back after the earlier caches are deleted."""
    if not left_out:
        return
    folder.mkdir()
    frames = []
    for number, photo in enumerate(left_out):
        names = {key: f"{number:03}_{key.removesuffix('_path')}{file.suffix}" for key, file in photo.files.items()}
        for key, name in names.items():
            shutil.copyfile(photo.files[key], folder / name)
        frames.append(_stored_frame(photo, names))
    cache_files.write_json(folder / INDEX_NAME, {"frames": frames})
