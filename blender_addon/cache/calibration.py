"""Level and scale, from points that the artist selects in Edit Mode."""

from typing import Any

import bpy
import numpy as np
from mathutils import Euler, Matrix, Vector

from ..common.geometry import Array, transform_points
from ..errors import UserError
from . import cache_object


def _selected(cache: bpy.types.Object) -> tuple[Array, Array]:
    """The selected points [M, 3] and all points [N, 3], in the object's space."""
    positions, selected = cache_object.read_attribute(cache, ".select_vert", np.bool_)
    return positions[selected].astype(float), positions


def set_floor(cache: Any) -> None:
    """Turns and shifts the points, and what belongs to them, so that the selected ones lie level at z = 0."""
    floor, positions = _selected(cache)
    if len(floor) < 3:
        raise UserError("Select three or more points of the floor in Edit Mode, far apart.")
    centre = floor.mean(0)
    spreads, axes = np.linalg.eigh(np.cov(floor.T))
    if spreads[1] < 1e-4 * spreads[2] or spreads[0] > 0.1 * spreads[1]:
        raise UserError("The selected points do not form a plane. Select only floor, and some far apart.")
    # Most of a place is above its floor.
    up = axes[:, 0] if ((positions[:: len(positions) // 10_000 + 1] - centre) @ axes[:, 0]).mean() > 0 else -axes[:, 0]
    fix = Vector(up.tolist()).rotation_difference(Vector((0, 0, 1))).to_matrix().to_4x4()
    fix.translation.z = -(centre @ up)

    editing = cache.mode == "EDIT"
    if editing:
        bpy.ops.object.mode_set(mode="OBJECT")
    cache.data.transform(fix)
    cache.data.update()
    for child in cache.children:
        if child.type == "CURVE":  # a camera takes "up" from its curve's object, so that has to stay level
            child.data.transform(child.matrix_local.inverted() @ fix @ child.matrix_local)
        else:
            child.matrix_parent_inverse = fix @ child.matrix_parent_inverse
    location, rotation, scale = cache.matrix_basis.decompose()
    cache.matrix_basis = Matrix.LocRotScale((location.x, location.y, 0), Euler((0, 0, rotation.to_euler().z)), scale)
    if editing:
        bpy.ops.object.mode_set(mode="EDIT")


def set_distance(cache: Any, metres: float) -> None:
    """Scales the cache so that the two ends of the selection are `metres` apart."""
    points = transform_points(np.array(cache.matrix_world), _selected(cache)[0])
    if len(points) < 2 or not np.ptp(points, axis=0).any():
        raise UserError("Select the two points, in Edit Mode, whose distance you know.")
    one_end = points[np.linalg.norm(points - points.mean(0), axis=-1).argmax()]
    cache.scale *= metres / float(np.linalg.norm(points - one_end, axis=-1).max())
