"""Carrying a panorama's known values smoothly across the rest of it."""

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Floats, Mask


def inpaint(values: Floats, known: Mask | Floats, preference: Floats | None = None) -> Floats:
    """`values` [H, W] or [H, W, C] where `known` [H, W] is 1, and a smooth continuation of them where it is 0.

    Known pixels count in proportion to `preference` [H, W]. With none known, the result is 0.
    """
    planes = values.reshape(*known.shape, -1).astype(np.float32)
    share = known.astype(np.float32)
    weight = share if preference is None else share * preference.astype(np.float32)
    around = _continued(np.dstack([planes * weight[..., None], weight, share]))
    return (around + share[..., None] * (planes - around)).reshape(values.shape)


def _continued(sums: Floats) -> Floats:
    """Values [h, w, C] everywhere, from `sums` [h, w, C + 2]: weighted values, their weight, and the share known."""
    means = sums[..., :-2] / np.maximum(sums[..., -2:-1], 1e-30)
    width = sums.shape[1]
    if width <= 2:
        return np.broadcast_to(sums[..., :-2].sum((0, 1)) / max(sums[..., -2].sum(), 1e-30), means.shape)
    coarse = _continued(sphere.blur(sphere.resize(sums, max(2, width // 4 * 2)), 0.7))
    rows, columns = (np.indices(sums.shape[:2], np.float32) + 0.5) * (coarse.shape[1] / width) - 0.5
    around = sphere.fetch(np.ascontiguousarray(coarse), columns, rows, cv2.INTER_LINEAR).reshape(means.shape)
    return around + np.minimum(3 * sums[..., -1:], 1) * (means - around)
