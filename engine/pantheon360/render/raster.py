"""Z-buffering patches into a panorama or a flat view.

Coverage is decided by each pixel's ray against the planes through a patch's sides, so the seam and the poles are
no special case; only the box of pixels worth testing is worked out in the image.
"""

import math
from typing import Any

import numpy as np

from pantheon360.arrays import Floats, Ints
from pantheon360.kernels.backend import CPU, Backend, DeviceArray
from pantheon360.kernels.jit import (
    CORES,
    HALF,
    ONE,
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
    project,
    raised,
    read_motion,
    scaled,
    unit,
)
from pantheon360.media.camera import Camera

OVERLAP = f32(0.1)  # pixels that each patch grows by, to close the cracks between large and small ones
# Spare columns in a z-buffer. At the usual widths, the pixels of a column would all compete for one set of a cache.
SPARE = 16
BATCH = 128
UNBOUNDED = f32(1e12)  # as the tangent of a latitude
LEVEL = f32(1e-12)  # the least upward part of a side's normal, since it divides
# A batch's scratch array holds nine vectors, which are the corners, the sides and the plane, and then these rows.
FARTHEST, NEAREST, BACK, SCRATCH = range(27 * BATCH, 31 * BATCH, BATCH)
# A patch as the frame sees it: the normals of its four sides, its plane, its least and most inverse distance, and
# 1 if it is seen from behind.
Facet = tuple[Vector, Vector, Vector, Vector, Vector, Any, Any, Any]


def empty_layers(count: int, camera: Camera | int, backend: Backend = CPU) -> DeviceArray:
    """[count, H, W + SPARE] float32."""
    height, width = Camera.of(camera).shape
    return backend.empty((count, height, width + SPARE), np.float32)


def draw_patches(
    patches: DeviceArray,
    to_target: Floats,
    angles: DeviceArray,
    layer: DeviceArray,
    backend: Backend = CPU,
    camera: Camera | None = None,
    backs: float = 0,
) -> None:
    """Fill one of `empty_layers` with the inverse length (1/m) of each ray to the nearest of `patches` [4, 3, N], or 0.

    `angles` is the camera's `ray_table`. Without a `camera` the layer is a sphere. A patch that is seen from behind is
    drawn at the share `backs` of its inverse distance, and `is_back` then tells its pixels.
    """
    camera = camera or Camera.of(layer.shape[1] - SPARE)
    (height, width), count = camera.shape, patches.shape[2]
    # The kernels index these arrays unchecked.
    if layer.shape != (height, width + SPARE) or angles.shape[1] < 2 * max(height, width):
        raise ValueError(f"The layer or the ray table does not fit a frame of {width}x{height}.")
    boxes = backend.empty((4, count), np.int32)
    if camera.flat:
        window = tuple(map(f32, (camera.focal, *camera.principal_point, width, height)))
        backend.run(find_flat_boxes, count, patches, to_target, window, boxes, pieces=CORES)
    else:
        backend.run(find_boxes, count, patches, to_target, width, boxes, pieces=CORES)
    backend.run(clear_rows, height, layer, pieces=1 + height // 1024)
    lens = camera.flat, f32(OVERLAP / camera.focal), f32(backs)
    backend.run(draw_rows, height, patches, to_target, angles, lens, boxes, layer, pieces=2 * CORES)


@inline
def _corner(patches: Floats, motion: Motion, corner: int, patch: Any) -> Vector:
    return move(motion, (patches[corner, 0, patch], patches[corner, 1, patch], patches[corner, 2, patch]), ONE)


@inline
def corner_shares(patches: Floats, motion: Motion, corner: int, patch: Any) -> tuple[Any, Any]:
    return project(_corner(patches, motion, corner, patch))


@inline
def corners_of(patches: Floats, motion: Motion, patch: Any) -> tuple[Vector, Vector, Vector, Vector]:
    first, second = _corner(patches, motion, 0, patch), _corner(patches, motion, 1, patch)
    return first, second, _corner(patches, motion, 2, patch), _corner(patches, motion, 3, patch)


@inline
def _shortest(turns: Any) -> Any:
    return turns - f32(np.int32(turns + f32(4.5))) + f32(4)


@inline
def box_around(us: Any, vs: Any, width: int) -> tuple[Any, Any, Any, Any]:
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
    first_column = np.int32(left * columns + HALF - OVERLAP)
    last_column = min(np.int32(right * columns + HALF + OVERLAP), np.int32(first_column + width))
    turn = np.int32(width) if first_column >= np.int32(width) else np.int32(0)
    first_row = np.int32(top * rows + HALF - OVERLAP)
    return first_row, np.int32(bottom * rows + HALF + OVERLAP), first_column - turn, last_column - turn


@kernel
def find_boxes(start: int, stop: int, patches: Floats, to_target: Floats, width: int, boxes: Ints) -> None:
    motion = read_motion(to_target)
    shares = np.zeros(8 * BATCH, np.float32)
    for first in range(start, stop, BATCH):
        count = min(BATCH, stop - first)
        for corner in range(4):
            for i in range(count):
                u, v = corner_shares(patches, motion, corner, index(first + i))
                shares[index(corner * BATCH + i)], shares[index((4 + corner) * BATCH + i)] = u, v
        for i in range(count):
            us = shares[i], shares[BATCH + i], shares[2 * BATCH + i], shares[3 * BATCH + i]
            vs = shares[4 * BATCH + i], shares[5 * BATCH + i], shares[6 * BATCH + i], shares[7 * BATCH + i]
            patch = index(first + i)
            boxes[0, patch], boxes[1, patch], boxes[2, patch], boxes[3, patch] = box_around(us, vs, width)


@inline
def _on_window(corner: Vector, window: Any) -> Vector:
    """A point's homogeneous pixel position."""
    return window[0] * corner[0] - window[1] * corner[2], -window[0] * corner[1] - window[2] * corner[2], -corner[2]


@inline
def _extent(places: Any, depths: Any, size: Any) -> tuple[Any, Any]:
    """The first and past-last of `size` pixels that four homogeneous coordinates span."""
    (a, b, c, d), (p, q, r, s) = places, depths
    if max(a, b, c, d) < 0 or min(a - size * p, b - size * q, c - size * r, d - size * s) > 0 or max(p, q, r, s) <= 0:
        return np.int32(0), np.int32(0)
    if min(p, q, r, s) < f32(1e-6):  # the patch passes the camera, and may reach any pixel
        return np.int32(0), np.int32(size)
    low, high = min(a / p, b / q, c / r, d / s), max(a / p, b / q, c / r, d / s)
    return np.int32(clamp(low + HALF - OVERLAP, ZERO, size)), np.int32(clamp(high + HALF + OVERLAP, ZERO, size))


@inline
def flat_box(corners: Any, window: Any) -> tuple[Any, Any, Any, Any]:
    """As `box_around`, in a flat view. `window` is its focal length, principal point, width and height in pixels."""
    a, b = _on_window(corners[0], window), _on_window(corners[1], window)
    c, d = _on_window(corners[2], window), _on_window(corners[3], window)
    depths = a[2], b[2], c[2], d[2]
    left, right = _extent((a[0], b[0], c[0], d[0]), depths, window[3])
    top, bottom = _extent((a[1], b[1], c[1], d[1]), depths, window[4])
    return top, bottom, left, right


@kernel
def find_flat_boxes(start: int, stop: int, patches: Floats, to_target: Floats, window: Any, boxes: Ints) -> None:
    motion = read_motion(to_target)
    for patch in range(start, stop):
        box = flat_box(corners_of(patches, motion, index(patch)), window)
        boxes[0, patch], boxes[1, patch], boxes[2, patch], boxes[3, patch] = box


@inline
def _inward(start: Vector, end: Vector, sign: Any) -> Vector:
    """The unit normal of the plane through the camera and a side. The difference keeps float32 precise."""
    normal = cross(start, minus(end, start))
    # A side that is a mere point, as at a map's pole, bounds nothing.
    return scaled(unit(normal), sign * f32(dot(normal, normal) > (f32(1e-6) * dot(start, start)) ** 2))


@inline
def facet_of(corners: Any, lens: Any) -> Facet:
    """The most inverse distance is 0 for a patch that is not to be drawn."""
    a, b, c, d = corners
    centre = scaled(along(along(a, b, ONE), along(c, d, ONE), ONE), f32(0.25))
    normal = unit(cross(minus(c, a), minus(d, b)))
    offset = dot(normal, centre)
    # A grazing patch's plane runs off to any distance within the overlap.
    reach = math.sqrt(max(dot(minus(c, a), minus(c, a)), dot(minus(d, b), minus(d, b)))) * f32(0.6)
    distance = max(-centre[2], TINY) if lens[0] else math.sqrt(dot(centre, centre))
    sign, share = (ONE, ONE) if offset > 0 else (-ONE, lens[2] * f32(offset < 0))
    farthest, nearest = share / (distance + reach), share / max(distance - reach, TINY)
    plane, back = scaled(normal, sign * share / max(abs(offset), TINY)), f32(offset < 0)
    first, second, third, fourth = _inward(a, b, sign), _inward(b, c, sign), _inward(c, d, sign), _inward(d, a, sign)
    return first, second, third, fourth, plane, farthest, nearest, back


@inline
def _within(bounds: Any, side: Vector, sine: Any, cosine: Any, overlap: Any) -> tuple[Any, Any]:
    """`bounds` on the tangent of the latitude, narrowed to the inside of a side, at one longitude."""
    bound = (side[2] * cosine - side[0] * sine - overlap) * (ONE / math.copysign(max(abs(side[1]), LEVEL), side[1]))
    unbounded = math.copysign(UNBOUNDED, side[1])
    return max(bounds[0], min(bound, unbounded)), min(bounds[1], max(bound, unbounded))


@inline
def section_of(facet: Facet, angles: Floats, column: Any, overlap: Any) -> Vector:
    """Along a column, the least and most tangent of the latitude that meet the patch, and its plane's level part."""
    sine, cosine, bounds = angles[0, index(column)], angles[1, index(column)], (-UNBOUNDED, UNBOUNDED)
    bounds = _within(_within(bounds, facet[0], sine, cosine, overlap), facet[1], sine, cosine, overlap)
    bounds = _within(_within(bounds, facet[2], sine, cosine, overlap), facet[3], sine, cosine, overlap)
    return bounds[0], bounds[1], facet[4][0] * sine - facet[4][2] * cosine


@inline
def overlap_in(box: Any, angles: Floats, overlap: Any) -> Any:
    """`overlap` radians as `section_of` takes it: over the cosine of the latitude, at the rows of `box`."""
    return overlap / angles[3, index(box[0] + box[1] >> 1)]


@inline
def inverse_on(facet: Facet, section: Vector, angles: Floats, row: Any) -> Any:
    """The inverse length at which the ray in a row of `section` meets the patch, or 0."""
    sine, cosine = angles[2, index(row)], angles[3, index(row)]
    inside = min(sine - section[0] * cosine, section[1] * cosine - sine) >= ZERO
    bits = f32(clamp(section[2] * cosine + facet[4][1] * sine, facet[5], facet[6])).view(np.int32)
    return np.int32(bits & ~1 | np.int32(facet[7])).view(np.float32) if inside else ZERO


@inline
def is_back(inverse: Any) -> bool:
    """A layer's last bit says so, which spares it a second array."""
    return bool(f32(inverse).view(np.int32) & 1)


@inline
def _vector(scratch: Floats, row: int, i: int) -> Vector:
    return scratch[3 * row * BATCH + i], scratch[(3 * row + 1) * BATCH + i], scratch[(3 * row + 2) * BATCH + i]


@inline
def _keep_vector(scratch: Floats, row: int, i: int, vector: Vector) -> None:
    scratch[3 * row * BATCH + i], scratch[(3 * row + 1) * BATCH + i], scratch[(3 * row + 2) * BATCH + i] = vector


@inline
def _set_up(scratch: Floats, motion: Motion, lens: Any) -> None:
    """Turn a batch of corners into facets, in one loop that vectorises."""
    for i in range(BATCH):
        a, b = move(motion, _vector(scratch, 0, i), ONE), move(motion, _vector(scratch, 1, i), ONE)
        c, d = move(motion, _vector(scratch, 2, i), ONE), move(motion, _vector(scratch, 3, i), ONE)
        first, second, third, fourth, plane, farthest, nearest, back = facet_of((a, b, c, d), lens)
        _keep_vector(scratch, 4, i, first)
        _keep_vector(scratch, 5, i, second)
        _keep_vector(scratch, 6, i, third)
        _keep_vector(scratch, 7, i, fourth)
        _keep_vector(scratch, 8, i, plane)
        scratch[FARTHEST + i], scratch[NEAREST + i], scratch[BACK + i] = farthest, nearest, back


@inline
def _draw_box(facet: Facet, box: Any, angles: Floats, overlap: Any, sections: Floats, layer: Floats) -> None:
    top, bottom, left, right = box
    for first in range(left, right, BATCH):
        count = min(right - first + 7 & ~7, BATCH)  # whole vectors, which may end in the spare columns
        for i in range(count):
            low, high, level = section_of(facet, angles, first + i, overlap)
            low = low if np.int32(i) < np.int32(right - first) else UNBOUNDED + UNBOUNDED
            sections[index(i)], sections[index(BATCH + i)], sections[index(2 * BATCH + i)] = low, high, level
        for row in range(top, bottom):
            for i in range(count):
                section = sections[index(i)], sections[index(BATCH + i)], sections[index(2 * BATCH + i)]
                at = index(row), index(first + i)
                layer[at] = raised(layer[at], inverse_on(facet, section, angles, row))


@kernel
def clear_rows(start: int, stop: int, layer: Floats) -> None:
    layer[start:stop] = 0


@kernel
def draw_rows(
    start: int, stop: int, patches: Floats, to_target: Floats, angles: Floats, lens: Any, boxes: Ints, layer: Floats
) -> None:
    """`lens` says whether the view is flat, how many radians OVERLAP is, and `draw_patches`' `backs`."""
    motion, width, total = read_motion(to_target), layer.shape[1] - SPARE, patches.shape[2]
    scratch, batch = np.zeros(SCRATCH, np.float32), np.zeros(BATCH, np.uint64)
    sections, patch = np.zeros(3 * BATCH, np.float32), index(0)
    while patch < total:
        count = 0
        while patch < total and count < BATCH:
            batch[index(count)] = patch
            count += (max(boxes[0, patch], start) < min(boxes[1, patch], stop)) & (boxes[2, patch] < boxes[3, patch])
            patch += index(1)
        for corner in range(4):
            for axis in range(3):
                for i in range(count):
                    scratch[index((3 * corner + axis) * BATCH + i)] = patches[corner, axis, batch[i]]
        _set_up(scratch, motion, lens)
        for i in range(count):
            if scratch[NEAREST + i] > 0:
                a, b, c, d = (
                    _vector(scratch, 4, i),
                    _vector(scratch, 5, i),
                    _vector(scratch, 6, i),
                    _vector(scratch, 7, i),
                )
                farthest, nearest, back = scratch[FARTHEST + i], scratch[NEAREST + i], scratch[BACK + i]
                facet = a, b, c, d, _vector(scratch, 8, i), farthest, nearest, back
                top, bottom = max(boxes[0, batch[i]], start), min(boxes[1, batch[i]], stop)
                left, right = boxes[2, batch[i]], boxes[3, batch[i]]
                overlap = overlap_in((boxes[0, batch[i]], boxes[1, batch[i]]), angles, lens[1])
                for turn in range(1 if right <= width else 2):
                    box = top, bottom, 0 if turn else left, right - width if turn else min(right, width)
                    _draw_box(facet, box, angles, overlap, sections, layer)
