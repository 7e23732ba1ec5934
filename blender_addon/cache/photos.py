"""The list of a cache's photos, with a marker for each. What the artist changes in it, `repair` carries out."""

from pathlib import Path
from typing import Any

import bpy
import numpy as np
from mathutils import Matrix

from ..common import folders, images, viewport
from ..common.datablocks import settings_of
from ..common.geometry import Array, rigid
from ..errors import UserError
from . import cache_files, cache_object
from .cache_files import Photo

WEAK_LINK = 0.5  # as the engine draws the line
_MAX_NAMED_MARKERS = 12
_PAINT_WIDTH = 2048  # pixels
_LEAST_PAINT = 0.06  # change in a channel, from 0 to 1, that counts as painted
_LEAST_MOVE, _LEAST_TURN = 2e-3, 1e-3  # metres and radians; less is rounding
_last_poses: dict[tuple[Any, ...], dict[str, Array]] = {}


def list_photos(cache: Any) -> None:
    """Fills the list from the cache's files, and puts each photo's marker where the files have it."""
    folder, entries = cache_object.cache_folder(cache), settings_of(cache).photos
    used, left_out = cache_files.read_photos(folder), cache_files.read_left_out(folder)
    to_object = cache_object.engine_to_object(cache)
    earlier = {entry.name: (entry.marker, entry.strength) for entry in entries}
    markers = cache_object.parts(cache, "MARKER")
    entries.clear()
    for photo in used + left_out:
        marker, strength = earlier.get(photo.name, (None, -1))
        # A file saved with 0.3.0 has markers but no list.
        marker = marker or next((each for each in markers if each.name.startswith(photo.name[:59])), None)
        if marker in markers:
            markers.remove(marker)
        else:
            marker = cache_object.add_child(cache, photo.name, role="MARKER")
            marker.empty_display_type, marker.empty_display_size = "SPHERE", 0.1
            marker.show_name, marker.show_in_front = len(used) <= _MAX_NAMED_MARKERS, True
        marker.matrix_parent_inverse = Matrix()
        marker.matrix_basis = Matrix(rigid(to_object @ photo.pose).tolist())
        entry = entries.add()
        entry.name, entry.marker, entry.group = photo.name, marker, photo.group
        entry.file = photo.files["file_path"].relative_to(folder).as_posix()
        entry.use = entry.is_in_cache = len(entries) <= len(used)
        entry.strength = strength if photo.strength is None else photo.strength
    bpy.data.batch_remove([marker for marker in markers if settings_of(marker).role == "MARKER"])


def add_photos(cache: Any, files: list[Path]) -> None:
    entries = settings_of(cache).photos
    for file in files:
        name = cache_files.free_name(file.name, entries.keys())
        entry = entries.add()
        entry.name, entry.path = name, folders.store(file)


def picture_of(cache: Any, entry: Any) -> Path:
    return folders.resolve(entry.path) if entry.path else cache_object.cache_folder(cache) / entry.file


def select_marker(cache: Any) -> None:
    """That of the list's active photo, whose axes show which way it faces."""
    settings = settings_of(cache)
    for index, entry in enumerate(settings.photos):
        if entry.marker:
            entry.marker.show_axis = index == settings.active_photo
            if entry.marker.show_axis:
                viewport.make_active(entry.marker)


def is_moved(entry: Any) -> bool:
    listed = _listed_poses(entry.id_data).get(entry.name)
    if not entry.marker or listed is None:
        return False
    change = np.abs(rigid(_in_cache(entry.marker)) - listed)
    return bool(change[:3, 3].max() > _LEAST_MOVE or change[:3, :3].max() > _LEAST_TURN)


def marker_pose(cache: Any, entry: Any) -> Array:
    """[4, 4] in the engine's space."""
    return rigid(np.linalg.solve(cache_object.engine_to_object(cache), _in_cache(entry.marker)))


def _in_cache(marker: Any) -> Array:
    return np.array(marker.matrix_parent_inverse @ marker.matrix_basis, float)


def _listed_poses(cache: Any) -> dict[str, Array]:
    """Where the files have each photo, in the object's space. Kept between redraws until the mesh is transformed."""
    folder, vertices = cache_object.cache_folder(cache), cache.data.vertices
    key = cache.session_uid, folder, *(tuple(vertices[index].co) for index in range(min(4, len(vertices))))
    if key not in _last_poses:
        if cache.mode == "EDIT":  # reading the mesh then changes data, which Blender forbids while it draws
            return {}
        _last_poses.clear()
        try:
            to_object, listed = cache_object.engine_to_object(cache), cache_files.read_photos(folder)
            listed += cache_files.read_left_out(folder)
        except (UserError, OSError):  # which Apply Changes will report
            return {}
        _last_poses[key] = {photo.name: rigid(to_object @ photo.pose) for photo in listed}
    return _last_poses[key]


def is_changed(entry: Any) -> bool:
    return entry.use != entry.is_in_cache or (entry.use and (bool(entry.painting) or is_moved(entry)))


def describe(entry: Any) -> str:
    """How surely the photo is placed, or what is about to happen to it."""
    if not entry.use:
        return "Left out"
    if is_changed(entry):
        return "To be added" if not entry.is_in_cache else "Moved" if is_moved(entry) else "Painted"
    if entry.strength < 0:
        return f"Group {entry.group + 1}"
    return f"Group {entry.group + 1}, {'sure' if entry.strength >= WEAK_LINK else 'unsure'} ({entry.strength:.0%})"


def start_painting(cache: Any, entry: Any) -> bpy.types.Image:
    """A copy of the photo inside the .blend, to paint on."""
    if not entry.painting:
        pixels = images.read_pixels(picture_of(cache, entry), _PAINT_WIDTH)
        entry.painting = images.new_image(f"{entry.name} Mask", pixels)
        entry.painting.pack()
    return entry.painting


def painted_mask(entry: Any, photo: Photo) -> Array:
    """[H, W], bottom row first: true where the photo was neither masked before nor painted since."""
    original = images.read_pixels(photo.files["file_path"], _PAINT_WIDTH)
    painting = images.pixels_of(entry.painting)
    mask = np.abs(painting[..., :3] - original[..., :3]).max(-1) < _LEAST_PAINT
    if "mask_path" in photo.files:
        mask &= images.read_pixels(photo.files["mask_path"], _PAINT_WIDTH)[..., 0] > 0.99
    return mask


def pack_paintings() -> None:
    """Blender would drop strokes that were never saved as an image."""
    for cache in filter(cache_object.is_cache, bpy.data.objects):
        for entry in settings_of(cache).photos:
            if entry.painting and entry.painting.is_dirty:
                entry.painting.pack()
