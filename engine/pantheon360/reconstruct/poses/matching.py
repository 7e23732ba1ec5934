"""Pairing the features of two panoramas, by looks alone or along the epipolar lines of a known pose."""

import math
from typing import Any

import numpy as np

from pantheon360.arrays import Floats, Ints
from pantheon360.compiled import ZERO, f32, kernel
from pantheon360.reconstruct.poses.features import Features

RATIO = 0.88  # of the best descriptor distance to the second best
GUIDED_RATIO = 0.8
FARTHEST = 0.6  # descriptor distance
SAME_PLACE = math.cos(math.radians(0.5))  # views overlap, so a feature's own twin is no rival
BELOW = -math.sin(math.radians(30))
_NO_POSE = np.zeros((3, 4))


def match(first: Features, second: Features, most: int | None = None) -> Ints:
    """Index pairs [M, 2] among the `most` largest features of each."""
    return _match(first, second, most, _NO_POSE, 0.0, RATIO)


def match_guided(first: Features, second: Features, motion: Floats, tolerance: float) -> Ints:
    """Index pairs [M, 2] within `tolerance` radians of where `motion` [4, 4], first to second, allows them."""
    return _match(first, second, None, motion, tolerance, GUIDED_RATIO)


def _match(first: Features, second: Features, most: int | None, motion: Floats, tolerance: float, ratio: float) -> Ints:
    similarity = first.descriptors[:most] @ second.descriptors[:most].T
    if not similarity.size:
        return np.zeros((0, 2), int)
    heading = motion[:3, 3] / (np.linalg.norm(motion[:3, 3]) + 1e-12)
    turned = first.rays[:most] @ motion[:3, :3].T if tolerance else first.rays[:most]
    arrays = (np.ascontiguousarray(each, np.float32) for each in (turned, second.rays[:most].T, heading))
    pairs = _mutual_best(similarity, *arrays, f32(tolerance), f32(ratio))
    # The tripod travels with the camera, and would vote for no movement at all.
    a, b = first.rays[pairs[:, 0]], second.rays[pairs[:, 1]]
    return pairs[~((a[:, 1] < BELOW) & ((a * b).sum(1) > math.cos(math.radians(3))))]


@kernel
def _mutual_best(
    similarity: Floats, first: Floats, second: Floats, heading: Floats, tolerance: Any, ratio: Any
) -> Ints:
    """`first` [N, 3] and `second` [3, M] are rays; with a tolerance they share axes, and `heading` is the baseline."""
    rows, columns = similarity.shape
    best_row, best_of_column = np.zeros(columns, np.int32), np.zeros(columns, np.float32)
    chosen = np.full(rows, -1)
    xs, ys, zs = second[0], second[1], second[2]
    ahead = heading[0] * xs + heading[1] * ys + heading[2] * zs
    for i in range(rows):
        row, ray = similarity[i], first[i]
        if tolerance > 0:
            normal = np.cross(heading, ray)
            normal /= np.sqrt((normal * normal).sum()) + f32(1e-9)
            toward = (heading * ray).sum()
            nx, ny, nz = normal
            sx, sy, sz = ray - toward * heading
            for j in range(columns):
                on_line = abs(nx * xs[j] + ny * ys[j] + nz * zs[j]) < tolerance
                in_front = (sx * xs[j] + sy * ys[j] + sz * zs[j] > 0) & (ahead[j] > toward - tolerance)
                row[j] = row[j] if on_line & in_front else ZERO
        for j in range(columns):
            best_row[j] = i if row[j] > best_of_column[j] else best_row[j]
            best_of_column[j] = max(best_of_column[j], row[j])
        best = row.argmax()
        x, y, z = xs[best], ys[best], zs[best]
        gap = 2 - 2 * row[best]
        rival_from = f32(1 - gap / (2 * ratio * ratio))
        rivals = 0
        for j in range(columns):
            rivals += (row[j] > rival_from) & (x * xs[j] + y * ys[j] + z * zs[j] < f32(SAME_PLACE))
        if gap < FARTHEST**2 and rivals == 0:
            chosen[i] = best
    kept = np.array([i for i in range(rows) if chosen[i] >= 0 and best_row[chosen[i]] == i], np.int64)
    return np.column_stack((kept, chosen[kept]))
