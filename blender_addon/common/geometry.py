"""Array types, and the little geometry that several modules share. Matrices are 4x4 and act on columns."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def transform_points(matrix: Array, points: Array) -> Array:
    """`points` [..., 3] moved by `matrix`."""
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def rigid(matrices: Array) -> Array:
    """`matrices` [..., 4, 4] without scale or shear: the nearest rotation, at the same position."""
    result = np.array(matrices, np.float64)
    axes = result[..., :3, :3] / np.linalg.norm(result[..., :3, :3], axis=-2, keepdims=True)
    left, _, right = np.linalg.svd(axes)
    result[..., :3, :3] = left @ right
    return result


def headings(poses: Array) -> Array:
    """Radians [...] by which cameras `poses` [..., 4, 4] are turned left from +Y."""
    # Averaging the right axis with the forward one keeps the heading defined when the camera looks straight down.
    right, back = poses[..., :3, 0], poses[..., :3, 2]
    return np.arctan2(right[..., 1] + back[..., 0], right[..., 0] - back[..., 1])


def levelled(pose: Array) -> Array:
    """The camera `pose` without pitch or roll."""
    cos, sin = np.cos(headings(pose)), np.sin(headings(pose))
    result = pose.copy()
    result[:3, :3] = [[cos, 0, sin], [sin, 0, -cos], [0, 1, 0]]
    return result
