"""Completing a distance map whose crops never looked up, and were not confident of the sky."""

import numpy as np
from scipy import ndimage

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats, Mask
from pantheon360.inpaint import inpaint
from pantheon360.reconstruct.ground import height_above_floor

RIM_ROWS = 0.012  # share of the height, in which a column's last measured surface is read
LEAST_SKY = 0.04  # share of the rim that must be open for there to be a sky
LEAST_CEILING = 0.25  # share of the rim that must lie on one level surface for there to be a ceiling
LOWEST_SKY = -0.05  # the sine of its elevation
COLOUR_BINS = 32


def complete(inverse: Floats, reached: Mask, photo: Bytes, pose: Floats) -> Floats:
    """`inverse` [H, W] with its zeros filled, other than the sky. `pose` [4, 4] is in a level world.

    `reached` [H, W] is True in the rows that the crops cover. Above them, walls go on up until they meet the ceiling
    or the sky.
    """
    height, width = inverse.shape
    rise = sphere.ray_grid(width) @ pose[2, :3].astype(np.float32)
    top = int(reached.all(1).argmax())
    rim = slice(top, top + max(2, round(RIM_ROWS * height)))
    known = inverse > 0
    rows = np.arange(height)[:, None]
    sky = sphere.joined_to(~known & (rows >= top) & (rise > LOWEST_SKY), rows < rim.stop)
    if sky[rim].mean() < LEAST_SKY:
        sky[:] = False
    filled = inpaint(inverse, known)
    # On an upright wall, inverse distance is in proportion to the cosine of the elevation.
    outwards = np.sqrt(np.maximum(1 - rise**2, 1e-6))
    above = np.median(filled[rim] / outwards[rim], 0) * outwards[:top]
    if sky.any():
        sky[:top] = _sky_above(sphere.resize(photo, width), sky, known, top)
    else:
        above = np.maximum(above, rise[:top] / _ceiling_height(inverse, pose, rise[rim] / filled[rim]))
    filled[:top] = np.where(known[:top], inverse[:top], above)
    return np.where(sky & ~known, np.float32(0), filled)


def _ceiling_height(inverse: Floats, pose: Floats, rim_heights: Floats) -> float:
    """Above the camera: the large level surface overhead, or else just over the highest point of the rim."""
    ceiling = height_above_floor(inverse, np.diag([1, -1, -1, 1]) @ pose)
    if ceiling is not None and (np.abs(rim_heights / ceiling - 1) < 0.05).mean() > LEAST_CEILING:
        return ceiling
    return float(np.quantile(rim_heights, 0.9))


def _sky_above(photo: Bytes, sky: Mask, solid: Mask, top: int) -> Mask:
    """[top, W]: above the skyline that best parts the colours of `sky` [H, W] from those of `solid` [H, W]."""
    cells = np.ravel_multi_index(tuple(np.moveaxis(photo // (256 // COLOUR_BINS), -1, 0)), (COLOUR_BINS,) * 3)
    upper = slice(top, len(photo) // 2)

    def likelihood(region: Mask) -> Floats:
        counts = np.bincount(cells[upper][region[upper]], minlength=COLOUR_BINS**3).reshape((COLOUR_BINS,) * 3)
        return ndimage.gaussian_filter(counts / max(counts.sum(), 1), 1.0).ravel()

    # The sky deepens towards the zenith, so a colour that neither has shown is taken for sky.
    skyness = np.log((likelihood(sky) + 2e-5) / (likelihood(solid) + 1e-5)).clip(-2, 2)[cells[:top]]
    skyline = np.pad(skyness.cumsum(0), [(1, 0), (0, 0)]).argmax(0)
    skyline = np.where(sky[top], top, skyline)
    return np.arange(top)[:, None] < ndimage.median_filter(skyline, 5, mode="wrap")
