"""Filling holes smoothly from their far side, since what a move uncovers is background."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pantheon360.arrays import Array, Bytes, Floats
from pantheon360.kernels.backend import CPU, Backend, DeviceArray
from pantheon360.kernels.jit import HALF, ONE, TINY, ZERO, clamp, f32, index, inline, kernel
from pantheon360.render.drawing import to_byte

FAR = f32(0.02)  # 1/m: beyond this distance, farther is no better
SUFFICIENT = f32(1 / 3)  # a cell with this much coverage needs nothing from coarser ones
OUTER, INNER = f32(0.25), f32(0.75)  # a tent's weights
INNER_WIDTH = 600  # cells: only a finer grid than this is left to the rim


def fill_image(
    colour: DeviceArray,
    coverage: DeviceArray,
    inverse: DeviceArray,
    paint_inside: Callable[[DeviceArray], None] | None = None,
    backend: Backend = CPU,
    wraps: bool = True,
) -> DeviceArray:
    """Paint `colour` [H, W, 3] in place where `coverage` [H, W] is under 1. `inverse` [H, W] is in 1/m.

    `paint_inside` may repaint the holes in a coarse grid of cells [h, w, 6], which hold red, green, blue, inverse
    distance, coverage and their weight in coarser cells. The finest grid is returned. With `wraps` the sides meet.
    """

    def coarser(finer: DeviceArray) -> DeviceArray:
        return backend.empty(((finer.shape[0] + 1) // 2, (finer.shape[1] + 1) // 2, 6), np.float32)

    def run(loop: Callable[..., None], target: DeviceArray, *sources: Any) -> None:
        backend.run(loop, len(target), target, *sources, pieces=1 + len(target) // 32)

    pyramid = [coarser(coverage)]
    run(shrink_image, pyramid[0], colour, coverage, inverse)
    while len(pyramid[-1]) > 1 or (not wraps and pyramid[-1].shape[1] > 1):
        pyramid.append(coarser(pyramid[-1]))
        run(shrink, pyramid[-1], pyramid[-2], wraps)
    inner = next((cells for cells in pyramid if cells.shape[1] <= INNER_WIDTH), None)
    for coarse, fine in zip(pyramid[:0:-1], pyramid[-2::-1], strict=True):
        run(complete, fine, coarse, wraps)
        if paint_inside and fine is inner:
            paint_inside(fine)
    run(complete_image, colour, pyramid[0], coverage, wraps)
    return pyramid[0]


@inline
def column_at(column: int, width: int, wraps: bool) -> int:
    if not wraps:
        return min(max(column, 0), width - 1)
    return column + width if column < 0 else column % width if column >= width else column


@inline
def _farness(inverse: Any) -> Any:
    share = FAR / (inverse + FAR)
    return share * share


@inline
def _gathered(sums: Any, red: Any, green: Any, blue: Any, inverse: Any, coverage: Any, weight: Any) -> Any:
    colour = sums[0] + weight * red, sums[1] + weight * green, sums[2] + weight * blue
    return colour[0], colour[1], colour[2], sums[3] + weight * inverse, sums[4] + weight, sums[5] + coverage


@inline
def _store(coarse: Floats, x: int, y: int, sums: Any) -> None:
    share = ONE / (sums[4] + TINY)
    for channel in range(4):
        coarse[index(y), index(x), channel] = sums[channel] * share
    coarse[index(y), index(x), 4] = coverage = sums[5] * f32(0.25)
    coarse[index(y), index(x), 5] = coverage * _farness(sums[3] * share)


@inline
def shrink_pixels(x: int, y: int, coarse: Floats, colour: Bytes, coverage: Floats, inverse: Floats) -> None:
    sums = ZERO, ZERO, ZERO, ZERO, ZERO, ZERO
    for child in range(4):
        j, i = index(min(2 * y + child // 2, len(coverage) - 1)), index(min(2 * x + child % 2, coverage.shape[1] - 1))
        red, green, blue = f32(colour[j, i, 0]), f32(colour[j, i, 1]), f32(colour[j, i, 2])
        sums = _gathered(
            sums, red, green, blue, inverse[j, i], coverage[j, i], coverage[j, i] * _farness(inverse[j, i])
        )
    _store(coarse, x, y, sums)


@inline
def _with_cell(sums: Any, fine: Floats, x: int, y: int, share: Any) -> Any:
    j, i = index(y), index(x)
    coverage, weight = share * fine[j, i, 4], share * fine[j, i, 5]
    return _gathered(sums, fine[j, i, 0], fine[j, i, 1], fine[j, i, 2], fine[j, i, 3], coverage, weight)


@inline
def shrink_cells(x: int, y: int, coarse: Floats, fine: Floats, wraps: bool) -> None:
    height, width = fine.shape[0], fine.shape[1]
    sums = ZERO, ZERO, ZERO, ZERO, ZERO, ZERO
    before, second = column_at(2 * x - 1, width, wraps), column_at(2 * x + 1, width, wraps)
    after = column_at(2 * x + 2, width, wraps)
    # A tent over 4x4 cells: with a box, a fill would shimmer as its hole slid across the grid.
    for down in range(4):
        row = clamp(2 * y + down - 1, 0, height - 1)
        share = INNER if 0 < down < 3 else OUTER
        sums = _with_cell(_with_cell(sums, fine, before, row, share * OUTER), fine, 2 * x, row, share * INNER)
        sums = _with_cell(_with_cell(sums, fine, second, row, share * INNER), fine, after, row, share * OUTER)
    _store(coarse, x, y, sums)


@inline
def enlarged(coarse: Floats, x: int, y: int, wraps: bool) -> Any:
    """Red, green, blue and inverse distance between the coarse cells around the fine cell (x, y)."""
    height, width = coarse.shape[:2]
    sums = ZERO, ZERO, ZERO, ZERO, ZERO, ZERO
    for corner in range(4):
        j = clamp(y // 2 + corner // 2 * (y % 2 * 2 - 1), 0, height - 1)
        i = column_at(x // 2 + corner % 2 * (x % 2 * 2 - 1), width, wraps)
        weight = (f32(0.75) - HALF * f32(corner // 2)) * (f32(0.75) - HALF * f32(corner % 2))
        weight *= _farness(coarse[j, i, 3])
        sums = _gathered(sums, coarse[j, i, 0], coarse[j, i, 1], coarse[j, i, 2], coarse[j, i, 3], ZERO, weight)
    share = ONE / (sums[4] + TINY)
    return sums[0] * share, sums[1] * share, sums[2] * share, sums[3] * share


@inline
def complete_cell(x: int, y: int, fine: Floats, coarse: Floats, wraps: bool) -> None:
    own = fine[index(y), index(x), 4] / SUFFICIENT
    if own < 1:
        around = enlarged(coarse, x, y, wraps)
        for channel in range(4):
            fine[y, x, channel] = around[channel] + own * (fine[y, x, channel] - around[channel])


@inline
def complete_pixel(x: int, y: int, colour: Array, coarse: Floats, coverage: Floats, wraps: bool) -> None:
    own = coverage[index(y), index(x)]
    if own < 1:
        around = enlarged(coarse, x, y, wraps)
        for channel in range(3):
            level = around[channel] + own * (f32(colour[y, x, channel]) - around[channel])
            colour[y, x, channel] = to_byte(level)


@kernel
def shrink_image(start: int, stop: int, coarse: Floats, colour: Bytes, coverage: Floats, inverse: Floats) -> None:
    for y in range(start, stop):
        for x in range(coarse.shape[1]):
            shrink_pixels(x, y, coarse, colour, coverage, inverse)


@kernel
def shrink(start: int, stop: int, coarse: Floats, fine: Floats, wraps: bool) -> None:
    for y in range(start, stop):
        for x in range(coarse.shape[1]):
            shrink_cells(x, y, coarse, fine, wraps)


@kernel
def complete(start: int, stop: int, fine: Floats, coarse: Floats, wraps: bool) -> None:
    for y in range(start, stop):
        for x in range(fine.shape[1]):
            complete_cell(x, y, fine, coarse, wraps)


@kernel
def complete_image(start: int, stop: int, colour: Array, coarse: Floats, coverage: Floats, wraps: bool) -> None:
    for y in range(start, stop):
        for x in range(colour.shape[1]):
            complete_pixel(x, y, colour, coarse, coverage, wraps)
