"""Anti-aliasing for outlines, which would show the steps of distance maps that are coarser than the frame."""

import math
from typing import Any

import numpy as np

from pantheon360.arrays import Bytes, Floats
from pantheon360.kernels.jit import HALF, ONE, ZERO, clamp, f32, index, inline, kernel
from pantheon360.render.drawing import to_byte
from pantheon360.render.fill import column_at

EDGE = f32(0.04)  # the share by which inverse distance jumps at an outline
WIDEST = 12  # pixels of the frame
RUN = 32  # pixels

# How many pixels to each side the filter may reach, whole and exactly; the pixels of parallax at 1 m; whether the
# frame's sides meet.
Softening = tuple[int, Any, Any, bool]


def softening(map_pixel: float, parallax: float, wraps: bool) -> Softening:
    """`map_pixel` is in pixels of the frame, and so is the `parallax` of a point 1 m away."""
    widest = min(max(map_pixel - 1, 0), WIDEST)  # the filter's weight ends one pixel of the map away
    return max(1, round(widest)), f32(widest), f32(parallax), wraps


@inline
def _jump(before: Any, here: Any, after: Any) -> Any:
    """In 1/m; positive only across an outline, since on a slanted surface the two steps cancel."""
    return abs(before + after - here - here) - EDGE * max(before, here, after)


@inline
def _with_tent(sums: Any, colour: Bytes, place: Any, way: Any, radius: Any, wraps: bool) -> Any:
    """Red, green, blue and weight, with those of the pixels within `radius` of `place` along `way`."""
    for step in range(1, math.ceil(radius) + 1):
        weight = ONE - f32(step) / (radius + ONE)
        for side in (-step, step):
            j = index(clamp(place[1] + side * way[1], 0, len(colour) - 1))
            i = index(column_at(place[0] + side * way[0], colour.shape[1], wraps))
            red, green = sums[0] + weight * f32(colour[j, i, 0]), sums[1] + weight * f32(colour[j, i, 1])
            sums = red, green, sums[2] + weight * f32(colour[j, i, 2]), sums[3] + weight
    return sums


@inline
def soften_pixel(x: int, y: int, soft: Bytes, colour: Bytes, inverse: Floats, settings: Softening) -> None:
    """Filter across an outline. Where there is none, `soft` is left as it is."""
    (reach, widest, parallax, wraps), (height, width) = settings, inverse.shape
    j, i = index(y), index(x)
    left, right = index(column_at(x - reach, width, wraps)), index(column_at(x + reach, width, wraps))
    across = _jump(inverse[j, left], inverse[j, i], inverse[j, right])
    down = _jump(inverse[index(max(y - reach, 0)), i], inverse[j, i], inverse[index(min(y + reach, height - 1)), i])
    if max(across, down) <= 0:
        return
    sums = f32(colour[j, i, 0]), f32(colour[j, i, 1]), f32(colour[j, i, 2]), ONE
    # An outline shows its steps only as far as its two sides have parted, so a photo stays as it is at its own pose.
    if across > 0:
        sums = _with_tent(sums, colour, (x, y), (1, 0), min(HALF * parallax * across, widest), wraps)
    if down > 0:
        sums = _with_tent(sums, colour, (x, y), (0, 1), min(HALF * parallax * down, widest), wraps)
    for channel in range(3):
        soft[j, i, channel] = to_byte(sums[channel] / sums[3])


@inline
def _may_have_outline(inverse: Floats, first: int, y: int, reach: int) -> bool:
    """Whether any of RUN pixels from `first` on may need softening. Unlike a test of each, this vectorises."""
    if first < reach or first + RUN + reach > inverse.shape[1]:
        return True
    j, above, below = index(y), index(max(y - reach, 0)), index(min(y + reach, len(inverse) - 1))
    count = np.int32(0)
    for x in range(RUN):
        i = index(first + x)
        across = _jump(inverse[j, i - index(reach)], inverse[j, i], inverse[j, i + index(reach)])
        count = np.int32(count + (max(across, _jump(inverse[above, i], inverse[j, i], inverse[below, i])) > ZERO))
    return bool(count)


@kernel
def soften_rows(start: int, stop: int, soft: Bytes, colour: Bytes, inverse: Floats, settings: Softening) -> None:
    """Fill `soft` [H, W, 3] with `colour`, softened along the outlines in `inverse` [H, W]."""
    for y in range(start, stop):
        given, copy = colour[y].ravel(), soft[y].ravel()
        for at in range(len(copy)):
            copy[at] = given[at]
        for first in range(0, inverse.shape[1], RUN):
            if _may_have_outline(inverse, first, y, settings[0]):
                for x in range(first, min(first + RUN, inverse.shape[1])):
                    soften_pixel(x, y, soft, colour, inverse, settings)
