"""The renderer's kernels, shared out among a CUDA GPU's threads. Each has its namesake's arguments."""

from typing import Any

import numpy as np
from numba import cuda

from pantheon360.kernels.backend import DeviceArray
from pantheon360.kernels.cuda import each_item, each_pixel, twin
from pantheon360.kernels.jit import project, read_motion
from pantheon360.render import eyes, footprints, splat
from pantheon360.render.backdrop import lay_cell
from pantheon360.render.blend import blend_span
from pantheon360.render.drawing import finish, paint, stack_pixel
from pantheon360.render.eyes import EYE_SCRATCH
from pantheon360.render.fetch import INTEGER_SCRATCH, SCRATCH, SPAN
from pantheon360.render.fill import complete_cell, complete_pixel, shrink_cells, shrink_pixels
from pantheon360.render.footprints import SMALL, word
from pantheon360.render.outlines import soften_pixel
from pantheon360.render.plane_fill import lay_on_planes
from pantheon360.render.raster import (
    SPARE,
    box_around,
    corner_shares,
    corners_of,
    facet_of,
    flat_box,
    inverse_on,
    overlap_in,
    section_of,
)

TILE_WIDTH, TILE_HEIGHT = 8, 4  # one warp


@twin(each_pixel)
def clear_rows(rows: int, layer: DeviceArray) -> None:
    x, y = cuda.grid(2)
    if x < layer.shape[1]:
        layer[y, x] = 0


@twin(each_item)
def find_boxes(count: int, patches: DeviceArray, to_target: DeviceArray, width: int, boxes: DeviceArray) -> None:
    patch, motion = cuda.grid(1), read_motion(to_target)
    if patch < count:
        a, b = corner_shares(patches, motion, 0, patch), corner_shares(patches, motion, 1, patch)
        c, d = corner_shares(patches, motion, 2, patch), corner_shares(patches, motion, 3, patch)
        box = box_around((a[0], b[0], c[0], d[0]), (a[1], b[1], c[1], d[1]), width)
        boxes[0, patch], boxes[1, patch], boxes[2, patch], boxes[3, patch] = box


@twin(each_item)
def find_flat_boxes(count: int, patches: DeviceArray, to_target: DeviceArray, window: Any, boxes: DeviceArray) -> None:
    patch = cuda.grid(1)
    if patch < count:
        box = flat_box(corners_of(patches, read_motion(to_target), patch), window)
        boxes[0, patch], boxes[1, patch], boxes[2, patch], boxes[3, patch] = box


def _each_patch(rows: int, patches: DeviceArray, *_: Any) -> tuple[int, int]:
    """A tile of threads for each patch, which walks over its box. One thread alone would be long over a wall."""
    return 1, TILE_WIDTH * TILE_HEIGHT * max(patches.shape[2], 1)


@twin(_each_patch)
def draw_rows(
    rows: int,
    patches: DeviceArray,
    to_target: DeviceArray,
    angles: DeviceArray,
    lens: Any,
    boxes: DeviceArray,
    layer: DeviceArray,
) -> None:
    thread, width = cuda.grid(1), layer.shape[1] - SPARE
    patch, down, right = thread // (TILE_WIDTH * TILE_HEIGHT), thread // TILE_WIDTH % TILE_HEIGHT, thread % TILE_WIDTH
    if patch < patches.shape[2] and boxes[0, patch] + down < boxes[1, patch]:
        facet = facet_of(corners_of(patches, read_motion(to_target), patch), lens)
        if facet[6] <= 0:
            return
        # Positive floats order as their bits do, and only for integers is the maximum one instruction.
        bits = layer.view(np.int32)
        overlap = overlap_in((boxes[0, patch], boxes[1, patch]), angles, lens[1])
        for column in range(boxes[2, patch] + right, boxes[3, patch], TILE_WIDTH):
            section = section_of(facet, angles, column, overlap)
            for row in range(boxes[0, patch] + down, min(boxes[1, patch], rows), TILE_HEIGHT):
                inverse = inverse_on(facet, section, angles, row)
                if inverse > 0:
                    at = row, column - width if column >= width else column
                    cuda.atomic.max(bits, at, np.float32(inverse).view(np.int32))


@twin(lambda rows, layers, *_: (rows, layers.shape[2] - SPARE))
def blend_rows(
    rows: int,
    layers: DeviceArray,
    photos: Any,
    to_sources: DeviceArray,
    settings: DeviceArray,
    curves: DeviceArray,
    angles: DeviceArray,
    wraps: bool,
    drawing: Any,
) -> None:
    # A block is a span, so BLOCK may not exceed SPAN.
    scratch = cuda.shared.array((4, SCRATCH), np.float32)
    sums = cuda.shared.array(SCRATCH, np.float32)
    taps = cuda.shared.array(INTEGER_SCRATCH, np.int32)
    work, place = (
        ((scratch[0], scratch[1], scratch[2], scratch[3]), sums, taps),
        (cuda.blockIdx.x * SPAN, cuda.blockIdx.y),
    )
    blend_span(cuda.threadIdx.x, place, work, layers, photos, to_sources, settings, curves, angles, wraps, drawing)


def _each_point(parts: int, points: Any, _: Any, __: Any, buffers: DeviceArray) -> tuple[int, int]:
    """A few threads for each point, which take a large one's columns in turn. Windows ends a kernel after 2 s."""
    return 1 + buffers.shape[0] // 128, len(points[1])


@twin(_each_point)
def drop_points(parts: int, points: Any, to_target: DeviceArray, angles: DeviceArray, buffers: DeviceArray) -> None:
    (point, turn), (spheres, colours), width = cuda.grid(2), points, buffers.shape[1] - SPARE
    if point < len(colours):
        centre, radius = splat.sphere_at(spheres, read_motion(to_target), point)
        at, (front, pixels) = project(centre), splat.small_size(centre, radius, width)
        if front:
            pixel, lower, upper = splat.dropped(at, front, pixels, colours[point], width)
            if turn == 0:
                cuda.atomic.max(buffers, (pixel // (width + SPARE), pixel % (width + SPARE)), word(lower, upper))
            return
        (top, bottom, left, right), bulge = splat.sphere_box(centre, radius, at, width), splat.bulge_of(centre, radius)
        for column in range(left + turn, right, cuda.gridDim.y):
            section = splat.section_of(centre, radius, angles, column)
            for row in range(top, bottom):
                met = splat.large_word(section, bulge, colours[point], angles, row)
                cuda.atomic.max(buffers, (row, column - width if column >= width else column), met)


@twin(lambda rows, buffers, *_: (rows, buffers.shape[1] - SPARE))
def spread_winners(rows: int, buffers: DeviceArray, angles: DeviceArray, drawing: Any) -> None:
    (x, y), width = cuda.grid(2), buffers.shape[1] - SPARE
    if x < width:
        best, colour, reach = 0, 0, footprints.reach_of(SMALL, angles[3, y], width)
        for down in range(-min(y, 1), min(rows - y, 2)):
            for across in range(-reach, reach + 1):
                winner = buffers[y + down, (x + across + width) % width]
                footprint = footprints.footprint_of(winner & 0xFFFFFFFF, winner >> 32, width)
                offer = footprints.bid(footprint, across, down, angles[3, y], not (across or down))
                if offer > best:
                    best, colour = offer, winner
        footprints.show_distance(x, y, best, drawing)
        paint(drawing[0], x, y, colour)


@twin(lambda rows, both, *_: (rows, both[0].shape[1]))
def stack_rows(rows: int, both: Any, above: Any, below: Any) -> None:
    x, y = cuda.grid(2)
    if x < both[0].shape[1]:
        stack_pixel(x, y, both, above, below)


@twin(each_pixel)
def finish_rows(rows: int, mask: DeviceArray, maps: Any, bare: bool, angles: DeviceArray) -> None:
    x, y = cuda.grid(2)
    finish(x, y, mask, maps, bare, angles)


@twin(each_pixel)
def shrink_image(
    rows: int, coarse: DeviceArray, colour: DeviceArray, coverage: DeviceArray, inverse: DeviceArray, cell: int
) -> None:
    x, y = cuda.grid(2)
    if x < coarse.shape[1]:
        shrink_pixels(x, y, coarse, colour, coverage, inverse, cell)


@twin(each_pixel)
def shrink(rows: int, coarse: DeviceArray, fine: DeviceArray, wraps: bool) -> None:
    x, y = cuda.grid(2)
    if x < coarse.shape[1]:
        shrink_cells(x, y, coarse, fine, wraps)


@twin(each_pixel)
def complete(rows: int, fine: DeviceArray, coarse: DeviceArray, wraps: bool) -> None:
    x, y = cuda.grid(2)
    if x < fine.shape[1]:
        complete_cell(x, y, fine, coarse, wraps)


@twin(each_pixel)
def lay_backdrops(rows: int, cells: DeviceArray, backdrops: Any, angles: DeviceArray) -> None:
    x, y = cuda.grid(2)
    if x < cells.shape[1]:
        lay_cell(x, y, cells, backdrops, angles)


@twin(each_pixel)
def lay_planes(
    rows: int, colour: DeviceArray, coverage: DeviceArray, smooth: DeviceArray, planes: Any, view: Any
) -> None:
    x, y = cuda.grid(2)
    if x < colour.shape[1]:
        lay_on_planes(x, y, colour, coverage, smooth, planes, view)


@twin(each_pixel)
def complete_image(rows: int, colour: DeviceArray, coarse: DeviceArray, coverage: DeviceArray, grid: Any) -> None:
    x, y = cuda.grid(2)
    if x < colour.shape[1]:
        complete_pixel(x, y, colour, coarse, coverage, grid)


@twin(each_pixel)
def soften_rows(rows: int, soft: DeviceArray, colour: DeviceArray, inverse: DeviceArray, settings: Any) -> None:
    x, y = cuda.grid(2)
    if x < soft.shape[1]:
        for channel in range(3):
            soft[y, x, channel] = colour[y, x, channel]
        soften_pixel(x, y, soft, colour, inverse, settings)


@twin(lambda bands, *_: (bands, SPAN))
def draw_eyes(
    bands: int, pair: Any, frame: Any, guess: DeviceArray, radii: DeviceArray, work: Any, side_by_side: bool
) -> None:
    # A block is a band, and takes each of its rows through the steps together.
    lane, band, height = cuda.threadIdx.x, cuda.blockIdx.y, len(radii)
    shifts, texels, sources = work[0][band], work[1][band], work[2][band]
    fractions = cuda.shared.array(SPAN, np.float32)
    taps = cuda.shared.array(EYE_SCRATCH, np.int32)
    for y in range(band * height // bands, (band + 1) * height // bands):
        for first in range(0, len(shifts), SPAN):
            eyes.read_span(lane, first, y, frame, guess, radii[y], shifts, texels)
        cuda.syncthreads()
        if lane < 2:
            eyes.find_sources(lane, shifts, sources[lane])
        elif lane == 2:
            eyes.wrap_texels(texels)
        cuda.syncthreads()
        eyes.draw_row(lane, y, pair, frame[2][y], texels, sources, (fractions, taps), side_by_side)
        cuda.syncthreads()
