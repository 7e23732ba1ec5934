"""What one map says of its surfaces' orientation."""

import math
from typing import Any

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats, Mask
from pantheon360.kernels.jit import (
    ONE,
    ZERO,
    Vector,
    along,
    clamp,
    cross,
    dot,
    f32,
    index,
    inline,
    kernel,
    pixel_ray,
    scaled,
    unit,
)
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
    tensor = tuple(sphere.blur(each, 1.5) for each in (across * across, across * down, down * down))
    return _alignments(tensor, local_axes(axes, skews), sphere.angle_table(width))


def local_axes(axes: Floats, skews: Floats) -> Floats:
    """[h, w, 3, 3] float32: `axes` [3, 3] as `skews` [h, w] turn them in each direction of the photo."""
    return unskewed(axes, skews[..., None]).astype(np.float32)


@inline
def axis_at(axes: Floats, x: int, y: int, width: int, axis: int) -> Vector:
    """One of the `local_axes` at a pixel of a map that is `width` wide."""
    j, i = index(np.int32(f32(y) * f32(axes.shape[1] / width))), index(np.int32(f32(x) * f32(axes.shape[1] / width)))
    return axes[j, i, 0, axis], axes[j, i, 1, axis], axes[j, i, 2, axis]


@inline
def _runs_along(ray: Vector, normal: Vector, way: Vector) -> Any:
    miss = dot(normal, way) ** 2 / ((f32(1.001) - dot(ray, way) ** 2) * f32(ALIGNED**2))
    return math.exp(-miss) if miss < 10 else ZERO


@kernel
def _alignments(tensor: Any, axes: Floats, angles: Floats) -> Floats:
    """`edge_directions`, from the three maps [H, W] of the structure `tensor`."""
    height, width = tensor[0].shape
    aligned = np.empty((height, width, 3), np.float32)
    for y in range(height):
        for x in range(width):
            xx, xy, yy = tensor[0][y, x], tensor[1][y, x], tensor[2][y, x]
            spread = math.sqrt((xx - yy) ** 2 + f32(4) * xy * xy)
            straightness, ray = (spread / (xx + yy + f32(FAINT**2))) ** 2, pixel_ray(angles, x, y)
            # The tensor's first eigenvector, in the form that does not cancel.
            across, down = (spread + xx - yy, xy + xy) if xx > yy else (xy + xy, spread + yy - xx)
            east = angles[1, x], ZERO, angles[0, x]
            normal = unit(along(scaled(east, across), cross(ray, east), down))
            first = _runs_along(ray, normal, axis_at(axes, x, y, width, 0))
            second = _runs_along(ray, normal, axis_at(axes, x, y, width, 1))
            third = _runs_along(ray, normal, axis_at(axes, x, y, width, 2))
            for axis, own in enumerate((first, second, third)):
                aligned[y, x, axis] = straightness * clamp(own + own - first - second - third, ZERO, ONE)
    return aligned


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
