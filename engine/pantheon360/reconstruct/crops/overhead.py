"""Completing a distance map whose crops never looked up, and were not confident of the sky."""

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Floats, Mask
from pantheon360.inpaint import inpaint
from pantheon360.reconstruct.ground import height_above_floor
from pantheon360.reconstruct.layout import estimate_layout, level_pose
from pantheon360.reconstruct.scene import Panorama

RIM_ROWS = 0.012  # share of the height, in which a column's last measured surface is read
LEAST_SKY = 0.04  # share of the rim that must be open for there to be a sky
LEAST_CEILING = 0.25  # share of the rim that must lie on one level surface for there to be a ceiling
LOWEST_SKY = -0.05  # the sine of its elevation


def complete(inverse: Floats, reached: Mask, panorama: Panorama) -> Floats:
    """`inverse` [H, W] with its zeros filled, other than the sky.

    `reached` [H, W] is True in the rows that the crops cover. Above them, walls go on up until they meet the ceiling
    or the sky.
    """
    (height, width), pose = inverse.shape, level_pose(panorama.axes[:, 2], 0)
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
        sky[:top] = _outlined_sky(panorama, width)[:top]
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


def _outlined_sky(panorama: Panorama, width: int) -> Mask:
    """[width/2, width]. The network has found that there is one, whatever the photo alone suggested."""
    layout = panorama.layout
    if layout is None or layout.sky is None:
        layout = estimate_layout(panorama.photo, panorama.mask, None, panorama.axes, outdoors=True)
    return sphere.resize(layout.inverse, width, cv2.INTER_NEAREST_EXACT) == 0
