"""Fetching a photo's colour for one span of a frame's row.

Each step is its own loop over a flat scratch array with constant offsets, because that is the form in which the
compiler turns the arithmetic into vector instructions. No step reads another pixel's place in it, so on a GPU each
pixel of the span has its own thread.
"""

from typing import Any

import numpy as np

from pantheon360.arrays import Array, Bytes, Floats, Ints
from pantheon360.kernels.jit import (
    ONE,
    TINY,
    ZERO,
    Lane,
    Vector,
    along,
    byte,
    clamp,
    dot,
    f32,
    index,
    inline,
    lanes,
    move,
    pixel_ray,
    prefetch,
    project,
    read_motion,
)
from pantheon360.render.fill import column_at
from pantheon360.render.raster import SPARE, is_back
from pantheon360.render.source import LEVELS, MARGIN, OUTPUT_LEVEL
from pantheon360.render.toning import read_curve, toned

SPAN = 64
# Rows of a layer's scratch array: first the results, then working space that is free once they are there.
RED, GREEN, BLUE, TRUST, OPACITY, INVERSE, WEIGHT, KEPT, U, V, SHRINK, SCRATCH = range(0, 12 * SPAN, SPAN)
# The integer scratch array starts with the 4x4 texels around each point, less the corners, in pairs from these places.
PAIRS = ((1, 0), (0, 1), (2, 1), (0, 2), (2, 2), (1, 3))  # right, down
CORNER, STRIDE, CELL, INTEGER_SCRATCH = range(12 * SPAN, 16 * SPAN, SPAN)

LEAST_TRUST = f32(0.004)
NO_OFFSET = 128  # as a byte
ALMOST_ONE = f32(1 - 2e-7)
# For each level but the largest, how much more of the photo than of the frame a surface covers when it is read there.
LEAST_SHRINK = tuple(f32(2.0 ** (OUTPUT_LEVEL - n) * (1 if n < OUTPUT_LEVEL else 0.7)) for n in range(LEVELS - 1))


@inline
def read_layer(lane: Lane, scratch: Floats, layer: Floats, first: int, row: int, wraps: bool) -> None:
    """Copy the span from `layer` [H, W + SPARE], closing cracks: pixels far behind both their neighbours.

    The back of a surface is a hole: the photo has no colour for it, and what it saw on the other side is hidden.
    """
    height, width = len(layer), layer.shape[1] - SPARE
    y, above, below = index(row), index(max(row - 1, 0)), index(min(row + 1, height - 1))
    if 0 < first < width - SPAN:
        for i in lanes(lane, SPAN):
            x = index(first + i)
            across = min(layer[y, x - index(1)], layer[y, x + index(1)])
            scratch[INVERSE + i] = _closed(layer[y, x], min(layer[above, x], layer[below, x]), across)
    else:
        for i in lanes(lane, SPAN):
            x = min(first + i, width - 1)
            across = min(layer[y, column_at(x - 1, width, wraps)], layer[y, column_at(x + 1, width, wraps)])
            scratch[INVERSE + i] = _closed(layer[y, x], min(layer[above, x], layer[below, x]), across)


@inline
def _closed(here: Any, upright: Any, across: Any) -> Any:
    around = max(upright, across)
    closed = around if around * f32(0.9) > here else here
    return ZERO if is_back(closed) else closed


@inline
def measure(lane: Lane, scratch: Floats, to_source: Floats, angles: Floats, place: Any) -> None:
    """How much more of the photo than of the frame the span's points cover. `place` is its first column and row."""
    motion = read_motion(to_source)
    for i in lanes(lane, SPAN):
        point = move(motion, pixel_ray(angles, place[0] + i, place[1]), scratch[INVERSE + i])
        scratch[SHRINK + i] = ONE / (dot(point, point) + TINY)
        scratch[RED + i], scratch[GREEN + i], scratch[BLUE + i] = point


@inline
def locate(lane: Lane, scratch: Floats) -> None:
    """Where the span's points lie in the photo. `measure` left them in the rows for the colour."""
    for i in lanes(lane, SPAN):
        u, v = project((scratch[RED + i], scratch[GREEN + i], scratch[BLUE + i]))
        scratch[U + i], scratch[V + i] = clamp(u, ZERO, ALMOST_ONE), clamp(v, ZERO, ALMOST_ONE)


@inline
def level_for(choices: Any, shrink: Any) -> Any:
    # Written out and held in registers: masked stores are very slow on AMD's cores.
    chosen = choices[5] if shrink >= LEAST_SHRINK[5] else choices[6]
    chosen = choices[4] if shrink >= LEAST_SHRINK[4] else chosen
    chosen = choices[3] if shrink >= LEAST_SHRINK[3] else chosen
    chosen = choices[2] if shrink >= LEAST_SHRINK[2] else chosen
    chosen = choices[1] if shrink >= LEAST_SHRINK[1] else chosen
    return choices[0] if shrink >= LEAST_SHRINK[0] else chosen


@inline
def read_levels(row: Ints) -> Any:
    return row[0], row[1], row[2], row[3], row[4], row[5], row[6]


@inline
def gather(lane: Lane, scratch: Floats, taps: Ints, texels: Array, levels: Ints, opacity: Bytes) -> None:
    """Copy the texels around each point into `taps`, from the level that shows it at about the frame's size."""
    starts, widths = read_levels(levels[0]), read_levels(levels[1])
    rows, columns = np.int32(opacity.shape[0]), np.int32(opacity.shape[1])
    for i in lanes(lane, SPAN):
        u, v, shrink = scratch[U + i], scratch[V + i], scratch[SHRINK + i]
        width = level_for(widths, shrink)
        x, y = u * f32(width) + f32(MARGIN - 1.5), v * f32(width) * f32(0.5) + f32(MARGIN - 1.5)
        column, row, stride = np.int32(x), np.int32(y), np.int32(width + 2 * MARGIN)
        scratch[U + i], scratch[V + i] = x - f32(column), y - f32(row)
        taps[STRIDE + i], taps[CORNER + i] = stride, level_for(starts, shrink) + row * stride + column
        taps[CELL + i] = np.int32(v * f32(rows)) * columns + np.int32(u * f32(columns))
    opacities = opacity.flat
    if lane is None:
        # The frame's rows cross the photo's at a slant, which a core does not foresee.
        for i in range(0, SPAN, 4):
            prefetch(texels, taps[CORNER + i] + 6 * taps[STRIDE + i])
            prefetch(opacity, taps[CELL + i] + 4 * columns)
    for i in lanes(lane, SPAN):
        corner, stride = index(taps[CORNER + i]), index(taps[STRIDE + i])
        for pair in range(len(PAIRS)):
            at, to = corner + index(PAIRS[pair][1]) * stride + index(PAIRS[pair][0]), 2 * (pair * SPAN + i)
            taps[to], taps[to + 1] = texels[at], texels[at + index(1)]  # as one move
        taps[CELL + i] = opacities[taps[CELL + i]]


@inline
def cubic(t: Any) -> tuple[Any, Any, Any, Any]:
    """Keys' cubic convolution weights for the four texels around the fraction `t`."""
    a, s = f32(-0.6), ONE - t
    before, after = a * t * s * s, a * s * t * t
    second = ((a + f32(2)) * t - (a + f32(3))) * t * t + ONE
    return before, second, ONE - before - second - after, after


@inline
def with_texel(sums: Vector, texel: Any, weight: Any) -> Vector:
    """Green and blue are not shifted down, which `levels_of` makes up for."""
    red, green, blue = np.int32(texel & 0xFF), np.int32(texel & 0xFF00), np.int32(texel & 0xFF0000)
    return along(sums, (f32(red), f32(green), f32(blue)), weight)


@inline
def levels_of(sums: Vector) -> Vector:
    return sums[0], sums[1] * f32(2**-8), sums[2] * f32(2**-16)


@inline
def _with_pair(sums: Vector, taps: Ints, pair: int, i: int, first: Any, second: Any) -> Vector:
    at = 2 * (pair * SPAN + i)
    return with_texel(with_texel(sums, taps[at], first), taps[at + 1], second)


@inline
def _trust_between(taps: Ints, pair: int, i: int, u: Any) -> Any:
    left, right = byte(taps[2 * (pair * SPAN + i) + 1], 3), byte(taps[2 * ((pair + 1) * SPAN + i)], 3)
    return left + u * (right - left)


@inline
def interpolate(lane: Lane, scratch: Floats, taps: Ints) -> None:
    """Bilinear, plus the cubic's correction along each axis. That is bicubic but for the product of the two."""
    for i in lanes(lane, SPAN):
        u, v = scratch[U + i], scratch[V + i]
        (a, b, c, d), (top, upper, lower, bottom), left, high = cubic(u), cubic(v), ONE - u, ONE - v
        sums = _with_pair((ZERO, ZERO, ZERO), taps, 0, i, top * left, top * u)
        sums = _with_pair(sums, taps, 1, i, high * a, upper * left + high * (b - left))
        sums = _with_pair(sums, taps, 2, i, upper * u + high * (c - u), high * d)
        sums = _with_pair(sums, taps, 3, i, v * a, lower * left + v * (b - left))
        sums = _with_pair(sums, taps, 4, i, lower * u + v * (c - u), v * d)
        sums = _with_pair(sums, taps, 5, i, bottom * left, bottom * u)
        # Cubic weights would undershoot beside an edge, and take a low trust for none.
        trust = high * _trust_between(taps, 1, i, u) + v * _trust_between(taps, 3, i, u)
        scratch[RED + i], scratch[GREEN + i], scratch[BLUE + i] = levels_of(sums)
        scratch[TRUST + i] = clamp(trust * f32(1 / 255), LEAST_TRUST, ONE)
        scratch[OPACITY + i] = f32(taps[CELL + i]) * f32(1 / 255)


@inline
def retouch(lane: Lane, scratch: Floats, curves: Floats) -> None:
    """Bring each colour to the frame's tones; see `toning`."""
    red, green, blue = read_curve(curves[0]), read_curve(curves[1]), read_curve(curves[2])
    for i in lanes(lane, SPAN):
        scratch[RED + i], scratch[GREEN + i] = toned(scratch[RED + i], red), toned(scratch[GREEN + i], green)
        scratch[BLUE + i] = toned(scratch[BLUE + i], blue)


@inline
def _offset(above: Any, below: Any, channel: int, down: Any) -> Any:
    return byte(above, channel) + down * (byte(below, channel) - byte(above, channel)) - f32(NO_OFFSET)


@inline
def add_offsets(lane: Lane, scratch: Floats, offsets: Ints, place: Any, height: int) -> None:
    """`offsets` [n, W + SPAN] are packed colours, for rows spread evenly from the first of `height` to the last."""
    at = f32(place[1] * (len(offsets) - 1)) / f32(max(height - 1, 1))
    row = min(int(at), len(offsets) - 2)
    down = at - f32(row)
    for i in lanes(lane, SPAN):
        above, below = offsets[index(row), index(place[0] + i)], offsets[index(row + 1), index(place[0] + i)]
        scratch[RED + i] += _offset(above, below, 0, down)
        scratch[GREEN + i] += _offset(above, below, 1, down)
        scratch[BLUE + i] += _offset(above, below, 2, down)
