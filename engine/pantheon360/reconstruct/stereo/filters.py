"""Removing the crumbs and tears that would sparkle as the camera moves."""

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Array, Bytes, Floats
from pantheon360.reconstruct.stereo.edges import depth_edges

LARGEST_SPECK = 40  # pixels
STEPS = 8  # for each pixel of parallax, since OpenCV's filter takes whole numbers
RIM = 2  # pixels
RAMP = 5  # pixels to either side of a tear
SMOOTHING = 1 / 128  # of the width
NO_EDGE = 14  # the range of levels among neighbouring pixels under which the photo shows no outline


def tidied(inverse: Floats, photo: Bytes, sky: Floats, gap: float) -> Floats:
    """`inverse` [H, W] in 1/m, ready to be drawn. The nearest other photo is `gap` metres off."""
    pixel = 2 * np.pi / (inverse.shape[1] * gap)
    # What shifts by under a quarter of a pixel from photo to photo is as good as sky.
    return without_tears(without_specks(inverse * (inverse > pixel / 4), sky, pixel), photo, pixel)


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


def without_tears(inverse: Floats, photo: Bytes, pixel: float) -> Floats:
    """`inverse` [H, W] with a ramp for each depth edge that `photo` does not show.

    Such an edge is mostly false, as on gloss. If it is real, its two sides look alike, so stretching is unseen.
    """
    grey = cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY).astype(np.float32)
    plain = (sphere.dilate(grey, 1) - sphere.erode(grey, 1) < NO_EDGE) & (inverse > 0)
    torn = plain & sphere.dilate(depth_edges(inverse, pixel) & sphere.erode(plain, 1), RAMP)

    def around(values: Array) -> Floats:
        return sphere.seamless(lambda image: cv2.blur(image, (3, 3)), values * plain.astype(np.float32), 1)

    share = np.maximum(around(plain), 1e-6)
    for _ in range(3 * RAMP):
        inverse = np.where(torn, around(inverse) / share, inverse)
    return inverse


def without_steps(inverse: Floats) -> Floats:
    """`inverse` [H, W] as one smooth sheet under the sky. Where distances are guessed, things bend but stay whole."""
    solid, sigma = (inverse > 0).astype(np.float32), SMOOTHING * inverse.shape[1]
    return solid * sphere.blur(inverse, sigma) / np.maximum(sphere.blur(solid, sigma), 1e-6)
