"""Pairing the features of two panoramas, by looks alone or along the epipolar lines of a known pose."""

import math
from typing import Any

import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Floats, Ints
from pantheon360.compiled import ZERO, along, cross, dot, f32, kernel, unit
from pantheon360.reconstruct.poses.features import Features

RATIO = 0.88  # of the best descriptor distance to the second best
GUIDED_RATIO = 0.8
FARTHEST = 0.6  # descriptor distance
SAME_PLACE = math.cos(math.radians(0.5))  # views overlap, so a feature's own twin is no rival
BELOW = -math.sin(math.radians(30))
BLOCK = 256  # features compared at a time, so that their similarities stay in the cache


def match(first: Features, second: Features, most: int | None = None) -> Ints:
    """Index pairs [M, 2] among the `most` largest features of each."""
    return _match(first, second, most, np.eye(4), 0.0, RATIO)


def match_guided(first: Features, second: Features, motion: Floats, tolerance: float) -> Ints:
    """Index pairs [M, 2] within `tolerance` radians of where `motion` [4, 4], first to second, allows them."""
    return _match(first, second, None, motion, tolerance, GUIDED_RATIO)


def _match(first: Features, second: Features, most: int | None, motion: Floats, tolerance: float, ratio: float) -> Ints:
    own, theirs = first.descriptors[:most], np.ascontiguousarray(second.descriptors[:most].T)
    if not own.size or not theirs.size:
        return np.zeros((0, 2), int)
    turned = (first.rays[:most] @ motion[:3, :3].T).astype(np.float32)
    rays = np.ascontiguousarray(second.rays[:most].T, np.float32)
    heading = sphere.normalized(motion[:3, 3]).astype(np.float32)
    chosen = np.empty(len(own), np.int32)
    suitors = np.zeros(rays.shape[1], np.int32), np.zeros(rays.shape[1], np.float32)
    for start in range(0, len(own), BLOCK):
        similarity = own[start : start + BLOCK] @ theirs
        _choose(similarity, start, turned, rays, heading, f32(tolerance), f32(ratio), chosen, *suitors)
    mutual = np.flatnonzero((chosen >= 0) & (suitors[0][chosen] == np.arange(len(own))))
    pairs = np.column_stack([mutual, chosen[mutual]])
    # The tripod travels with the camera, and would vote for no movement at all.
    a, b = first.rays[pairs[:, 0]], second.rays[pairs[:, 1]]
    return pairs[~((a[:, 1] < BELOW) & ((a * b).sum(1) > math.cos(math.radians(3))))]


@kernel
def _choose(
    similarity: Floats,  # [rows, M] of the first photo's features from `start` on
    start: int,
    first: Floats,  # [N, 3] rays
    second: Floats,  # [3, M] rays; with a tolerance, in the same axes
    heading: Floats,  # [3] along the baseline
    tolerance: Any,
    ratio: Any,
    chosen: Ints,  # out [N]: each feature's clear favourite, or -1
    best_row: Ints,  # [M] the second photo's favourites so far
    best_of_column: Floats,  # [M] and their similarity
) -> None:
    rows, columns = similarity.shape
    xs, ys, zs = second[0], second[1], second[2]
    ahead = heading[0] * xs + heading[1] * ys + heading[2] * zs
    for i in range(start, start + rows):
        row, ray = similarity[i - start], first[i]
        if tolerance > 0:
            axis, own = (heading[0], heading[1], heading[2]), (ray[0], ray[1], ray[2])
            toward = dot(axis, own)
            (nx, ny, nz), (sx, sy, sz) = unit(cross(axis, own)), along(own, axis, -toward)
            for j in range(columns):
                on_line = abs(nx * xs[j] + ny * ys[j] + nz * zs[j]) < tolerance
                in_front = (sx * xs[j] + sy * ys[j] + sz * zs[j] > 0) & (ahead[j] > toward - tolerance)
                row[j] = row[j] if on_line & in_front else ZERO
        for j in range(columns):
            best_row[j] = np.int32(i) if row[j] > best_of_column[j] else best_row[j]
            best_of_column[j] = max(best_of_column[j], row[j])
        best = row.argmax()
        x, y, z = xs[best], ys[best], zs[best]
        gap = 2 - 2 * row[best]
        rival_from = f32(1 - gap / (2 * ratio * ratio))
        rivals = 0
        for j in range(columns):
            rivals += (row[j] > rival_from) & (x * xs[j] + y * ys[j] + z * zs[j] < f32(SAME_PLACE))
        chosen[i] = best if gap < FARTHEST**2 and rivals == 0 else -1
