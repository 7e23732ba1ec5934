"""Texture for the part of a plane that a photo did not see, by image quilting (Efros and Freeman 2001).

The plane is a grid of overlapping cells. One that the photo did not see names another place on the same plane that
fits its surroundings.
"""

import cv2
import numpy as np

from pantheon360.arrays import Array, Bytes, Floats, Ints, Mask
from pantheon360.kernels.jit import kernel
from pantheon360.render.fill import fill_image

STRIDE = 8  # pixels of the plan between cells; a cell is twice as wide
DRAWS = 96  # places that each cell tries, besides those that its neighbours took
COHERENCE = 0.6  # factor on the cost of going on as a neighbour does, which keeps patterns whole
STANDING_OUT = 1.3  # times the plane's median contrast
OFFSET, TINT, OPACITY, CHANNELS = 0, 2, 5, 6


def quilted(plan: Bytes, known: Mask, inside: Floats, blur: Floats, upright: bool) -> Floats:
    """Cells [h, w, CHANNELS]: how many cells away each is drawn from, what is added to its colour, and its opacity.

    `plan` [H, W, 3] shows the plane where `known` [H, W], with a `blur` [H, W] of 1 at best. The plane reaches as far
    as the cells are `inside` [h, w] it, from 0 to 1. The rows of an `upright` one are level.
    """
    cells, side = np.zeros((*inside.shape, CHANNELS), np.float32), 2 * STRIDE
    # Whether the window with its top-left corner here shows nothing but the plane.
    whole = cv2.erode(known.view(np.uint8), np.ones((side, side)), anchor=(0, 0))[: 1 - side, : 1 - side].view(bool)
    if whole.sum() < side**2:
        return cells
    penalties = _penalties(plan, whole, blur)
    corners = np.argwhere(penalties > 0)
    chances = penalties[penalties > 0].astype(float) ** -2
    gaps = cv2.distanceTransform((~known).view(np.uint8), cv2.DIST_L2, 3)[STRIDE:-1:STRIDE, STRIDE:-1:STRIDE]
    near_inside = cv2.dilate(inside, np.ones((3, 3))) > 0
    missing = np.argwhere(near_inside & ~whole[::STRIDE, ::STRIDE])
    missing = missing[np.argsort(gaps[tuple(missing.T)], kind="stable")]  # from the rim inwards
    draws = corners[np.random.default_rng(0).choice(len(corners), (len(missing), DRAWS), p=chances / chances.sum())]
    if upright:  # so that courses, rails and skirtings run on
        draws[:, ::2, 0] = missing[:, :1] * STRIDE
    offsets, copied = np.zeros((*inside.shape, 2), np.int64), np.zeros(plan.shape, np.float32)
    _quilt(plan.astype(np.float32), known.astype(np.float32), penalties, missing, draws, offsets, copied)
    cells[..., OFFSET:TINT] = offsets[..., ::-1] / STRIDE
    cells[..., TINT:OPACITY] = _tints(plan, known, copied, np.abs(offsets).sum(-1) > 0)
    cells[1:-1, 1:-1, OPACITY] = inside[1:-1, 1:-1]
    return cells


def _penalties(plan: Bytes, whole: Mask, blur: Floats) -> Floats:
    """The factor on the cost of copying each of the `whole` windows of `plan`, or 0 if it is not to be copied."""

    def by_window(values: Floats) -> Array:
        return cv2.blur(values, (2 * STRIDE, 2 * STRIDE), anchor=(0, 0))[: whole.shape[0], : whole.shape[1]]

    penalties = by_window(blur)  # since a blur fits anywhere
    # What stands out is seldom the plane's own texture, and would be noticed if it came twice.
    grey = cv2.GaussianBlur(plan.mean(-1, np.float32), (0, 0), 1)
    contrast = np.sqrt((by_window(grey**2) - by_window(grey) ** 2).clip(0))
    order = np.argsort(contrast[whole])
    shares = np.cumsum(penalties[whole][order] ** -2)
    typical = contrast[whole][order[np.searchsorted(shares, shares[-1] / 2)]]
    return penalties * (whole & (contrast <= STANDING_OUT * typical + 1))


def by_cell(values: Array) -> Floats:
    """The mean [h, w, ...] of each cell, from `values` [(h + 1) * STRIDE, (w + 1) * STRIDE, ...] over a plan."""
    margin, size = STRIDE // 2, (values.shape[1] // STRIDE - 1, len(values) // STRIDE - 1)
    inner = values[margin:-margin, margin:-margin].astype(np.float32, copy=False)
    return np.asarray(cv2.resize(inner, size, interpolation=cv2.INTER_AREA), np.float32)


def _tints(plan: Bytes, known: Mask, copied: Floats, moved: Mask) -> Floats:
    """What to add to each cell [h, w, 3], so that the copies meet the plane around them in its own light."""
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
    """Give each of the `missing` cells [M, 2] its `offsets` [h, w, 2] in pixels, and paint what it copies."""
    high, wide = offsets.shape[:2]
    for number in range(len(missing)):
        j, i = missing[number]
        top, left = j * STRIDE, i * STRIDE
        least, best_row, best_column, continues = 1e30, draws[number, 0, 0], draws[number, 0, 1], False
        for trial in range(9 + draws.shape[1] + 25):
            factor = 1.0
            if trial < 9:
                beside = offsets[min(max(j + trial // 3 - 1, 0), high - 1), min(max(i + trial % 3 - 1, 0), wide - 1)]
                row, column, factor = top + beside[0], left + beside[1], COHERENCE
            elif trial < 9 + draws.shape[1]:
                row, column = draws[number, trial - 9]
            elif continues:
                break
            else:  # a new place is moved by a pixel or two, to line its pattern up
                step = trial - 9 - draws.shape[1]
                row, column = best_row + step // 5 - 2, best_column + step % 5 - 2
            if 0 <= row < len(penalties) and 0 <= column < penalties.shape[1] and penalties[row, column] > 0:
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
