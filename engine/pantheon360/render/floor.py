"""Floor for the holes that lie on it, such as under a tripod or behind a sofa.

The floor around a photo is a grid of overlapping cells. A cell that the photo did not see names another place on the
same floor that fits its surroundings, as in image quilting, and is drawn from the photo there. So a fill is fixed in
the world, is as sharp as the photo, and stores none of its pixels.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Array, Bytes, Floats, Ints, Mask
from pantheon360.kernels.backend import Backend, DeviceArray
from pantheon360.kernels.jit import kernel
from pantheon360.pixels import Pixels
from pantheon360.render.fill import fill_image

REACH = 2.8  # camera heights from the nadir to the grid's sides
STRIDE = 8  # pixels of the plan between cells; a cell is twice as wide
MOST_CELLS, LEAST_CELLS = 56, 8  # along a side
SURVEY_WIDTH = 256  # pixels around the sphere, for the floor's height and the walls
FLATNESS = 0.06  # share of the camera's height by which the floor may be off its plane
PILLAR = 1 / 12  # share of a turn; the floor goes on behind what is narrower
DRAWS = 96  # places that each cell tries, besides those that its neighbours took
COHERENCE = 0.6  # factor on the cost of going on as a neighbour does, which keeps patterns whole
STANDING_OUT = 1.3  # times the floor's median contrast
OFFSET, TINT, OPACITY, CHANNELS = 0, 2, 5, 6


@dataclass(frozen=True)
class Floor:
    # [G, G, CHANNELS] float32: how many cells away each is drawn from, what is added to its colour, and its opacity.
    cells: DeviceArray
    to_grid: Floats  # [4, 4] from the photo's axes to the column, the row and the depth in camera heights


def make_floor(pixels: Pixels, up: Floats, backend: Backend) -> Floor:
    """`up` [3] is the world's, in the photo's axes. Without a floor in sight, every cell is transparent."""
    assert pixels.distance is not None
    axis = sphere.normalized(np.cross(up, np.eye(3)[np.abs(up).argmin()]))
    level = np.array([axis, np.cross(up, axis), -up], np.float32)  # to two level axes and straight down
    distance = sphere.resize(pixels.distance, SURVEY_WIDTH, cv2.INTER_NEAREST_EXACT)
    usable = sphere.resize_mask(pixels.mask, SURVEY_WIDTH)
    rays = sphere.rotate(sphere.ray_grid(SURVEY_WIDTH), level)
    areas = sphere.solid_angles(SURVEY_WIDTH) * (usable & (distance > 0) & (rays[..., 2] > 0.3))
    if not areas.any():
        return Floor(backend.put(np.zeros((2, 2, CHANNELS), np.float32)), np.eye(4))
    height = _floor_height((rays[..., 2] * distance)[areas > 0], areas[areas > 0])

    count = int(np.clip(pixels.photo.shape[1] // STRIDE, LEAST_CELLS, MOST_CELLS))
    size, spacing = (count + 1) * STRIDE, 2 * REACH / (count + 1)  # pixels of the plan; camera heights between cells
    plan, known = _plan(pixels, level, height, size)
    places = (np.indices((count, count))[::-1] - (count - 1) / 2) * spacing * height
    inside = _within_walls(rays[usable], distance[usable], places, spacing * height)
    cells = _synthesised(plan, known, inside)

    to_grid = np.eye(4)
    to_grid[:3, :3] = level / height / [[spacing], [spacing], [1]]
    to_grid[:2, 3] = (count - 1) / 2
    return Floor(backend.put(cells), to_grid)


def _floor_height(drops: Floats, areas: Floats) -> float:
    """The lowest level that much of the view lies on, from how far points [N] lie below the camera, in metres."""
    logs = np.log(drops.astype(float))
    bins = ((logs - logs.min()) / (FLATNESS / 2)).astype(int)
    votes = np.convolve(np.bincount(bins, areas), [1, 2, 1])
    peaks = np.flatnonzero((votes >= 0.4 * votes.max()) & (votes >= np.roll(votes, 1)))
    return float(np.median(drops[np.abs(bins + 1 - peaks[-1]) <= 1]))


def _plan(pixels: Pixels, level: Floats, height: float, size: int) -> tuple[Bytes, Mask]:
    """The floor's plane from above [size, size, 3], and where the photo shows floor on it."""
    assert pixels.distance is not None
    steps = ((np.arange(size, dtype=np.float32) + 0.5) / size * 2 - 1) * REACH
    points = np.stack(np.broadcast_arrays(steps, steps[:, None], np.float32(1)), -1)
    width = min(2 * size, pixels.photo.shape[1])  # about the plan's detail a camera height from the nadir
    columns, rows = sphere.rays_to_pixels(sphere.rotate(points, level.T), width)
    photo = sphere.resize(sphere.halved_towards(pixels.photo, width), width)
    distance = sphere.resize(pixels.distance, width, cv2.INTER_NEAREST_EXACT) * sphere.resize_mask(pixels.mask, width)
    shares = sphere.fetch(distance, columns, rows, cv2.INTER_NEAREST) / (height * np.linalg.norm(points, axis=-1))
    known = cv2.erode((np.abs(shares - 1) < FLATNESS).view(np.uint8), np.ones((5, 5), np.uint8))
    return sphere.fetch(photo, columns, rows), known.view(bool)


def _within_walls(rays: Floats, distances: Floats, places: Floats, spacing: float) -> Floats:
    """How far, 0 to 1, each of `places` [2, G, G] is short of the farthest thing that the photo saw that way."""
    sectors = SURVEY_WIDTH // 2

    def sector(x: Floats, y: Floats) -> Ints:
        return (np.arctan2(y, x) / (2 * np.pi) * sectors + sectors).astype(int) % sectors

    farthest = np.zeros(sectors, np.float32)
    np.maximum.at(farthest, sector(rays[:, 0], rays[:, 1]), np.hypot(rays[:, 0], rays[:, 1]) * distances)
    closed = cv2.morphologyEx(np.tile(farthest, 3)[None], cv2.MORPH_CLOSE, np.ones((1, int(PILLAR * sectors) | 1)))
    return ((closed[0, sectors + sector(*places)] - np.hypot(*places)) / spacing + 0.5).clip(0, 1)


def _synthesised(plan: Bytes, known: Mask, inside: Floats) -> Floats:
    """`Floor.cells` for `plan` [S, S, 3], which shows floor where `known` [S, S] and holds it where `inside` [G, G]."""
    count, side = len(inside), 2 * STRIDE
    cells = np.zeros((count, count, CHANNELS), np.float32)
    # Whether the window with its top-left corner here shows nothing but floor.
    whole = cv2.erode(known.view(np.uint8), np.ones((side, side)), anchor=(0, 0))[: 1 - side, : 1 - side].view(bool)
    if whole.sum() < side**2:
        return cells
    penalties = _penalties(plan, whole)
    corners = np.argwhere(penalties > 0)
    chances = penalties[penalties > 0].astype(float) ** -2
    gaps = cv2.distanceTransform((~known).view(np.uint8), cv2.DIST_L2, 3)[STRIDE:-1:STRIDE, STRIDE:-1:STRIDE]
    near_inside = cv2.dilate(inside, np.ones((3, 3))) > 0
    missing = np.argwhere(near_inside & ~whole[::STRIDE, ::STRIDE])
    missing = missing[np.argsort(gaps[tuple(missing.T)], kind="stable")]  # from the rim inwards
    draws = corners[np.random.default_rng(0).choice(len(corners), (len(missing), DRAWS), p=chances / chances.sum())]
    offsets, copied = np.zeros((count, count, 2), np.int64), np.zeros(plan.shape, np.float32)
    _quilt(plan.astype(np.float32), known.astype(np.float32), penalties, missing, draws, offsets, copied)
    cells[..., OFFSET:TINT] = offsets[..., ::-1] / STRIDE
    cells[..., TINT:OPACITY] = _tints(plan, known, copied, np.abs(offsets).sum(-1) > 0)
    cells[1:-1, 1:-1, OPACITY] = inside[1:-1, 1:-1]
    return cells


def _penalties(plan: Bytes, whole: Mask) -> Floats:
    """The factor on the cost of copying each window [n, n] of `plan`, or 0 if it is not to be copied."""
    size = len(whole)

    def by_window(values: Floats) -> Array:
        return cv2.blur(values, (2 * STRIDE, 2 * STRIDE), anchor=(0, 0))[:size, :size]

    # Far from the nadir the photo is blurred, and a blur fits anywhere.
    steps = ((np.arange(size, dtype=np.float32) + STRIDE) / len(plan) * 2 - 1) * REACH
    penalties = 1 + steps**2 + steps[:, None] ** 2
    # What stands out is seldom floor, and would be noticed if it came twice.
    grey = cv2.GaussianBlur(plan.mean(-1, np.float32), (0, 0), 1)
    contrast = np.sqrt((by_window(grey**2) - by_window(grey) ** 2).clip(0))
    order = np.argsort(contrast[whole])
    shares = np.cumsum(penalties[whole][order] ** -2)
    typical = contrast[whole][order[np.searchsorted(shares, shares[-1] / 2)]]
    return penalties * (whole & (contrast <= STANDING_OUT * typical + 1))


def _tints(plan: Bytes, known: Mask, copied: Floats, moved: Mask) -> Floats:
    """What to add to each cell [G, G, 3], so that the copies meet the floor around them in its own light."""
    count = len(moved)

    def by_cell(values: Floats) -> Array:
        margin = STRIDE // 2
        return cv2.resize(values[margin:-margin, margin:-margin], (count, count), interpolation=cv2.INTER_AREA)

    compared = (known & copied.any(-1)).astype(np.float32)
    weights = by_cell(compared)
    means = by_cell((plan - copied) * compared[..., None]) / (weights[..., None] + 1e-6)
    tints = (means + 128.5).clip(0, 255).astype(np.uint8)
    fill_image(tints, np.minimum(4 * weights, 1), np.zeros_like(weights), wraps=False)
    return (tints - np.float32(128)) * moved[..., None] * weights.any()


@kernel
def _mismatch(canvas: Floats, weights: Floats, top: int, left: int, row: int, column: int, limit: float) -> float:
    """The weighted squared difference between two windows of `canvas`. It stops once it is past `limit`."""
    total = 0.0
    for y in range(2 * STRIDE):
        for x in range(y % 2, 2 * STRIDE, 2):
            weight = weights[top + y, left + x]
            if weight > 0:
                for channel in range(3):
                    total += weight * (canvas[top + y, left + x, channel] - canvas[row + y, column + x, channel]) ** 2
        if total > limit:
            break
    return total


@kernel
def _quilt(
    canvas: Floats, weights: Floats, penalties: Floats, missing: Ints, draws: Ints, offsets: Ints, copied: Array
) -> None:
    """Give each of the `missing` cells [M, 2] its `offsets` [G, G, 2] in pixels, and paint what it copies."""
    count = len(offsets)
    for number in range(len(missing)):
        j, i = missing[number]
        top, left = j * STRIDE, i * STRIDE
        least, best_row, best_column, continues = 1e30, draws[number, 0, 0], draws[number, 0, 1], False
        for trial in range(9 + draws.shape[1] + 25):
            factor = 1.0
            if trial < 9:
                beside = offsets[min(max(j + trial // 3 - 1, 0), count - 1), min(max(i + trial % 3 - 1, 0), count - 1)]
                row, column, factor = top + beside[0], left + beside[1], COHERENCE
            elif trial < 9 + draws.shape[1]:
                row, column = draws[number, trial - 9]
            elif continues:
                break
            else:  # a new place is moved by a pixel or two, to line its pattern up
                step = trial - 9 - draws.shape[1]
                row, column = best_row + step // 5 - 2, best_column + step % 5 - 2
            if 0 <= row < len(penalties) and 0 <= column < len(penalties) and penalties[row, column] > 0:
                factor *= penalties[row, column]
                cost = factor * _mismatch(canvas, weights, top, left, row, column, least / factor)
                if cost < least:
                    least, best_row, best_column, continues = cost, row, column, trial < 9
        offsets[j, i, 0], offsets[j, i, 1] = best_row - top, best_column - left
        for y in range(2 * STRIDE):
            for x in range(2 * STRIDE):
                central = STRIDE <= 2 * y < 3 * STRIDE and STRIDE <= 2 * x < 3 * STRIDE
                weight = weights[top + y, left + x]
                for channel in range(3):
                    level = canvas[best_row + y, best_column + x, channel]
                    if central:
                        copied[top + y, left + x, channel] = level
                    if weight == 0 or (central and weight < 1):
                        canvas[top + y, left + x, channel] = level
                # What was copied guides later cells less than what was seen.
                weights[top + y, left + x] = max(weight, 0.3)
