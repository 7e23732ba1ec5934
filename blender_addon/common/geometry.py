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


def is_nearer(points: Array, radii: Array, first: Array, second: Array) -> Array:
    """[N]: whether each of `points` [N, 3] lies among the cloud `first` [A, 3] and not the cloud `second` [B, 3].

    A point takes the majority in the smallest voxel around it that holds either, up to a few times its radius [N].
    """
    reach = 8 * radii
    result, margin = np.zeros(len(points), bool), reach.max()
    low, high = first.min(0), first.max(0)
    (unsettled,) = np.nonzero(((points >= low - reach[:, None]) & (points <= high + reach[:, None])).all(-1))
    second = second[((second >= low - 2 * margin) & (second <= high + 2 * margin)).all(-1)]
    size = max(float(np.quantile(radii[unsettled], 0.1)), 1e-6) if len(unsettled) else 0
    while len(unsettled):
        cells = np.floor((np.concatenate([first, second, points[unsettled]]) - low) / size).astype(np.int64)
        _, voxels = np.unique(cells @ [1, 1 << 21, 1 << 42], return_inverse=True)
        of_first, of_second, of_points = np.split(voxels, [len(first), len(first) + len(second)])
        ayes, noes = (np.bincount(each, minlength=voxels.max() + 1)[of_points] for each in (of_first, of_second))
        result[unsettled] = ayes > noes
        unsettled, size = unsettled[(ayes + noes == 0) & (size < reach[unsettled])], 2 * size
    return result
