"""Each photo's exposure and white balance, from the surfaces that two photos both see."""

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats, Mask
from pantheon360.reconstruct.crosscheck import neighbours, sight

WIDTH = 256
DARKEST, BRIGHTEST = 16, 240  # levels outside these are clipped, and say nothing of exposure
LEAST_PIXELS = 200


def match_exposures(photos: list[Bytes], inverses: list[Floats], usable: list[Mask], poses: Floats) -> Floats:
    """Gains [N, 3] on sRGB values, with a geometric mean of 1. Maps may have any size; distances are in 1/m."""
    small = [sphere.blur(sphere.resize(photo, WIDTH).astype(np.float32), 1.0) for photo in photos]
    for colour, mask in zip(small, usable, strict=True):
        colour[sphere.dilate(~sphere.resize_mask(mask, WIDTH), 2)] = np.nan
    inverses = [sphere.resize(inverse, WIDTH) for inverse in inverses]
    areas = np.broadcast_to(sphere.solid_angles(WIDTH), inverses[0].shape)
    # A faint pull towards 1 settles the mean, and any photo that shares nothing.
    rows, targets = list(1e-3 * np.eye(len(photos))), list(np.zeros((len(photos), 3)))
    for i, others in enumerate(neighbours(poses, 3)):
        for j in others:
            seen = sight(inverses[i], poses[i], inverses[j], poses[j])
            both = np.stack([small[i], sphere.fetch(small[j], seen.columns, seen.rows)])
            shared = (np.abs(seen.gap) < 1) & ((both > DARKEST) & (both < BRIGHTEST)).all((0, 3))
            if shared.sum() >= LEAST_PIXELS:
                ratios = np.log(both[0][shared] / both[1][shared])
                rows.append(np.eye(len(photos))[i] - np.eye(len(photos))[j])
                targets.append(np.quantile(ratios, 0.5, axis=0, weights=areas[shared], method="inverted_cdf"))
    return np.exp(np.linalg.lstsq(np.array(rows), np.array(targets))[0])


def apply_gain(photo: Bytes, gain: Floats) -> Bytes:
    """`photo` [H, W, 3] times `gain` [3]."""
    return cv2.LUT(photo, (np.arange(256)[:, None, None] * gain).round().clip(0, 255).astype(np.uint8))
