"""Where the sky may be. Stereo cannot tell: it is blank, or its clouds move between shots."""

import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats, Mask

SKY_PULL = np.float32(0.5)  # the matching cost of any other plane for what looks like sky
OVERHEAD = 0.1  # the sine of the elevation from which the layout's sky is not mistaken for a far, plain wall
CLOUD_VARIANCE = 60  # of grey levels in a matching window


def sky_likeness(photo: Bytes, variance: Floats, open_air: Mask, pose: Floats) -> Floats:
    """From 0 to 1 [H, W]: smooth, and either the layout's `open_air` or bright and cool above the horizon."""
    rise = sphere.ray_grid(photo.shape[1]) @ pose[2, :3].astype(np.float32)
    red, green, blue = photo.astype(np.float32).transpose(2, 0, 1)
    brightness = np.maximum(green, blue)
    bright = np.clip((brightness / max(float(np.quantile(brightness[rise > 0], 0.9)), 1) - 0.5) / 0.15, 0, 1)
    likeness = np.maximum(bright * (rise > 0) * np.clip((blue - red + 25) / 15, 0, 1), open_air & (rise > OVERHEAD))
    likeness *= np.clip(2 - 2 * variance / CLOUD_VARIANCE, 0, 1)
    return _to_the_skyline(likeness, photo) if likeness.any() else likeness


def _to_the_skyline(likeness: Floats, photo: Bytes) -> Floats:
    """Windows that touch a roof or a branch are not smooth, so the sky is carried on by its colour."""
    wide = sphere.erode(likeness, 2)
    sums = sphere.blur(np.dstack([photo * wide[..., None], wide]), 4)
    unlike = np.abs(sums[..., :3] / (sums[..., 3:] + 1e-9) - photo).sum(-1)
    return np.maximum(likeness, np.clip(2 - unlike / 30, 0, 1) * np.minimum(50 * sums[..., 3], 1))
