"""Giving holes a distance. What a move uncovers is background, so a hole continues the surface on its far side."""

import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Floats, Mask

SLOPE_PIXELS = 3  # over which a surface's slope is read at the rim
STEEPEST = 0.05  # share of inverse distance for each pixel; more is a depth edge and not a slope
SAME_SURFACE = 0.15  # the share by which one rim, continued across, may miss the other
MOST_RECESS = 0.7  # of the far rim's inverse distance
NOWHERE = 0.3  # 1/m, in a frame that shows nothing at all


def fill_behind(inverse: Floats, known: Mask) -> Floats:
    """`inverse` [H, W] in 1/m, filled where it is not `known` [H, W], mostly along the shorter way across each hole."""
    width = inverse.shape[1]
    across, spans = (each[:, width : 2 * width] for each in _along_rows(np.tile(inverse, 3), np.tile(known, 3)))
    down, heights = (each.T for each in _along_rows(inverse.T, known.T))
    weights = spans**-4.0, heights**-4.0
    total = np.where(known, 0, weights[0] + weights[1])
    filled = np.divide(
        across * weights[0] + down * weights[1], total, out=np.full_like(total, NOWHERE), where=total > 0
    )
    # Each row was filled on its own, and the steps between them would open as cracks.
    holes = (~known).astype(np.float32)
    smooth = sphere.blur(filled.astype(np.float32) * holes, 1.5) / np.maximum(sphere.blur(holes, 1.5), 1e-6)
    return np.where(known, inverse, smooth)


def _along_rows(inverse: Floats, known: Mask) -> tuple[Floats, Floats]:
    """Each row's gaps filled from their two ends, and each gap's length in pixels; infinite in an empty row."""
    left, from_left, to_left = _continued(inverse, known)
    right, from_right, to_right = (each[:, ::-1] for each in _continued(inverse[:, ::-1], known[:, ::-1]))
    left_is_far = (left < right) & np.isfinite(to_left) | np.isinf(to_right)
    far, near = np.where(left_is_far, left, right), np.where(left_is_far, right, left)
    continued = np.where(left_is_far, from_left, from_right)
    both = np.isfinite(to_left + to_right)
    to_far = np.where(both, np.where(left_is_far, to_left, to_right), 0)
    length = np.where(both, to_left + to_right, 2 * np.minimum(to_left, to_right)).clip(1)
    # A hole in one surface, such as under a tripod, has no occluder.
    joined = both & (near - far < SAME_SURFACE * near)
    continued = continued.clip(MOST_RECESS * far, np.where(both, near, far / MOST_RECESS))
    return np.where(joined, far + (near - far) * to_far / length, continued), length


def _continued(inverse: Floats, known: Mask) -> tuple[Floats, Floats, Floats]:
    """For each pixel, the last known value to its left, that value carried on at its slope, and the pixels between."""
    columns = np.arange(inverse.shape[1])
    last = np.maximum.accumulate(np.where(known, columns, -1), 1)
    rim, inner = (np.take_along_axis(inverse, (last - back).clip(0), 1) for back in (0, SLOPE_PIXELS))
    slope = (rim - inner) / SLOPE_PIXELS
    slope *= np.abs(slope) < STEEPEST * rim
    return rim, rim + slope * (columns - last), np.where(last >= 0, columns - last, np.inf)
