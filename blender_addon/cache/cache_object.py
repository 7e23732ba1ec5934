"""A cache as a Blender object: a point mesh, with its markers, surface and sun as children.

The object's own space is the level one. The engine's space, that of the cache's files, starts out equal to it and
parts from it when the mesh is transformed as a whole, as Set Floor, Apply Transform and Set Origin do.
"""

from pathlib import Path
from typing import Any

import bpy
import numpy as np

from ..common import folders
from ..common.datablocks import settings_of, view_layer_of
from ..common.geometry import Array, is_nearer, transform_points
from ..errors import UserError
from . import cache_files, lighting, point_display

MAX_POINTS = 2_000_000
# Each vertex's record number in the cache's PLY, counted from 1, since vertices that the artist adds get 0.
RECORD = "pantheon360_record"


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
    raise UserError("This scene has no 3D Cache. Pick photos and press Build the Place.")


def cache_folder(cache: bpy.types.Object) -> Path:
    return folders.resolve(settings_of(cache).folder, cache.library)


def load_cache(scene: bpy.types.Scene, folder: Path) -> bpy.types.Object:
    """Adds the cache in `folder` to `scene`, in a collection of its own and in the place of any earlier one."""
    photos, points = cache_files.read_photos(folder), cache_files.read_points(folder)
    sample = cache_files.positions(points[:: max(1, len(points) // 50_000)])
    to_object = np.eye(4)
    if sample.dtype == np.float64:  # map coordinates, which Blender's float32 cannot hold
        to_object[:3, 3] = -np.median(sample, axis=0).round()
    cache = bpy.data.objects.new(folder.name, _new_mesh(folder.name, points, to_object))
    if earlier := scene_cache(scene):
        cache.parent, cache.matrix_parent_inverse = earlier.parent, earlier.matrix_parent_inverse
        cache.matrix_basis = earlier.matrix_basis
    collection = bpy.data.collections.new(folder.name)
    scene.collection.children.link(collection)
    collection.objects.link(cache)

    settings = settings_of(cache)
    settings.folder = folders.store(folder)
    settings.photo_width = max((photo.width for photo in photos), default=0)
    if photos:
        eye = photos[0].pose[:3, 3]
        above = sample - eye
        overhead = above[above[:, 2] > 2 * np.hypot(above[:, 0], above[:, 1]), 2]
        # A ceiling would hide the path from every view that shows all of it.
        settings.use_cutaway = len(overhead) > 0.01 * len(above)
        settings.cutaway_height = eye[2] + to_object[2, 3] + (0.6 * np.median(overhead) if settings.use_cutaway else 1)
    settings_of(scene).cache = cache  # whose update calls `choose_cache`
    return cache


def replace_points(cache: Any, folder: Path) -> None:
    """Makes `cache` stand for the cache in `folder`, which has the same coordinates. What was deleted stays deleted."""
    points, deleted = cache_files.read_points(folder), deleted_points(cache)
    mesh = _new_mesh(folder.name, points, engine_to_object(cache), deleted)
    if cache.mode == "EDIT":
        bpy.ops.object.mode_set(mode="OBJECT")
    earlier, cache.data = cache.data, mesh
    if not earlier.users:
        bpy.data.meshes.remove(earlier)
    settings_of(cache).folder = folders.store(folder)
    update_display(cache)


def _new_mesh(name: str, points: Array, to_object: Array, deleted: tuple[Array, Array] | None = None) -> bpy.types.Mesh:
    shown = _shown_records(len(points))
    points, records = np.array(points[:: shown.step]), np.arange(0, shown.stop, shown.step)
    if deleted:
        stays = ~is_nearer(cache_files.positions(points), points["point_radius"] * shown.step**0.5, *deleted)
        points, records = points[stays], records[stays]
    positions = cache_files.positions(points)
    if not np.array_equal(to_object, np.eye(4)):
        positions = transform_points(to_object, positions)
    colours = cache_files.colours(points)
    mesh = point_display.new_point_mesh(name, positions, colours, points["point_radius"] * shown.step**0.5)
    point_display.add_attribute(mesh, point_display.CONFIDENCE, points["confidence"])
    point_display.add_attribute(mesh, RECORD, records + 1)
    return mesh


def add_child(cache: Any, name: str, data: bpy.types.ID | None = None, role: str = "NONE") -> Any:
    """A new object in the cache's own space and collection. One with a `role` belongs to this cache alone."""
    child = bpy.data.objects.new(name, data)
    cache.users_collection[0].objects.link(child)
    child.parent, settings_of(child).role = cache, role
    return child


def parts(cache: bpy.types.Object, role: str) -> list[Any]:
    return [child for child in cache.children if _role_of(child) == role]


def _role_of(child: bpy.types.Object) -> str:
    # A file saved with 0.3.0 has no roles.
    if not settings_of(child).is_property_set("role") and child.type == "EMPTY":
        is_marker = child.empty_display_type == "SPHERE" and child.show_in_front and not child.children
        return "MARKER" if is_marker else "NONE"
    return settings_of(child).role


def choose_cache(scene: bpy.types.Scene) -> None:
    """The path, the camera and the artist's objects go over to the chosen cache, and keep their places within it."""
    if not (chosen := scene_cache(scene)):
        return
    for other in filter(is_cache, scene.objects):
        for child in parts(other, "NONE") if other != chosen else ():
            if not is_cache(child) and chosen not in child.children_recursive:
                inverse = child.matrix_parent_inverse.copy()
                child.parent, child.matrix_parent_inverse = chosen, inverse
    show_chosen(scene)


def show_chosen(scene: bpy.types.Scene) -> None:
    """Only the scene's cache shows, in the viewport and in renders: as photographs if it has them, or as points."""
    chosen, layer = scene_cache(scene), view_layer_of(scene)
    layer.update()
    for cache in filter(is_cache, scene.objects):
        surfaces = parts(cache, "SURFACE")
        as_photos = bool(surfaces) and settings_of(scene).display == "SURFACE"
        for item in (cache, *parts(cache, "MARKER"), *parts(cache, "SUN"), *parts(cache, "BEADS")):
            if item.name in layer.objects:
                item.hide_set(cache != chosen, view_layer=layer)
        for item in (*surfaces, *parts(cache, "EEVEE")):
            item.hide_viewport = item.hide_render = cache != chosen or not as_photos
        for item in parts(cache, "SUN"):
            item.hide_render = cache != chosen
        cache.hide_render = cache != chosen or as_photos
        update_display(cache)
    if chosen and settings_of(chosen).world and not lighting.is_artists_own(scene.world):
        scene.world = settings_of(chosen).world


def update_display(cache: bpy.types.Object) -> None:
    settings = settings_of(cache)
    height = settings.cutaway_height if settings.use_cutaway else np.inf
    # The object itself stays visible behind its photographs, so that it can be moved and edited.
    behind_photos = any(not surface.hide_viewport for surface in parts(cache, "SURFACE"))
    point_display.set_display(
        cache,
        budget=settings.budget,
        confidence=settings.confidence,
        size=settings.point_size,
        height=-np.inf if behind_photos else height,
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
    centre = before.mean(0)  # map coordinates would swamp the fit
    sources = np.column_stack([before - centre, np.ones(len(before))])
    matrix, trusted = np.eye(4), np.ones(len(now), bool)
    for _ in range(5):  # dropping the worst fits leaves out points that were moved on their own
        solution, _, rank, _ = np.linalg.lstsq(sources[trusted], now[trusted], rcond=None)
        matrix[:3] = solution.T
        matrix[:3, 3] -= matrix[:3, :3] @ centre
        residual = np.linalg.norm(transform_points(matrix, before) - now, axis=-1)
        trusted = residual <= np.quantile(residual, 0.7)
    if rank < 4 or np.median(residual) > 1e-3 * now.std(0).max():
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
