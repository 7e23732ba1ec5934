"""Filling holes smoothly from their far side, since what a move uncovers is background."""

from typing import Any

import numpy as np

from pantheon360.arrays import Array, Bytes, Floats
from pantheon360.compiled import HALF, ONE, TINY, ZERO, clamp, f32, inline, kernel, spread

FAR = f32(0.02)  # 1/m: beyond this distance, farther is no better
SUFFICIENT = f32(1 / 3)  # a cell with this much coverage needs nothing from coarser ones
TENT = (f32(0.25), f32(0.75), f32(0.75), f32(0.25))


def fill_image(colour: Bytes, coverage: Floats, inverse: Floats) -> None:
    """Paint `colour` [H, W, 3] in place where `coverage` [H, W] is under 1. `inverse` [H, W] is in 1/m."""
    if coverage.min() >= 1:
        return
    pyramid = [_coarser(coverage.shape)]
    spread(_shrink_image, len(pyramid[0]), colour, coverage, inverse, pyramid[0])
    while len(pyramid[-1]) > 1:
        pyramid.append(_coarser(pyramid[-1].shape))
        spread(_shrink, len(pyramid[-1]), *pyramid[-2:], pieces=1 + len(pyramid[-1]) // 64)
    for coarse, fine in zip(pyramid[:0:-1], pyramid[-2::-1], strict=True):
        _complete(coarse, fine)
    spread(_complete_image, len(colour), pyramid[0], colour, coverage)


def _coarser(shape: tuple[int, ...]) -> Floats:
    """Cells of red, green, blue, inverse distance and coverage."""
    return np.empty(((shape[0] + 1) // 2, (shape[1] + 1) // 2, 5), np.float32)


@inline
def _wrapped(column: int, width: int) -> int:
    return column + width if column < 0 else column % width if column >= width else column


@inline
def _gathered(sums: Any, red: Any, green: Any, blue: Any, inverse: Any, coverage: Any) -> Any:
    farness = FAR / (inverse + FAR)
    weight = coverage * farness * farness
    colour = sums[0] + weight * red, sums[1] + weight * green, sums[2] + weight * blue
    return colour[0], colour[1], colour[2], sums[3] + weight * inverse, sums[4] + weight, sums[5] + coverage


@inline
def _store(coarse: Floats, x: int, y: int, sums: Any) -> None:
    share = ONE / (sums[4] + TINY)
    for channel in range(4):
        coarse[y, x, channel] = sums[channel] * share
    coarse[y, x, 4] = sums[5] * f32(0.25)


@kernel
def _shrink_image(start: int, stop: int, colour: Bytes, coverage: Floats, inverse: Floats, coarse: Floats) -> None:
    height, width = coverage.shape
    for y in range(start, stop):
        for x in range(coarse.shape[1]):
            sums = ZERO, ZERO, ZERO, ZERO, ZERO, ZERO
            for child in range(4):
                j, i = min(2 * y + child // 2, height - 1), min(2 * x + child % 2, width - 1)
                red, green, blue = f32(colour[j, i, 0]), f32(colour[j, i, 1]), f32(colour[j, i, 2])
                sums = _gathered(sums, red, green, blue, inverse[j, i], coverage[j, i])
            _store(coarse, x, y, sums)


@kernel
def _shrink(start: int, stop: int, fine: Floats, coarse: Floats) -> None:
    height, width = fine.shape[:2]
    for y in range(start, stop):
        for x in range(coarse.shape[1]):
            sums = ZERO, ZERO, ZERO, ZERO, ZERO, ZERO
            # A tent over 4x4 cells: with a box, a fill would shimmer as its hole slid across the grid.
            for down in range(4):
                for across in range(4):
                    j, i = clamp(2 * y + down - 1, 0, height - 1), _wrapped(2 * x + across - 1, width)
                    share = TENT[down] * TENT[across] * fine[j, i, 4]
                    sums = _gathered(sums, fine[j, i, 0], fine[j, i, 1], fine[j, i, 2], fine[j, i, 3], share)
            _store(coarse, x, y, sums)


@inline
def _enlarged(coarse: Floats, x: int, y: int) -> Any:
    """Red, green, blue and inverse distance between the coarse cells around the fine cell (x, y)."""
    height, width = coarse.shape[:2]
    sums = ZERO, ZERO, ZERO, ZERO, ZERO, ZERO
    for corner in range(4):
        j = clamp(y // 2 + corner // 2 * (y % 2 * 2 - 1), 0, height - 1)
        i = _wrapped(x // 2 + corner % 2 * (x % 2 * 2 - 1), width)
        weight = (f32(0.75) - HALF * f32(corner // 2)) * (f32(0.75) - HALF * f32(corner % 2))
        sums = _gathered(sums, coarse[j, i, 0], coarse[j, i, 1], coarse[j, i, 2], coarse[j, i, 3], weight)
    share = ONE / (sums[4] + TINY)
    return sums[0] * share, sums[1] * share, sums[2] * share, sums[3] * share


@kernel
def _complete(coarse: Floats, fine: Floats) -> None:
    for y in range(fine.shape[0]):
        for x in range(fine.shape[1]):
            if fine[y, x, 4] < SUFFICIENT:
                around = _enlarged(coarse, x, y)
                own = min(ONE, fine[y, x, 4] / SUFFICIENT)
                for channel in range(4):
                    fine[y, x, channel] = around[channel] + own * (fine[y, x, channel] - around[channel])


@kernel
def _complete_image(start: int, stop: int, coarse: Floats, colour: Array, coverage: Floats) -> None:
    for y in range(start, stop):
        for x in range(coverage.shape[1]):
            own = coverage[y, x]
            if own < 1:
                around = _enlarged(coarse, x, y)
                for channel in range(3):
                    colour[y, x, channel] = (
                        around[channel] + own * (f32(colour[y, x, channel]) - around[channel]) + HALF
                    )
