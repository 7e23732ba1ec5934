"""Converting between photos' tones.

An exposure [K, 3] holds a photo's red, green and blue over the cache's common tones, at K common levels spread
evenly from black to white. Cameras change their tone curve with the light, so one gain for each channel would not do.
"""

import cv2
import numpy as np

from pantheon360.arrays import Bytes, Floats

NEUTRAL = np.ones((1, 3))
_COMMON = np.arange(0.0, 1024, 4)  # past white, which a dark photo's highlights may reach


def tone_curve(exposure: Floats) -> Floats:
    """The photo's levels [L, 3], rising, at a fixed series of common levels. Curves may be averaged."""
    knots = np.linspace(0, 255, len(exposure))
    levels = np.column_stack([_COMMON * np.interp(_COMMON, knots, gains) for gains in exposure.T])
    least = 0.1 * _COMMON[:, None]
    return np.maximum.accumulate(levels - least) + least


def conversion(source: Floats, target: Floats) -> Floats:
    """A table [256, 3] from each level under the tone curve `source` to the level under `target`."""
    return np.column_stack([np.interp(np.arange(256), a, b) for a, b in zip(source.T, target.T, strict=True)])


def to_common(photo: Bytes, exposure: Floats) -> Bytes:
    """`photo` [H, W, 3] in the common tones."""
    return in_tones_of(photo, exposure, NEUTRAL)


def in_tones_of(photo: Bytes, exposure: Floats, target: Floats) -> Bytes:
    """`photo` [H, W, 3] as a camera with the exposure `target` would have taken it."""
    table = conversion(tone_curve(exposure), tone_curve(target))
    return np.asarray(cv2.LUT(photo, table.round().clip(0, 255).astype(np.uint8)[:, None]), np.uint8)
