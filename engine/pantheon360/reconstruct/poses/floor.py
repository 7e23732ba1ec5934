"""The baseline of two equally high cameras, from the floor that both see. Lengths are in camera heights.

Seen from above, the two floors differ by a shift. That works through a doorway, where a sill may be all there is.
"""

import cv2
import numpy as np
from scipy import fft

from pantheon360 import sphere
from pantheon360.arrays import Floats
from pantheon360.reconstruct.poses.appearance import RIG, Appearance

STEP, BEHIND, AHEAD, ASIDE = 0.025, 2.0, 5.0, 1.6
PASSAGE = 0.25  # to each side of the way between the cameras, where there is floor whatever the layouts say
CONTRAST = 0.02  # of log brightness; fainter texture is not brought to full strength


def floor_correlation(first: Appearance, second: Appearance, motion: Floats, baselines: Floats) -> Floats:
    """For each of `baselines` [B], the floors' correlation over what chance would give."""
    to_first = sphere.normalized(motion[:3, 3])
    own, own_weights = _from_above(first, -to_first @ motion[:3, :3], 1)
    theirs, their_weights = _from_above(second, to_first, -1)
    size = fft.next_fast_len(2 * own.shape[1])

    def slid(a: Floats, b: Floats) -> Floats:
        return fft.irfft((fft.rfft(a, size) * fft.rfft(b, size)).sum(0), size)

    own, theirs = own * own_weights, theirs * their_weights
    scores = slid(own, theirs) / np.sqrt(np.abs(slid(own**2, theirs**2)) + 1)
    return np.interp(baselines, np.arange(size) * STEP - 2 * BEHIND, scores)


def _from_above(look: Appearance, toward: Floats, side: int) -> tuple[Floats, Floats]:
    """The floor's texture and its weight. Columns run `toward` [3] the other camera, and rows to one `side`."""
    up = look.layout.up
    across = sphere.normalized(np.cross(up, toward))
    x, y = np.arange(-BEHIND, AHEAD, STEP), np.arange(-ASIDE, ASIDE + STEP / 2, STEP)[:, None]
    points = (x[:, None] * np.cross(across, up) + side * y[..., None] * across - up).astype(np.float32)
    columns, rows = sphere.rays_to_pixels(points, look.brightness.shape[1])
    brightness, distance = sphere.fetch(look.brightness, columns, rows), np.sqrt(1 + x**2 + y**2)
    bare = sphere.sample(look.layout.inverse, points, cv2.INTER_NEAREST) * distance < 1.05
    bare &= sphere.look_up(look.floor, points)
    shown = (bare | (np.abs(y) < PASSAGE) & (x > 0)) & (distance > 1 / np.sin(RIG)) & np.isfinite(brightness)
    brightness = np.nan_to_num(brightness, nan=4.5)
    texture = cv2.GaussianBlur(brightness, (0, 0), 0.8) - cv2.GaussianBlur(brightness, (0, 0), 3)
    texture -= cv2.blur(texture, (25, 1))  # a line along the way matches at any baseline
    texture /= np.sqrt(cv2.GaussianBlur(texture**2, (0, 0), 4) + CONTRAST**2)
    return texture, (shown * np.minimum(2 / distance, 1)).astype(np.float32)
