"""Joining a network's distances with stereo's.

Stereo is exact where there is texture, but it blurs outlines and guesses at blank surfaces. A network is the reverse.
"""

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats, Mask
from pantheon360.inpaint import inpaint
from pantheon360.reconstruct.crops.cutting import STEP
from pantheon360.reconstruct.scene import Panorama

MEASURED = 0.75  # the confidence from which stereo's distance was confirmed by another photo
ESTIMATED = 0.7  # the confidence given to the network's
GUESSED = 0.2  # where the network had none, so that a photo in which it had one is preferred
LEAST_MEASURED = 0.01  # share of the pixels
TEXTURE_WIDTH = 1024
LEAST_CONTRAST = 3  # grey levels among neighbouring pixels
OUTLINE = 1 / 320  # of the width: how far from a depth edge stereo's window still touches it
FIELD_WIDTH = 256  # of the smooth correction to the network's scale
FIELD_SMOOTHNESS = 3.0  # its pixels
AGREEMENT = 0.1  # the log ratio by which a measurement may stray from its surroundings' and still count


def merge(stereo: Panorama, estimate: Floats, guessed: Mask | None = None) -> tuple[Floats, Floats] | None:
    """Inverse distances in 1/m and confidence [H, W]; None if stereo measured too little to give `estimate` a scale.

    `estimate` [H, W] is the network's inverse distances, of any scale. Where `guessed` [H, W], it had none.
    """
    if stereo.inverse is None or stereo.confidence is None:
        return None
    width = estimate.shape[1]
    guessed = np.zeros(estimate.shape, bool) if guessed is None else guessed
    confidence = sphere.resize(stereo.confidence, width, cv2.INTER_NEAREST_EXACT)
    measured = _enlarged(stereo.inverse, width)
    reach = max(1, round(OUTLINE * width))
    near = sphere.dilate(estimate, reach)
    outline = near - sphere.erode(estimate, reach) > STEP * near
    sure = (confidence >= MEASURED) & (guessed | _textured(stereo.photo, width) & ~outline)
    comparable = sure & ~guessed & (measured > 0) & (estimate > 0)
    if comparable.mean() < LEAST_MEASURED:
        return None
    inverse = np.where(sure, measured, _bent_onto(estimate, measured, comparable))
    return inverse, np.where(guessed, np.float32(GUESSED), np.where(sure, confidence, np.float32(ESTIMATED)))


def _enlarged(inverse: Floats, width: int) -> Floats:
    """Slanted surfaces stay smooth, and depth edges sharp."""
    sharp, smooth = (sphere.resize(inverse, width, way) for way in (cv2.INTER_NEAREST_EXACT, cv2.INTER_LINEAR))
    return np.where(np.abs(smooth - sharp) < 0.02 * sharp, smooth, sharp)


def _textured(photo: Bytes, width: int) -> Mask:
    grey = cv2.cvtColor(sphere.resize(photo, min(TEXTURE_WIDTH, photo.shape[1])), cv2.COLOR_RGB2GRAY).astype(np.float32)
    # Eroded, since one edge on a blank wall is not texture.
    busy = sphere.erode(sphere.dilate(grey, 1) - sphere.erode(grey, 1), 2) > LEAST_CONTRAST
    return sphere.resize(sphere.blur(busy.astype(np.float32), 2), width, cv2.INTER_LINEAR) > 0.3


def _bent_onto(inverse: Floats, measured: Floats, sure: Mask) -> Floats:
    """`inverse` [H, W] scaled smoothly onto `measured` [H, W], which counts where `sure`. There both exceed 0."""
    ratios = np.log(np.divide(measured, inverse, out=np.ones_like(inverse), where=sure))
    field = np.full_like(ratios, np.median(ratios[sure]))
    # Where one of the two missed a thing altogether, their ratio says nothing of scale.
    for tolerance in (3 * AGREEMENT, AGREEMENT):
        weights = (sure / (1 + ((ratios - field) / tolerance) ** 4)).astype(np.float32)
        sums, total = (
            sphere.blur(sphere.resize(each, FIELD_WIDTH), FIELD_SMOOTHNESS) for each in (ratios * weights, weights)
        )
        coarse = inpaint(sums / np.maximum(total, 1e-20), np.minimum(total / total.max() * 20, 1))
        field = sphere.sample(coarse, sphere.ray_grid(inverse.shape[1]), cv2.INTER_LINEAR)
    return inverse * np.exp(field)
