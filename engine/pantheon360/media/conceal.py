"""Painting over what a mask hides, so that no later stage and no file can show it."""

import cv2
import numpy as np

from pantheon360.arrays import Array, Mask
from pantheon360.inpaint import inpaint

FILL_WIDTH = 128  # pixels; the fill only has to keep filters from drawing a dark rim


def concealed(picture: Array, shown: Mask | None, in_place: bool = False) -> Array:
    """`picture` [H, W, ...] with a smooth fill where `shown`, of any size, is False.

    The fill depends only on the pixels that are shown.
    """
    if shown is None:
        return picture
    size = picture.shape[1::-1]
    if shown.shape != picture.shape[:2]:
        shown = cv2.resize(shown * np.uint8(255), size, interpolation=cv2.INTER_AREA) == 255
    rows = np.flatnonzero(~shown.all(1))
    if not len(rows):
        return picture
    step = max(1, picture.shape[1] // (4 * FILL_WIDTH))
    known = shown[::step, ::step].astype(np.float32)
    planes = picture[::step, ::step].reshape(*known.shape, -1) * known[..., None]
    sums = cv2.resize(np.dstack([planes, known]), (FILL_WIDTH, FILL_WIDTH // 2), interpolation=cv2.INTER_AREA)
    fill = inpaint(sums[..., :-1] / np.maximum(sums[..., -1:], 1e-6), sums[..., -1] > 1e-3)
    fill = fill.round().clip(0, 255) if picture.dtype == np.uint8 else fill
    result, band = picture if in_place else picture.copy(), slice(rows[0], rows[-1] + 1)
    # For a tripod the band is a small part, so only that is widened.
    tall = cv2.resize(fill.astype(picture.dtype), (FILL_WIDTH, size[1]), interpolation=cv2.INTER_LINEAR)[band]
    enlarged = cv2.resize(tall, (size[0], len(tall)), interpolation=cv2.INTER_LINEAR)
    cv2.copyTo(enlarged, (~shown[band]).view(np.uint8), result[band])
    return result
