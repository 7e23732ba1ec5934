"""Pairing the features of two panoramas, by looks alone or along the epipolar lines of a known pose."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.linalg import null_space
from scipy.special import expit

from pantheon360 import sphere
from pantheon360.arrays import Floats, Ints
from pantheon360.kernels.jit import ZERO, along, cross, dot, f32, kernel, raised, unit
from pantheon360.reconstruct.poses.features import Features
from pantheon360.reconstruct.poses.neighbours import agreeing_neighbours

RATIO = 0.96  # of the best descriptor distance to the second best; lax, since geometry and size weed the matches out
LEAST_WEIGHT = 0.045
GUIDED_RATIO = 0.8
FARTHEST = 0.6  # descriptor distance
SAME_PLACE = math.cos(math.radians(0.5))  # views overlap, so a feature's own twin is not its second best
BELOW = -math.sin(math.radians(30))
NADIR = -math.sin(math.radians(60))
NEAR_HORIZON, BAND = 10.0, 0.25  # see `_heights`; how far those of one feature may differ
BLOCK = 128  # features compared at a time, so that their similarities stay in the cache
WEDGE = 96  # the same, along epipolar lines

# The weight of each cue to a match, by logistic regression on real and generated tours with known poses.
BASE = -3.9
NEIGHBOURS = 1.75  # the logarithm of how many bear it out
AMBIGUITY = 4.05  # against Lowe's ratio
HUE, BRIGHTNESS = 0.65, 0.45  # against the logarithms of their change
LARGE = 1.5  # against the logarithm of its size; corners of rooms and whole doors are alike everywhere
FLAT, OFF_HORIZON = 1.0, 0.6  # on a floor or ceiling; against its height
ZOOM = 1.75  # the logarithm of a change in size, which chance seldom pairs with an equal height


def match(first: Features, second: Features, most: int | None = None, level: bool = False) -> tuple[Ints, Floats]:
    """Index pairs [M, 2] among the `most` largest features of each, and their weights [M], from 0 to 1.

    With `level`, the cameras are taken to be about equally high. A feature's height above them, counted in its own
    size, is then the same in both, which leaves a fraction of the work and of the look-alikes.
    """
    own, theirs = (_heights(each)[:most] * level + 100 * each.flat[:most] for each in (first, second))
    rows, columns = np.argsort(own, kind="stable"), np.argsort(theirs, kind="stable")
    blocks, ordered = [], theirs[columns]
    for part in np.split(rows, [np.count_nonzero(own < 50)]):
        for some in np.split(part, range(BLOCK, len(part), BLOCK)) if len(part) else []:
            start, stop = np.searchsorted(ordered, own[some[[0, -1]]] + [-BAND, BAND])
            blocks.append((some, slice(start, stop)))
    pairs, ratios = _match(first, second, columns, blocks, np.eye(4), 0.0, RATIO)
    weights = _weights(first, second, pairs, ratios, level) if len(pairs) else ratios
    return pairs[weights > LEAST_WEIGHT], weights[weights > LEAST_WEIGHT]


def _weights(first: Features, second: Features, pairs: Ints, ratios: Floats, level: bool) -> Floats:
    """Twice the chance [M] that each match is true, up to 1."""
    i, j = pairs.T
    odds = BASE + NEIGHBOURS * np.log1p(agreeing_neighbours(first, second, pairs)) - AMBIGUITY * ratios
    sizes = np.log([first.sizes[i] / np.median(first.sizes), second.sizes[j] / np.median(second.sizes)])
    # The likely matches tell how exposure and white balance differ.
    change = second.colours[j] - first.colours[i]
    change -= np.quantile(change, 0.5, axis=0, weights=expit(odds) ** 2, method="inverted_cdf")
    brightness = change.mean(1)
    odds -= HUE * np.log(0.02 + np.linalg.norm(change - brightness[:, None], axis=1))
    odds -= BRIGHTNESS * np.log(0.1 + np.abs(brightness)) + LARGE * sizes.mean(0)
    odds += FLAT * first.flat[i] - OFF_HORIZON * np.minimum(np.abs(_heights(first)[i]), 2)
    odds += ZOOM * (1 if level else 0.5) * np.abs(np.log(second.sizes[j] / first.sizes[i]))
    return np.minimum(2 * expit(odds), 1)


def _heights(features: Features) -> Floats:
    """[N], on a logarithmic scale except near the horizon, where a small change in the camera's height shows most."""
    return np.arcsinh(features.rays @ features.axes[:, 2] / features.sizes / NEAR_HORIZON)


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
    return _match(first, second, np.arange(len(theirs)), blocks, motion, tolerance, GUIDED_RATIO)[0]


def _match(
    first: Features,
    second: Features,
    order: Ints,
    blocks: Sequence[tuple[Ints, Ints | slice]],
    motion: Floats,
    tolerance: float,
    ratio: float,
) -> tuple[Ints, Floats]:
    """Each of `blocks` names some features of the first photo, and the places in `order` of their candidates."""
    if not len(order):
        return np.zeros((0, 2), int), np.zeros(0)
    turned = (first.rays @ motion[:3, :3].T).astype(np.float32)
    rays, descriptors = np.ascontiguousarray(second.rays[order].T, np.float32), second.descriptors[order]
    limits = sphere.normalized(motion[:3, 3]).astype(np.float32), f32(tolerance)
    ratios = np.ones(len(turned), np.float32)
    chosen, places = np.full(len(turned), -1), np.arange(len(order))
    best_rows, best_similarities = np.zeros(len(order), np.int32), np.zeros(len(order), np.float32)
    for rows, columns in blocks:
        if len(numbers := places[columns]):
            similarity, seen = first.descriptors[rows] @ descriptors[columns].T, np.ascontiguousarray(rays[:, columns])
            best = best_rows[columns], best_similarities[columns]
            _choose(similarity, rows, numbers, turned, seen, *limits, chosen, ratios, *best)
            best_rows[columns], best_similarities[columns] = best
    mutual = np.flatnonzero((ratios < ratio) & (best_rows[chosen] == np.arange(len(chosen))))
    pairs = np.column_stack([mutual, order[chosen[mutual]]])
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
        bits, top = row.view(np.int32), np.int32(0)  # positive floats order as their bits do, which vectorises
        for j in range(columns):
            best_row[j] += np.int32(i - best_row[j]) * np.int32(row[j] > best_of_column[j])
            best_of_column[j] = raised(best_of_column[j], row[j])
        for j in range(columns):
            top = max(top, bits[j])
        best = np.int32(0)
        for j in range(columns):
            best = max(best, np.int32(j) if bits[j] == top else np.int32(0))
        x, y, z = xs[best], ys[best], zs[best]
        gap = 2 - 2 * row[best]
        runner_up = np.int32(0)
        for j in range(columns):
            runner_up = max(runner_up, bits[j] if x * xs[j] + y * ys[j] + z * zs[j] < f32(SAME_PLACE) else np.int32(0))
        chosen[i] = numbers[best]
        if gap < FARTHEST**2:
            ratios[i] = math.sqrt((abs(gap) + 1e-6) / (abs(2 - 2 * np.int32(runner_up).view(np.float32)) + 1e-6))
