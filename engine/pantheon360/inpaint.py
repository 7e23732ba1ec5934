"""Carrying a panorama's known values smoothly across the rest of it."""

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Floats, Mask


def inpaint(values: Floats, known: Mask | Floats) -> Floats:
    """`values` [H, W] or [H, W, C] where `known` [H, W] is 1, and a smooth continuation of them where it is 0.

    With none known, the result is 0.
    """
    planes, share = values.reshape(*known.shape, -1).astype(np.float32), known.astype(np.float32)[..., None]
    around = _continued(np.dstack([planes * share, share]))
    return (around + share * (planes - around)).reshape(values.shape)


def _continued(sums: Floats) -> Floats:
    """Values [h, w, C] everywhere, from `sums` [h, w, C + 1]: values times the share known, and that share."""
    means = sums[..., :-1] / np.maximum(sums[..., -1:], 1e-30)
    width = sums.shape[1]
    if width <= 2:
        return np.broadcast_to(sums[..., :-1].sum((0, 1)) / max(sums[..., -1].sum(), 1e-30), means.shape)
    coarse = _continued(sphere.blur(sphere.resize(sums, max(2, width // 4 * 2)), 0.7))
    rows, columns = (np.indices(sums.shape[:2], np.float32) + 0.5) * (coarse.shape[1] / width) - 0.5
    around = sphere.fetch(np.ascontiguousarray(coarse), columns, rows, cv2.INTER_LINEAR).reshape(means.shape)
    return around + np.minimum(3 * sums[..., -1:], 1) * (means - around)
