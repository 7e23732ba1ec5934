"""What one map says of its surfaces' orientation."""

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats, Mask
from pantheon360.reconstruct.layout.skews import unskewed
from pantheon360.reconstruct.shapes import log_levels

FAINT = 0.012  # the gradient of log brightness, for each pixel, at which an edge counts a quarter
CORNER = 1e-3  # the smaller eigenvalue of the structure tensor of log brightness
ALIGNED = 0.1  # radians


def log_brightness(photo: Bytes) -> Floats:
    """[H, W], in which a change of exposure is an offset."""
    return log_levels(cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY))


def edge_directions(photo: Bytes, axes: Floats, skews: Floats) -> Floats:
    """From 0 to 1 [H, W, 3]: whether an edge runs along each of the scene's `axes` [3, 3], and along no other.

    `skews` [h, w] turn those; see `layout.skews`.
    """
    width = photo.shape[1]
    down, across = np.gradient(sphere.blur(log_brightness(photo), 0.7))
    across /= np.maximum(sphere.solid_angles(width), 0.2)
    xx, xy, yy = (sphere.blur(each, 1.5) for each in (across * across, across * down, down * down))
    straightness, angle = (np.hypot(xx - yy, 2 * xy) / (xx + yy + FAINT**2)) ** 2, np.arctan2(2 * xy, xx - yy) / 2
    rays, axes = sphere.ray_grid(width), axes.astype(np.float32)
    east = sphere.normalized(np.cross(rays, np.array([0, 1, 0], np.float32)))
    normals = np.cos(angle)[..., None] * east + np.sin(angle)[..., None] * np.cross(rays, east)
    skews = sphere.resize(skews, width, cv2.INTER_NEAREST)
    normals, rays = (unskewed(each @ axes, skews) for each in (normals, rays))
    along = np.exp(-(normals**2) / (1.001 - rays**2) / ALIGNED**2)
    return straightness[..., None] * np.clip(2 * along - along.sum(-1, keepdims=True), 0, 1)


def cornerness(photo: Bytes) -> Mask:
    """True [H, W] where the photo has texture in two directions (Shi and Tomasi 1994)."""
    return sphere.seamless(lambda image: cv2.cornerMinEigenVal(image, 7), log_brightness(photo), 5) > CORNER


def tangent_planes(inverse: Floats, rays: Floats) -> Floats:
    """The planes [h, w, 3] that touch the surface `inverse` [H, W] along unit `rays` [h, w, 3]; see `cost`."""
    rays, step = rays.astype(np.float32), np.float32(4 * np.pi / inverse.shape[1])
    east = sphere.normalized(np.cross(rays, np.array([0, 1, 1e-4], np.float32)))
    here = sphere.sample(inverse, rays)
    planes = rays * here[..., None]
    for way in (east, np.cross(east, rays)):
        ahead, behind = (sphere.sample(inverse, rays + side * step * way) - here for side in (1, -1))
        # The gentler of the two slopes does not cross a depth edge.
        planes += way * (np.where(np.abs(ahead) < np.abs(behind), ahead, -behind) / step)[..., None]
    return planes
