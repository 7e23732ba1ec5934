"""Where the sky may be. Stereo cannot tell: it is blank, or its clouds move between shots."""

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats, Mask
from pantheon360.inpaint import inpaint
from pantheon360.reconstruct.shapes import largest_channel

SKY_PULL = np.float32(0.5)  # the matching cost of any other plane for what looks like sky
OVERHEAD = 0.1  # the sine of the elevation from which the layout's sky is not mistaken for a far, plain wall
CLOUD_VARIANCE = 60  # of grey levels in a matching window
COLOUR_WIDTH = 128
UNLIKE = (15, 35)  # levels from the nearest open sky, over which a pixel stops looking like it


def sky_likeness(photo: Bytes, variance: Floats, open_air: Mask, pose: Floats) -> Floats:
    """From 0 to 1 [H, W]: smooth, above the horizon, and the layout's `open_air` or of its colour."""
    rise = sphere.ray_grid(photo.shape[1]) @ pose[2, :3].astype(np.float32)
    overhead = open_air & (rise > OVERHEAD)
    if not (known := sphere.resize_mask(overhead, COLOUR_WIDTH)).any():
        return np.zeros_like(rise)
    nearby = inpaint(sphere.resize(photo, COLOUR_WIDTH).astype(np.float32), known)
    unlike = largest_channel(np.abs(sphere.resize(nearby, photo.shape[1], cv2.INTER_LINEAR) - photo))
    likeness = np.maximum(np.interp(unlike, UNLIKE, (1, 0)).astype(np.float32) * (rise > 0), overhead)
    return _to_the_skyline(likeness * np.clip(2 - 2 * variance / CLOUD_VARIANCE, 0, 1), photo)


def _to_the_skyline(likeness: Floats, photo: Bytes) -> Floats:
    """Windows that touch a roof or a branch are not smooth, so the sky is carried on by its colour."""
    wide = sphere.erode(likeness, 2)
    sums = sphere.blur(np.dstack([photo * wide[..., None], wide]), 4)
    unlike = np.abs(sums[..., :3] / (sums[..., 3:] + 1e-9) - photo).sum(-1)
    return np.maximum(likeness, np.clip(2 - unlike / 30, 0, 1) * np.minimum(50 * sums[..., 3], 1))
