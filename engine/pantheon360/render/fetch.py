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
from pantheon360.render.raster import SPARE
from pantheon360.render.source import LEVELS, MARGIN, OUTPUT_LEVEL
from pantheon360.render.toning import read_curve, toned

SPAN = 64
# Rows of a layer's scratch array: first the results, then working space that is free once they are there.
RED, GREEN, BLUE, TRUST, OPACITY, INVERSE, WEIGHT, KEPT, U, V, SHRINK, SCRATCH = range(0, 12 * SPAN, SPAN)
# Rows of the integer scratch array, after the 4x4 texels around each point.
CORNER, STRIDE, CELL, INTEGER_SCRATCH = range(16 * SPAN, 20 * SPAN, SPAN)

LEAST_TRUST = f32(0.004)
ALMOST_ONE = f32(1 - 2e-7)
# For each level but the largest, how much more of the photo than of the frame a surface covers when it is read there.
LEAST_SHRINK = tuple(f32(2.0 ** (OUTPUT_LEVEL - n) * (1 if n < OUTPUT_LEVEL else 0.7)) for n in range(LEVELS - 1))


@inline
def read_layer(lane: Lane, scratch: Floats, layer: Floats, first: int, row: int, wraps: bool) -> None:
    """Copy the span from `layer` [H, W + SPARE], closing cracks: pixels far behind both their neighbours."""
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
    return around if around * f32(0.9) > here else here


@inline
def measure(lane: Lane, scratch: Floats, to_source: Floats, angles: Floats, place: Any) -> None:
    """How much more of the photo than of the frame the span's points cover. `place` is its first column and row."""
    motion = read_motion(to_source)
    for i in lanes(lane, SPAN):
        point = move(motion, pixel_ray(angles, place[0] + i, place[1]), scratch[INVERSE + i])
        scratch[SHRINK + i] = ONE / (dot(point, point) + TINY)


@inline
def locate(lane: Lane, scratch: Floats, to_source: Floats, angles: Floats, place: Any) -> None:
    """Where the span's points lie in the photo."""
    motion = read_motion(to_source)
    for i in lanes(lane, SPAN):
        u, v = project(move(motion, pixel_ray(angles, place[0] + i, place[1]), scratch[INVERSE + i]))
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
        for down in range(4):
            at, to = corner + index(down) * stride, 4 * (down * SPAN + i)
            # Read before any is written, the four become one move.
            a, b, c, d = texels[at], texels[at + index(1)], texels[at + index(2)], texels[at + index(3)]
            taps[to], taps[to + 1], taps[to + 2], taps[to + 3] = a, b, c, d
        taps[CELL + i] = opacities[taps[CELL + i]]


@inline
def _cubic(t: Any) -> tuple[Any, Any, Any, Any]:
    """Keys' cubic convolution weights for the four texels around the fraction `t`."""
    a, s = f32(-0.6), ONE - t
    before, after = a * t * s * s, a * s * t * t
    second = ((a + f32(2)) * t - (a + f32(3))) * t * t + ONE
    return before, second, ONE - before - second - after, after


@inline
def _tap_row(texels: Any, channel: int, weights: Any) -> Any:
    near = weights[0] * byte(texels[0], channel) + weights[1] * byte(texels[1], channel)
    return near + weights[2] * byte(texels[2], channel) + weights[3] * byte(texels[3], channel)


@inline
def _add_row(lane: Lane, scratch: Floats, taps: Ints, down: int) -> None:
    for i in lanes(lane, SPAN):
        at, u, v = 4 * (down * SPAN + i), scratch[U + i], scratch[V + i]
        texels, across, weight = (taps[at], taps[at + 1], taps[at + 2], taps[at + 3]), _cubic(u), _cubic(v)[down]
        for channel in range(3):
            so_far = scratch[RED + channel * SPAN + i] if down else ZERO
            scratch[RED + channel * SPAN + i] = so_far + weight * _tap_row(texels, channel, across)
        # Cubic weights would undershoot beside an edge, and take a low trust for none.
        trust = byte(texels[1], 3) + u * (byte(texels[2], 3) - byte(texels[1], 3))
        if down == 1:
            scratch[TRUST + i] = trust * (ONE - v)
        elif down == 2:
            scratch[TRUST + i] += trust * v


@inline
def interpolate(lane: Lane, scratch: Floats, taps: Ints) -> None:
    # Row by row, since all sixteen texels at once do not fit the registers.
    _add_row(lane, scratch, taps, 0)
    _add_row(lane, scratch, taps, 1)
    _add_row(lane, scratch, taps, 2)
    _add_row(lane, scratch, taps, 3)
    for i in lanes(lane, SPAN):
        scratch[TRUST + i] = clamp(scratch[TRUST + i] * f32(1 / 255), LEAST_TRUST, ONE)
        scratch[OPACITY + i] = f32(taps[CELL + i]) * f32(1 / 255)


@inline
def retouch(lane: Lane, scratch: Floats, curves: Floats) -> None:
    """Bring each colour to the frame's tones; see `toning`."""
    red, green, blue = read_curve(curves[0]), read_curve(curves[1]), read_curve(curves[2])
    for i in lanes(lane, SPAN):
        scratch[RED + i], scratch[GREEN + i] = toned(scratch[RED + i], red), toned(scratch[GREEN + i], green)
        scratch[BLUE + i] = toned(scratch[BLUE + i], blue)
