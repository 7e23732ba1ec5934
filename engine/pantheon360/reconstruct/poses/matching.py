"""Pairing the features of two panoramas, by looks alone or along the epipolar lines of a known pose."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.linalg import null_space

from pantheon360 import sphere
from pantheon360.arrays import Floats, Ints
from pantheon360.kernels.jit import ZERO, along, cross, dot, f32, kernel, unit
from pantheon360.reconstruct.poses.features import Features

RATIO = 0.96  # of the best descriptor distance to the second best; lax, since geometry and size weed the matches out
DISTINCT = 0.8  # the ratio from which a match has full weight
GUIDED_RATIO = 0.8
FARTHEST = 0.6  # descriptor distance
SAME_PLACE = math.cos(math.radians(0.5))  # views overlap, so a feature's own twin is not its second best
BELOW = -math.sin(math.radians(30))
NADIR = -math.sin(math.radians(60))
HORIZON = 0.05  # the sine of the angle by which a feature may yet cross it
BLOCK = 256  # features compared at a time, so that their similarities stay in the cache
WEDGE = 96  # the same, along epipolar lines


def match(first: Features, second: Features, most: int | None = None, level: bool = False) -> tuple[Ints, Floats]:
    """Index pairs [M, 2] among the `most` largest features of each, and how distinctive [M] each is, from 0 to 1.

    With `level`, the cameras are taken to be about equally high, so nothing crosses the horizon: half the work.
    """
    own, theirs = (each.rays[:most] @ each.axes[:, 2] * level for each in (first, second))
    blocks = []
    for side, rows in ((1, np.flatnonzero(own >= 0)), (-1, np.flatnonzero(own < 0))):
        blocks.append((rows, np.flatnonzero(side * theirs > -HORIZON)))
    pairs, ratios = _match(first, second, blocks, np.eye(4), 0.0, RATIO)
    return pairs, np.minimum((1 - ratios) / (1 - DISTINCT), 1)


def match_guided(first: Features, second: Features, motion: Floats, tolerance: float) -> Ints:
    """Index pairs [M, 2] within `tolerance` radians of where `motion` [4, 4], first to second, allows them."""
    # Features can meet only if they lie on the same side of the baseline, so they are compared wedge by wedge.
    across = null_space(motion[None, :3, 3])[:, :2] @ [1, 1j]
    own, theirs = first.rays @ (motion[:3, :3].T @ across), second.rays @ across
    order, blocks = np.argsort(np.angle(own)), []
    for rows in np.array_split(order, len(order) // WEDGE + 1) if len(order) else []:
        low, high = np.angle(own[rows[[0, -1]]])
        beyond = np.abs(np.angle(theirs * np.exp(-0.5j * (low + high)))) - (high - low) / 2
        blocks.append((rows, np.flatnonzero(np.abs(theirs) * np.sin(beyond.clip(0, np.pi / 2)) < tolerance)))
    return _match(first, second, blocks, motion, tolerance, GUIDED_RATIO)[0]


def _match(
    first: Features,
    second: Features,
    blocks: Sequence[tuple[Ints, Ints]],
    motion: Floats,
    tolerance: float,
    ratio: float,
) -> tuple[Ints, Floats]:
    """Each of `blocks` names some features of the first photo, and those of the second that they may match."""
    if not len(second.rays):
        return np.zeros((0, 2), int), np.zeros(0)
    turned = (first.rays @ motion[:3, :3].T).astype(np.float32)
    rays = np.ascontiguousarray(second.rays.T, np.float32)
    limits = sphere.normalized(motion[:3, 3]).astype(np.float32), f32(tolerance)
    ratios = np.ones(len(turned), np.float32)
    chosen, suitors, merits = np.full(len(turned), -1), np.zeros(len(second.rays), np.int32), np.zeros_like(rays[0])
    for rows, columns in blocks:
        descriptors, seen = second.descriptors[columns].T, np.ascontiguousarray(rays[:, columns])
        best = suitors[columns], merits[columns]
        for start in range(0, len(rows) if len(columns) else 0, BLOCK):
            some = rows[start : start + BLOCK]
            _choose(first.descriptors[some] @ descriptors, some, columns, turned, seen, *limits, chosen, ratios, *best)
        suitors[columns], merits[columns] = best
    mutual = np.flatnonzero((ratios < ratio) & (suitors[chosen] == np.arange(len(chosen))))
    pairs = np.column_stack([mutual, chosen[mutual]])
    # The rig travels with the camera, and would vote for no movement at all. A nadir logo may also turn.
    a, b = first.rays[pairs[:, 0]], second.rays[pairs[:, 1]]
    carried = (a[:, 1] < BELOW) & ((a * b).sum(1) > math.cos(math.radians(3))) | (np.maximum(a, b)[:, 1] < NADIR)
    return pairs[~carried], ratios[mutual[~carried]]


@kernel
def _choose(
    similarity: Floats,  # [R, M]
    rows: Ints,  # [R] the numbers of these features of the first photo
    numbers: Ints,  # [M] and of the second
    first: Floats,  # [N, 3] rays
    second: Floats,  # [3, M] rays; with a tolerance, in the same axes
    heading: Floats,  # [3] along the baseline
    tolerance: Any,
    chosen: Ints,  # out [N]: each feature's nearest neighbour
    ratios: Floats,  # out [N]: Lowe's ratio, or 1 if that neighbour is unlike it
    best_row: Ints,  # [M] the second photo's favourites so far
    best_of_column: Floats,  # [M] and their similarity
) -> None:
    columns = len(numbers)
    xs, ys, zs = second[0], second[1], second[2]
    ahead = heading[0] * xs + heading[1] * ys + heading[2] * zs
    for place, i in enumerate(rows):
        row, ray = similarity[place], first[i]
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
        bits, runner_up = row.view(np.int32), np.int32(0)  # positive floats order as their bits do, which vectorises
        for j in range(columns):
            runner_up = max(runner_up, bits[j] if x * xs[j] + y * ys[j] + z * zs[j] < f32(SAME_PLACE) else np.int32(0))
        chosen[i] = numbers[best]
        if gap < FARTHEST**2:
            ratios[i] = math.sqrt((abs(gap) + 1e-6) / (abs(2 - 2 * np.int32(runner_up).view(np.float32)) + 1e-6))
