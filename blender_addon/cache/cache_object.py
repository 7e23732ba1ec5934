"""A cache as a Blender object: a point mesh with a marker at each photo.

The object's own space is the level one. The engine's space, that of the cache's files, starts out equal to it and
parts from it when the mesh is transformed as a whole, as Set Floor, Apply Transform and Set Origin do.
"""

from pathlib import Path
from typing import Any

import bpy
import numpy as np
from mathutils import Matrix

from ..common import folders
from ..common.datablocks import settings_of
from ..common.geometry import Array, transform_points
from ..errors import UserError
from . import cache_files, point_display

MAX_POINTS = 2_000_000
# Each vertex's record number in the cache's PLY, counted from 1, since vertices that the artist adds get 0.
RECORD = "pantheon360_record"
_MAX_NAMED_MARKERS = 12


def is_cache(candidate: bpy.types.Object | None) -> bool:
    return bool(candidate and candidate.type == "MESH" and settings_of(candidate).folder)


def scene_cache(scene: bpy.types.Scene) -> bpy.types.Object | None:
    """The chosen cache, or the scene's last one once the chosen one is deleted."""
    chosen = settings_of(scene).cache
    if is_cache(chosen) and chosen.users_collection:
        return chosen
    return next(filter(is_cache, reversed(scene.objects.values())), None)


def require_cache(scene: bpy.types.Scene) -> bpy.types.Object:
    if cache := scene_cache(scene):
        return cache
    raise UserError("This scene has no 3D Cache. Pick photos and press Build 3D Cache.")


def cache_folder(cache: bpy.types.Object) -> Path:
    return folders.resolve(settings_of(cache).folder, cache.library)


def load_cache(scene: bpy.types.Scene, folder: Path) -> bpy.types.Object:
    """Adds the cache in `folder` to `scene`, in a collection of its own."""
    photos = cache_files.read_index(folder)["frames"]
    every_point = cache_files.read_points(folder)
    records = _shown_records(len(every_point))
    points = np.array(every_point[:: records.step])
    positions = cache_files.positions(points)
    colours = np.stack([points["red"], points["green"], points["blue"]], -1)
    mesh = point_display.new_point_mesh(folder.name, positions, colours, points["point_radius"] * records.step**0.5)
    point_display.add_attribute(mesh, point_display.CONFIDENCE, points["confidence"])
    point_display.add_attribute(mesh, RECORD, np.arange(0, records.stop, records.step) + 1)

    if earlier := scene_cache(scene):  # two clouds in one place cannot be told apart
        for item in (earlier, *earlier.children):
            if item.name in bpy.context.view_layer.objects:
                item.hide_set(True)
    collection = bpy.data.collections.new(folder.name)
    scene.collection.children.link(collection)
    cache = bpy.data.objects.new(folder.name, mesh)
    collection.objects.link(cache)
    for photo in photos:
        marker = add_child(cache, photo["name"])
        marker.empty_display_type, marker.empty_display_size = "SPHERE", 0.1
        marker.show_name, marker.show_in_front = len(photos) <= _MAX_NAMED_MARKERS, True
        marker.matrix_basis = Matrix(photo["transform_matrix"])

    settings = settings_of(cache)
    settings.folder = folders.store(folder)
    settings.photo_width = max((photo["w"] for photo in photos), default=0)
    if photos:
        eye = np.array(photos[0]["transform_matrix"])[:3, 3]
        above = positions[:: max(1, len(positions) // 50_000)] - eye
        overhead = above[above[:, 2] > 2 * np.hypot(above[:, 0], above[:, 1]), 2]
        # A ceiling would hide the path from every view that shows all of it.
        settings.use_cutaway = len(overhead) > 0.01 * len(above)
        settings.cutaway_height = eye[2] + (0.6 * np.median(overhead) if settings.use_cutaway else 1)
    update_display(cache)
    settings_of(scene).cache = cache
    return cache


def add_child(cache: bpy.types.Object, name: str, data: bpy.types.ID | None = None) -> bpy.types.Object:
    """A new object in the cache's own space and collection."""
    child = bpy.data.objects.new(name, data)
    cache.users_collection[0].objects.link(child)
    child.parent = cache
    return child


def update_display(cache: bpy.types.Object) -> None:
    settings = settings_of(cache)
    point_display.set_display(
        cache,
        budget=settings.budget,
        confidence=settings.confidence,
        size=settings.point_size,
        height=settings.cutaway_height if settings.use_cutaway else np.inf,
    )


def read_attribute(cache: bpy.types.Object, name: str, dtype: type) -> tuple[Array, Array]:
    """The points' positions [N, 3], and their attribute `name` [N], which is zero if the mesh has none."""
    mesh: Any = cache.data
    if cache.mode == "EDIT":  # the mesh's attributes are empty until Edit Mode is left, but a copy's are not
        cache.update_from_editmode()
        mesh = mesh.copy()
    values: Array = np.zeros(len(mesh.vertices), dtype)
    positions = np.empty((len(values), 3), np.float32)
    if len(values):
        mesh.attributes["position"].data.foreach_get("vector", positions.ravel())
        if name in mesh.attributes:
            mesh.attributes[name].data.foreach_get("value", values)
    if mesh != cache.data:
        bpy.data.meshes.remove(mesh)
    return positions, values


def read_mesh(cache: bpy.types.Object) -> tuple[Array, Array]:
    """The positions [N, 3] of the points that are left, and their record numbers [N] in the cache's PLY."""
    positions, records = read_attribute(cache, RECORD, np.int32)
    ours = records > 0
    return (positions, records - 1) if ours.all() else (positions[ours], records[ours] - 1)


def engine_to_object(cache: bpy.types.Object) -> Array:
    """The matrix from the engine's space to the object's, found by comparing the mesh with the cache's PLY."""
    positions, records = read_mesh(cache)
    points = _points_behind(cache, records)
    sample = slice(None, None, max(1, len(records) // 500))
    now, before = positions[sample].astype(float), cache_files.positions(points[records[sample]]).astype(float)
    if (now == before).all(-1).mean() > 0.5:
        return np.eye(4)
    sources = np.column_stack([before, np.ones(len(before))])
    matrix, trusted = np.eye(4), np.ones(len(now), bool)
    for _ in range(5):  # dropping the worst fits leaves out points that were moved on their own
        solution, _, rank, _ = np.linalg.lstsq(sources[trusted], now[trusted], rcond=None)
        matrix[:3] = solution.T
        misfit = np.linalg.norm(transform_points(matrix, before) - now, axis=-1)
        trusted = misfit <= np.quantile(misfit, 0.7)
    if rank < 4 or np.median(misfit) > 1e-3 * now.std(0).max():
        raise _mismatch(cache)
    return matrix


def deleted_points(cache: bpy.types.Object) -> tuple[Array, Array] | None:
    """If the artist deleted any points: their positions in the engine's space [M, 3], and the others' [N, 3]."""
    _, records = read_mesh(cache)
    points = _points_behind(cache, records)
    kept = np.zeros(len(points), bool)
    kept[records] = True
    step = _shown_records(len(points)).step
    if kept[::step].all():
        return None
    positions = cache_files.positions(points[::step])
    return positions.compress(~kept[::step], 0), positions.compress(kept[::step], 0)


def _points_behind(cache: bpy.types.Object, records: Array) -> Array:
    points = cache_files.read_points(cache_folder(cache))
    if not len(records):
        raise UserError(f"{cache.name} has none of its points left. Undo that, or import the cache again.")
    if records.max() >= len(points):
        raise _mismatch(cache)
    return points


def _mismatch(cache: bpy.types.Object) -> UserError:
    return UserError(f"{cache.name} no longer matches the cache in {cache_folder(cache)}. Import that again.")


def _shown_records(count: int) -> range:
    return range(0, count, -(-count // MAX_POINTS))
