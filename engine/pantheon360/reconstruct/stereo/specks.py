"""Removing the crumbs that would sparkle as the camera moves."""

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Floats

LARGEST_SPECK = 40  # pixels
STEPS = 8  # for each pixel of parallax, since OpenCV's filter takes whole numbers
RIM = 2  # pixels


def without_specks(inverse: Floats, sky: Floats, pixel: float) -> Floats:
    """`inverse` [H, W] in 1/m, tidied. `sky` is its likeness, and `pixel` the inverse distance of one of parallax."""
    # Even steps of this are a pixel of parallax far away, and a few per cent of the distance nearby.
    steps = (np.log1p(0.02 * inverse / pixel) * (STEPS / 0.02)).astype(np.int16)
    speck = sphere.seamless(lambda image: cv2.filterSpeckles(image, -1, LARGEST_SPECK, STEPS)[0], steps, 8) < 0
    for _ in range(3):
        inverse = np.where(speck, sphere.seamless(lambda image: cv2.medianBlur(image, 5), inverse, 2), inverse)
    # A pixel that is part roof and part sky would be left hanging in the sky; on the roof it is only an outline.
    mixed = (inverse == 0) & (sphere.erode(sky, 1) < 0.9) & (sphere.dilate(sky, 3 * RIM) > 0.9)
    return np.where(mixed, sphere.dilate(inverse, RIM), inverse)
