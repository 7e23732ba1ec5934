"""Filling holes smoothly from their far side, since what a move uncovers is background."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pantheon360.arrays import Array, Bytes, Floats
from pantheon360.kernels.backend import CPU, Backend, DeviceArray
from pantheon360.kernels.jit import HALF, ONE, TINY, ZERO, clamp, f32, index, inline, kernel
from pantheon360.media.camera import Camera
from pantheon360.render.drawing import to_byte

FAR = f32(0.02)  # 1/m: beyond this distance, farther is no better
SUFFICIENT = f32(1 / 3)  # a cell with this much coverage needs nothing from coarser ones
OUTER, INNER = f32(0.25), f32(0.75)  # a tent's weights
RUN = 64  # pixels
INNER_WIDTH = 600  # cells around a sphere, or half as many across a flat view: only a finer grid is left to the rim


def fill_image(
    colour: DeviceArray,
    coverage: DeviceArray,
    inverse: DeviceArray,
    paint_inside: Callable[[DeviceArray], None] | None = None,
    backend: Backend = CPU,
    wraps: bool = True,
    cell: int = 2,
) -> DeviceArray:
    """Paint `colour` [H, W, 3] in place where `coverage` [H, W] is under 1. `inverse` [H, W] is in 1/m.

    `paint_inside` may repaint the holes in a coarse grid of cells [h, w, 6], which hold red, green, blue, inverse
    distance, coverage and their weight in coarser cells. The finest grid is returned. With `wraps` the sides meet.
    The finest cells are `cell` pixels wide, a power of two.
    """

    def coarser(finer: DeviceArray, factor: int = 2) -> DeviceArray:
        return backend.empty((-(-finer.shape[0] // factor), -(-finer.shape[1] // factor), 6), np.float32)

    def run(loop: Callable[..., None], target: DeviceArray, *sources: Any) -> None:
        backend.run(loop, len(target), target, *sources, pieces=1 + len(target) // 32)

    pyramid = [coarser(coverage, cell)]
    run(shrink_image, pyramid[0], colour, coverage, inverse, cell)
    while len(pyramid[-1]) > 1 or (not wraps and pyramid[-1].shape[1] > 1):
        pyramid.append(coarser(pyramid[-1]))
        run(shrink, pyramid[-1], pyramid[-2], wraps)
    inner = next((cells for cells in pyramid if cells.shape[1] <= INNER_WIDTH / (1 if wraps else 2)), None)
    for coarse, fine in zip(pyramid[:0:-1], pyramid[-2::-1], strict=True):
        run(complete, fine, coarse, wraps)
        if paint_inside and fine is inner:
            paint_inside(fine)
    run(complete_image, colour, pyramid[0], coverage, (cell, wraps))
    return pyramid[0]


def cell_size(camera: Camera) -> int:
    """Pixels. Holes have the outlines of distance maps, so a grid finer than those would only cost time."""
    return 4 if camera.sphere_width > 3 * 1024 and min(camera.shape) > 512 else 2


@inline
def column_at(column: Any, width: int, wraps: bool) -> Any:
    if not wraps:
        return min(max(column, 0), width - 1)
    return column + width if column < 0 else column % width if column >= width else column


@inline
def has_holes(coverage: Floats, first: int, y: int) -> bool:
    """Whether any of RUN pixels from `first` on is not fully covered. Unlike a test of each, this vectorises."""
    count = np.int32(0)
    for x in range(min(RUN, coverage.shape[1] - first)):
        count = np.int32(count + (coverage[index(y), index(first + x)] < ONE))
    return bool(count)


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
def shrink_pixels(x: int, y: int, coarse: Floats, colour: Bytes, coverage: Floats, inverse: Floats, cell: int) -> None:
    sums = ZERO, ZERO, ZERO, ZERO, ZERO, ZERO
    for child in range(4):  # the middle ones of a larger cell
        j = index(min(cell * y + cell // 2 - 1 + child // 2, len(coverage) - 1))
        i = index(min(cell * x + cell // 2 - 1 + child % 2, coverage.shape[1] - 1))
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
def enlarged(coarse: Floats, x: int, y: int, grid: Any) -> Any:
    """Red, green, blue and inverse distance between the coarse cells around the fine cell (x, y).

    `grid` holds how many fine cells wide a coarse one is, and whether the sides meet.
    """
    (height, width), (cell, wraps) = coarse.shape[:2], grid
    across, down = (f32(x) + HALF) / f32(cell) + HALF, (f32(y) + HALF) / f32(cell) + HALF
    sums = ZERO, ZERO, ZERO, ZERO, ZERO, ZERO
    for corner in range(4):
        row, column = np.int32(down) + corner // 2, np.int32(across) + corner % 2
        j, i = index(clamp(row - 1, 0, height - 1)), index(column_at(column - 1, width, wraps))
        weight = (ONE - abs(down - f32(row))) * (ONE - abs(across - f32(column)))
        weight *= _farness(coarse[j, i, 3])
        sums = _gathered(sums, coarse[j, i, 0], coarse[j, i, 1], coarse[j, i, 2], coarse[j, i, 3], ZERO, weight)
    share = ONE / (sums[4] + TINY)
    return sums[0] * share, sums[1] * share, sums[2] * share, sums[3] * share


@inline
def complete_cell(x: int, y: int, fine: Floats, coarse: Floats, wraps: bool) -> None:
    own = fine[index(y), index(x), 4] / SUFFICIENT
    if own < 1:
        around = enlarged(coarse, x, y, (2, wraps))
        for channel in range(4):
            fine[y, x, channel] = around[channel] + own * (fine[y, x, channel] - around[channel])


@inline
def complete_pixel(x: int, y: int, colour: Array, coarse: Floats, coverage: Floats, grid: Any) -> None:
    own = coverage[index(y), index(x)]
    if own < 1:
        around = enlarged(coarse, x, y, grid)
        for channel in range(3):
            level = around[channel] + own * (f32(colour[y, x, channel]) - around[channel])
            colour[y, x, channel] = to_byte(level)


@kernel
def shrink_image(
    start: int, stop: int, coarse: Floats, colour: Bytes, coverage: Floats, inverse: Floats, cell: int
) -> None:
    for y in range(start, stop):
        for x in range(coarse.shape[1]):
            shrink_pixels(x, y, coarse, colour, coverage, inverse, cell)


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
def complete_image(start: int, stop: int, colour: Array, coarse: Floats, coverage: Floats, grid: Any) -> None:
    for y in range(start, stop):
        for first in range(0, colour.shape[1], RUN):
            if has_holes(coverage, first, y):
                for x in range(first, min(first + RUN, colour.shape[1])):
                    complete_pixel(x, y, colour, coarse, coverage, grid)
