"""Z-buffering patches into a panorama.

Coverage is decided by each pixel's ray against the planes through a patch's sides, so the seam and the poles are
no special case; only the box of pixels worth testing is worked out in the image.
"""

import math
from typing import Any

import numpy as np

from pantheon360.arrays import Floats, Ints
from pantheon360.compiled import (
    CORES,
    HALF,
    ONE,
    PI,
    TINY,
    ZERO,
    Motion,
    Vector,
    along,
    clamp,
    cross,
    dot,
    f32,
    index,
    inline,
    kernel,
    minus,
    move,
    pixel_ray,
    project,
    read_motion,
    scaled,
    spread,
    unit,
)

OVERLAP = f32(0.1)  # pixels that each patch grows by, to close the cracks between large and small ones
BATCH = 256


def draw_patches(patches: Floats, to_target: Floats, angles: Floats, layer: Floats) -> None:
    """Fill `layer` [H, W] with the inverse distance (1/m) of the nearest of `patches` [4, 3, N]; 0 where none."""
    height, width = layer.shape
    boxes = np.empty((4, patches.shape[2]), np.int32)
    spread(_find_boxes, patches.shape[2], patches, to_target, width, boxes, pieces=CORES)
    spread(_draw_rows, height, patches, to_target, angles, boxes, layer, pieces=2 * CORES)


@inline
def _corner(patches: Floats, motion: Motion, corner: int, patch: Any) -> Vector:
    return move(motion, (patches[corner, 0, patch], patches[corner, 1, patch], patches[corner, 2, patch]), ONE)


@inline
def _shortest(turns: Any) -> Any:
    return turns - np.floor(turns + HALF)


@inline
def _box(us: Any, vs: Any, width: int) -> tuple[Any, Any, Any, Any]:
    """First and past-last row, then column, around the image shares `us`, `vs`. Columns may pass the seam."""
    second = us[0] + _shortest(us[1] - us[0])
    third = second + _shortest(us[2] - us[1])
    fourth = third + _shortest(us[3] - us[2])
    circles_pole = abs(fourth + _shortest(us[0] - us[3]) - us[0]) > HALF
    left, right = min(us[0], second, third, fourth), max(us[0], second, third, fourth)
    top, bottom = min(vs[0], vs[1], vs[2], vs[3]), max(vs[0], vs[1], vs[2], vs[3])
    # A straight side bows towards the nearer pole, and may reach it if it spans a quarter turn or more.
    span = right - left
    bow = ONE if (span > f32(0.25)) | circles_pole else span * span
    top = max(top - bow, ZERO) if top < HALF else top
    bottom = min(bottom + bow, ONE) if bottom > HALF else bottom
    left, right = (ZERO, ONE) if circles_pole else (left, right)
    left, right = (left + ONE, right + ONE) if left < f32(1) / f32(width) else (left, right)
    columns, rows = f32(width), f32(width) * HALF
    first_column = np.int32(np.ceil(left * columns - HALF - OVERLAP))
    last_column = min(np.int32(right * columns + HALF + OVERLAP), first_column + width)
    turn = width if first_column >= width else 0
    first_row = np.int32(np.ceil(top * rows - HALF - OVERLAP))
    return first_row, np.int32(bottom * rows + HALF + OVERLAP), first_column - turn, last_column - turn


@kernel
def _find_boxes(start: int, stop: int, patches: Floats, to_target: Floats, width: int, boxes: Ints) -> None:
    motion = read_motion(to_target)
    shares = np.zeros(8 * BATCH, np.float32)
    for first in range(start, stop, BATCH):
        count = min(BATCH, stop - first)
        for corner in range(4):
            for i in range(count):
                u, v = project(_corner(patches, motion, corner, index(first + i)))
                shares[index(corner * BATCH + i)], shares[index((4 + corner) * BATCH + i)] = u, v
        for i in range(count):
            us = shares[i], shares[BATCH + i], shares[2 * BATCH + i], shares[3 * BATCH + i]
            vs = shares[4 * BATCH + i], shares[5 * BATCH + i], shares[6 * BATCH + i], shares[7 * BATCH + i]
            patch = index(first + i)
            boxes[0, patch], boxes[1, patch], boxes[2, patch], boxes[3, patch] = _box(us, vs, width)


@inline
def _inward(start: Vector, end: Vector) -> Vector:
    """The unit normal of the plane through the camera and a side. The difference keeps float32 precise."""
    normal = cross(start, minus(end, start))
    # A side that is a mere point, as at a map's pole, bounds nothing.
    return scaled(unit(normal), ONE if math.sqrt(dot(normal, normal)) > f32(1e-6) * dot(start, start) else ZERO)


@inline
def _draw_patch(corners: Any, box: tuple[int, int, int, int], angles: Floats, layer: Floats) -> None:
    a, b, c, d = corners
    centre = scaled(along(along(a, b, ONE), along(c, d, ONE), ONE), f32(0.25))
    normal = unit(cross(minus(c, a), minus(d, b)))
    offset = dot(normal, centre)
    if offset <= 0:
        return  # its back
    plane = scaled(normal, ONE / offset)
    sides = _inward(a, b), _inward(b, c), _inward(c, d), _inward(d, a)
    # A grazing patch's plane runs off to any distance within the overlap.
    reach = math.sqrt(max(dot(minus(c, a), minus(c, a)), dot(minus(d, b), minus(d, b)))) * f32(0.6)
    distance = math.sqrt(dot(centre, centre))
    farthest, nearest = ONE / (distance + reach), ONE / max(distance - reach, TINY)
    width = layer.shape[1]
    slack = -OVERLAP * f32(2) * PI / f32(width)
    for row in range(box[0], box[1]):
        for turn in range(1 if box[3] <= width else 2):
            first, last = (box[2], min(box[3], width)) if turn == 0 else (0, box[3] - width)
            for step in range(last - first):
                column = index(first + step)
                ray = pixel_ray(angles, column, row)
                inside = min(dot(sides[0], ray), dot(sides[1], ray), dot(sides[2], ray), dot(sides[3], ray))
                inverse = clamp(dot(plane, ray), farthest, nearest) if inside >= slack else ZERO
                layer[index(row), column] = max(layer[index(row), column], inverse)


@kernel
def _draw_rows(
    start: int, stop: int, patches: Floats, to_target: Floats, angles: Floats, boxes: Ints, layer: Floats
) -> None:
    motion = read_motion(to_target)
    layer[start:stop] = 0
    for patch in range(patches.shape[2]):
        top, bottom = max(boxes[0, patch], start), min(boxes[1, patch], stop)
        if top < bottom and boxes[2, patch] < boxes[3, patch]:
            corners = (
                _corner(patches, motion, 0, patch),
                _corner(patches, motion, 1, patch),
                _corner(patches, motion, 2, patch),
                _corner(patches, motion, 3, patch),
            )
            _draw_patch(corners, (top, bottom, boxes[2, patch], boxes[3, patch]), angles, layer)
