"""Fetching a photo's colour for one span of a frame's row.

Each step is its own loop over a flat scratch array with constant offsets, because that is the form in which the
compiler turns the arithmetic into vector instructions.
"""

from typing import Any

import numpy as np

from pantheon360.arrays import Array, Bytes, Floats, Ints
from pantheon360.compiled import (
    ONE,
    TINY,
    ZERO,
    byte,
    clamp,
    dot,
    f32,
    index,
    inline,
    move,
    pixel_ray,
    project,
    read_motion,
)
from pantheon360.render.source import LEVELS, MARGIN, OUTPUT_LEVEL

SPAN = 64
# Rows of a layer's scratch array: first the results, then working space that is free once they are there.
RED, GREEN, BLUE, TRUST, OPACITY, INVERSE, DETAIL, U, V, SHRINK, SCRATCH = range(0, 11 * SPAN, SPAN)
# Rows of the integer scratch array, after the 4x4 texels around each point.
CORNER, STRIDE, CELL, INTEGER_SCRATCH = range(16 * SPAN, 20 * SPAN, SPAN)

LEAST_TRUST = f32(0.004)
ALMOST_ONE = f32(1 - 2e-7)


@inline
def read_layer(scratch: Floats, layer: Floats, first: int, row: int) -> None:
    """Copy the span from `layer` [H, W], closing cracks: pixels far behind both their neighbours."""
    height, width = layer.shape
    above, below = index(max(row - 1, 0)), index(min(row + 1, height - 1))
    count = min(SPAN, width - first)
    for i in range(count):
        scratch[V + i] = layer[index(row), index(first + i)]
        scratch[INVERSE + i] = min(layer[above, index(first + i)], layer[below, index(first + i)])
    scratch[V - 1], scratch[V + count] = (
        layer[row, first - 1],
        layer[row, first + count if first + count < width else 0],
    )
    for i in range(SPAN):
        around = max(scratch[INVERSE + i], min(scratch[V + i - 1], scratch[V + i + 1]))
        scratch[INVERSE + i] = around if around * f32(0.9) > scratch[V + i] else scratch[V + i]


@inline
def locate(scratch: Floats, to_source: Floats, angles: Floats, first: int, row: int) -> None:
    """Where the span's points lie in the photo, and how much more of it they cover than of the frame."""
    motion = read_motion(to_source)
    for i in range(SPAN):
        point = move(motion, pixel_ray(angles, first + i, row), scratch[INVERSE + i])
        u, v = project(point)
        scratch[U + i], scratch[V + i] = clamp(u, ZERO, ALMOST_ONE), clamp(v, ZERO, ALMOST_ONE)
        scratch[SHRINK + i] = ONE / (dot(point, point) + TINY)
        scratch[DETAIL + i] = min(scratch[SHRINK + i], f32(3))


@inline
def gather(scratch: Floats, taps: Ints, texels: Array, levels: Ints, opacity: Bytes) -> None:
    """Copy the texels around each point into `taps`, from the level that shows it at about the frame's size."""
    for level in range(LEVELS - 1, -1, -1):
        steps = OUTPUT_LEVEL - level
        least = ZERO if level == LEVELS - 1 else f32(2.0**steps) if steps > 0 else f32(0.7 * 2.0**steps)
        start, width = np.int32(levels[level, 0]), np.int32(levels[level, 1])
        for i in range(SPAN):
            chosen = scratch[SHRINK + i] >= least
            taps[CORNER + i] = start if chosen else taps[CORNER + i]
            taps[STRIDE + i] = width if chosen else taps[STRIDE + i]
    rows, columns = np.int32(opacity.shape[0]), np.int32(opacity.shape[1])
    for i in range(SPAN):
        u, v, width = scratch[U + i], scratch[V + i], taps[STRIDE + i]
        x, y = u * f32(width) + f32(MARGIN - 1.5), v * f32(width) * f32(0.5) + f32(MARGIN - 1.5)
        scratch[U + i], scratch[V + i] = x - np.floor(x), y - np.floor(y)
        taps[STRIDE + i] = width + 2 * MARGIN
        taps[CORNER + i] += np.int32(y) * taps[STRIDE + i] + np.int32(x)
        taps[CELL + i] = np.int32(v * f32(rows)) * columns + np.int32(u * f32(columns))
    for i in range(SPAN):
        corner, stride = index(taps[CORNER + i]), index(taps[STRIDE + i])
        for down in range(4):
            at, to = corner + index(down) * stride, 4 * (down * SPAN + i)
            # Read before any is written, the four become one move.
            a, b, c, d = texels[at], texels[at + index(1)], texels[at + index(2)], texels[at + index(3)]
            taps[to], taps[to + 1], taps[to + 2], taps[to + 3] = a, b, c, d
        taps[CELL + i] = opacity[0, index(taps[CELL + i])]


@inline
def _cubic(t: Any) -> tuple[Any, Any, Any, Any]:
    """Keys' cubic convolution weights for the four texels around the fraction `t`."""
    a, s = f32(-0.6), ONE - t
    before, after = a * t * s * s, a * s * t * t
    second = ((a + f32(2)) * t - (a + f32(3))) * t * t + ONE
    return before, second, ONE - before - second - after, after


@inline
def _linear(t: Any) -> tuple[Any, Any, Any, Any]:
    return ZERO, ONE - t, t, ZERO


@inline
def _tap_row(taps: Ints, at: int, channel: int, weights: Any) -> Any:
    near = weights[0] * byte(taps[at], channel) + weights[1] * byte(taps[at + 1], channel)
    return near + weights[2] * byte(taps[at + 2], channel) + weights[3] * byte(taps[at + 3], channel)


@inline
def _tap_square(taps: Ints, i: int, channel: int, across: Any, down: Any) -> Any:
    total = down[0] * _tap_row(taps, 4 * i, channel, across)
    total += down[1] * _tap_row(taps, 4 * (SPAN + i), channel, across)
    total += down[2] * _tap_row(taps, 4 * (2 * SPAN + i), channel, across)
    return total + down[3] * _tap_row(taps, 4 * (3 * SPAN + i), channel, across)


@inline
def interpolate(scratch: Floats, taps: Ints) -> None:
    for i in range(SPAN):
        across, down = _cubic(scratch[U + i]), _cubic(scratch[V + i])
        red, green = _tap_square(taps, i, 0, across, down), _tap_square(taps, i, 1, across, down)
        blue = _tap_square(taps, i, 2, across, down)
        # Cubic weights would undershoot beside an edge, and take a low trust for none.
        trust = _tap_square(taps, i, 3, _linear(scratch[U + i]), _linear(scratch[V + i]))
        scratch[RED + i], scratch[GREEN + i] = clamp(red, ZERO, f32(255)), clamp(green, ZERO, f32(255))
        scratch[BLUE + i] = clamp(blue, ZERO, f32(255))
        scratch[TRUST + i] = clamp(trust * f32(1 / 255), LEAST_TRUST, ONE) if scratch[INVERSE + i] > 0 else ZERO
    for i in range(SPAN):
        scratch[OPACITY + i] = f32(taps[CELL + i]) * f32(1 / 255)


@inline
def retouch(scratch: Floats, table: Floats) -> None:
    """Add to each colour what `table` [3, 256] holds for its channel and level."""
    for i in range(SPAN):
        for channel in range(3):
            level = scratch[RED + channel * SPAN + i]
            scratch[RED + channel * SPAN + i] = level + table[channel, index(np.int32(level))]
