"""The edits that live in the .blend and reach the engine as files: deleted points and true surfaces."""

from pathlib import Path
from typing import Any

import bpy
import numpy as np

from ..common.datablocks import settings_of, view_layer_of
from ..common.geometry import Array, transform_points
from . import cache_object

_FILES = {"--erase": "erase.npz", "--proxy": "proxy.ply"}


def true_surfaces(scene: bpy.types.Scene) -> list[bpy.types.Object]:
    return [item for item in scene.objects if item.type == "MESH" and settings_of(item).is_true_surface]


def show_as_true_surface(item: Any) -> None:
    """Such a mesh is drawn by the photos, so it must not also render as itself."""
    item.hide_render = settings_of(item).is_true_surface
    item.display_type = "WIRE" if item.hide_render else "TEXTURED"


def write(scene: bpy.types.Scene, cache: bpy.types.Object, folder: Path) -> None:
    if points := cache_object.deleted_points(cache):
        np.savez(folder / _FILES["--erase"], deleted=points[0], kept=points[1])
    if items := true_surfaces(scene):
        layer = view_layer_of(scene)
        layer.update()
        to_engine = np.linalg.inv(np.array(cache.matrix_world, float) @ cache_object.engine_to_object(cache))
        corners = np.concatenate([_triangles(item.evaluated_get(layer.depsgraph), to_engine) for item in items])
        if len(corners):
            _write_ply(folder / _FILES["--proxy"], corners)


def arguments(folder: Path) -> list[object]:
    """The engine's options for what `write` left in `folder`."""
    return [word for option, name in _FILES.items() if (folder / name).is_file() for word in (option, folder / name)]


def stamp(scene: bpy.types.Scene, cache: Any) -> str:
    """Changes with the edits, and is cheap enough for the panel."""
    to_cache = cache.matrix_world.inverted_safe()
    meshes = [
        transform_points(np.array(to_cache @ item.matrix_world), np.array(item.bound_box)).round(3) + 0.0
        for item in true_surfaces(scene)
    ]
    return repr((len(cache.data.vertices), [corners.tolist() for corners in meshes]))


def _triangles(evaluated: Any, to_engine: Array) -> Array:
    """Corners [T, 3, 3] in the engine's space, with the object's modifiers applied."""
    mesh = evaluated.to_mesh()
    vertices, corners = np.empty((len(mesh.vertices), 3), np.float32), np.empty((len(mesh.loop_triangles), 3), np.int32)
    mesh.vertices.foreach_get("co", vertices.ravel())
    mesh.loop_triangles.foreach_get("vertices", corners.ravel())
    evaluated.to_mesh_clear()
    return transform_points(to_engine @ np.array(evaluated.matrix_world, float), vertices)[corners]


def _write_ply(file: Path, corners: Array) -> None:
    vertices, indices = np.unique(corners.reshape(-1, 3), axis=0, return_inverse=True)
    faces = np.empty(len(corners), [("count", "u1"), ("corners", "<i4", 3)])
    faces["count"], faces["corners"] = 3, indices.reshape(-1, 3)
    header = [
        *("ply", "format binary_little_endian 1.0", f"element vertex {len(vertices)}"),
        *(f"property double {axis}" for axis in "xyz"),
        *(f"element face {len(faces)}", "property list uchar int vertex_indices", "end_header\n"),
    ]
    file.write_bytes("\n".join(header).encode() + vertices.astype("<f8").tobytes() + faces.tobytes())
