"""Deleting points with a box, in Object Mode. In Edit Mode a million black vertices hide the colours."""

from typing import Any

import bmesh
import bpy
import numpy as np

from ..common.geometry import transform_points
from ..errors import UserError
from . import cache_object


def add_box(scene: bpy.types.Scene) -> bpy.types.Object:
    box = bpy.data.objects.new("360 Eraser", None)
    box.empty_display_type, box.show_in_front = "CUBE", True
    box.location, box.scale = scene.cursor.location, (0.4, 0.4, 0.4)
    scene.collection.objects.link(box)
    return box


def is_box(candidate: bpy.types.Object | None) -> bool:
    return bool(candidate and candidate.type == "EMPTY" and candidate.empty_display_type == "CUBE")


def delete_in_box(cache: Any, box: bpy.types.Object) -> int:
    """Returns how many points were inside."""
    positions, _ = cache_object.read_attribute(cache, cache_object.RECORD, np.int32)
    to_box = np.array(box.matrix_world.inverted_safe() @ cache.matrix_world)
    (inside,) = np.nonzero((np.abs(transform_points(to_box, positions)) <= box.empty_display_size).all(-1))
    if len(inside) in (0, len(positions)):
        raise UserError(f"{box.name} holds {'every' if len(inside) else 'no'} point. Move or scale it first.")
    mesh = bmesh.new()
    mesh.from_mesh(cache.data)
    mesh.verts.ensure_lookup_table()
    bmesh.ops.delete(mesh, geom=[mesh.verts[index] for index in inside.tolist()], context="VERTS")
    mesh.to_mesh(cache.data)
    mesh.free()
    cache.data.update()
    return len(inside)
