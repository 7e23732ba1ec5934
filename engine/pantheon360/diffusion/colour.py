"""Comparing a generated frame with the cache's colours, and bringing it back to them, since a model drifts."""

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats
from pantheon360.diffusion.guides import Guide
from pantheon360.inpaint import inpaint

WIDTH = 128  # at which tones are compared, so that a softer picture does not pass for a flatter one
LEAST_KNOWN = 0.05  # share of the pixels
MOST_GAIN = 1.5
REACH = 1 / 64  # of the width: finer differences than this are texture, and are not carried into holes
SPREAD = 1.5  # of the model's pixels, over which a difference is averaged
AGREES, DISAGREES = 8.0, 24.0  # 8-bit levels


def disagreement(picture: Bytes, reference: Bytes, enlargement: float = 1) -> Floats:
    """[H, W] 8-bit levels between two pictures [H, W, 3] that have `enlargement` pixels to each of the model's."""
    return sphere.blur(cv2.absdiff(picture, reference).max(-1).astype(np.float32), SPREAD * enlargement)


def agreement(picture: Bytes, reference: Bytes, enlargement: float = 1) -> Floats:
    """[H, W]: 1 where the two show the same, and 0 where they plainly differ."""
    return ((DISAGREES - disagreement(picture, reference, enlargement)) / (DISAGREES - AGREES)).clip(0, 1)


def with_detail(painted: Bytes, coarse: Bytes, fine: Bytes, enlargement: float) -> Bytes:
    """`painted` plus what `fine` has over `coarse`, wherever the model agrees with `coarse`. All are [H, W, 3].

    `fine` is drawn from the photos, and `coarse` is the same after it has gone the way of the model's pictures.
    """
    detail = (fine.astype(np.float32) - coarse) * agreement(painted, coarse, enlargement)[..., None]
    return (painted + detail).round().clip(0, 255).astype(np.uint8)


def match_tones(picture: Bytes, guide: Guide) -> Bytes:
    """`picture` [H, W, 3] with each channel's mean and contrast those of `guide`, where that is known."""
    width = min(WIDTH, picture.shape[1])
    known = sphere.resize_mask(guide.known, width)
    if known.mean() < LEAST_KNOWN:
        return picture
    own, wanted = (sphere.resize(each, width)[known] for each in (picture, guide.colour))
    gain = ((wanted.std(0) + 1) / (own.std(0) + 1)).clip(1 / MOST_GAIN, MOST_GAIN)
    return ((picture - own.mean(0)) * gain + wanted.mean(0)).round().clip(0, 255).astype(np.uint8)


def match_surroundings(picture: Bytes, guide: Guide) -> Bytes:
    """`picture` [H, W, 3] shifted smoothly, so that what it shows in the holes of `guide` meets their rims."""
    known, sigma = guide.known.astype(np.float32), REACH * picture.shape[1]
    difference = sphere.blur((guide.colour.astype(np.float32) - picture) * known[..., None], sigma)
    near_known = sphere.blur(known, sigma)
    shift = inpaint(difference / np.maximum(near_known, 1e-6)[..., None], np.minimum(4 * near_known, 1))
    return (picture + shift).round().clip(0, 255).astype(np.uint8)
