"""Walls that are off square. A skew is the angle, in radians to the right, between a wall and the room's own axes."""

import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Floats
from pantheon360.reconstruct.upright import Lines

SKEWS = np.radians(np.arange(-45, 45, 0.5))
SQUARE = len(SKEWS) // 2
TOLERANCE, LEAST_SKEW = np.radians(1.5), np.radians(1.75)
STEEPEST = 0.8  # the sine of a line's elevation, from which it lies on the floor or the ceiling
UPRIGHT = 0.15  # the cosine between up and the normal of a line's plane, under which the line may stand upright
# Scores for each column, where one line gives 0.7.
SQUARENESS = 0.15
CHANGE = 10.0  # once for each change of skew


def find_skews(lines: Lines, columns: int) -> Floats:
    """[columns] around a level camera that faces a wall, by the level ones among the `lines` in its axes."""
    kept = (np.abs(lines.middles[:, 1]) < STEEPEST) & (np.abs(lines.normals[:, 1]) > UPRIGHT)
    normals, middles, lengths = lines.normals[kept], lines.middles[kept], lines.lengths[kept]
    angles = np.append(SKEWS, SKEWS + np.pi / 2)
    directions = np.column_stack([np.sin(angles), 0 * angles, -np.cos(angles)])
    votes = np.maximum(*np.hsplit(Lines(normals, middles, np.ones_like(lengths)).support(directions, TOLERANCE), 2))
    votes -= votes.mean(1, keepdims=True)  # a line on the horizon fits every skew
    aside = sphere.longitudes(np.arange(columns, dtype=float), columns)[:, None]
    aside = np.abs((aside - np.arctan2(middles[:, 0], -middles[:, 2]) + np.pi) % (2 * np.pi) - np.pi)
    crossed = aside < lengths / 2 * np.abs(normals[:, 1]) / (1 - middles[:, 1] ** 2)
    # The logarithm keeps a blind's slats from outvoting the rest of their wall.
    scores = np.log1p((crossed @ votes).clip(0))
    scores[:, SQUARE] = scores[:, np.abs(SKEWS) < LEAST_SKEW].max(1) + SQUARENESS
    return _best_run(scores)


def _best_run(scores: Floats) -> Floats:
    """The skews [columns] with the greatest total of `scores` [columns, SKEWS]. Going round twice joins the ends."""
    columns = len(scores)
    totals, skews = np.zeros((2 * columns, len(SKEWS))), np.empty(columns)
    for place, before in enumerate(totals[:-1], 1):
        totals[place] = np.maximum(before, before.max() - CHANGE) + scores[place % columns]
    chosen = totals[-1].argmax()
    for place in range(2 * columns - 1, columns // 2 - 1, -1):
        skews[place % columns], before = SKEWS[chosen], totals[place - 1]
        if before[chosen] < before.max() - CHANGE:
            chosen = before.argmax()
    return skews


def unskewed(vectors: Floats, skews: Floats) -> Floats:
    """`vectors` [..., 3] in the room's axes, with up last, as they are in the axes of walls with `skews` [...]."""
    (x, y, up), cos, sin = np.moveaxis(vectors, -1, 0), np.cos(skews), np.sin(skews)
    return np.stack(np.broadcast_arrays(cos * x - sin * y, sin * x + cos * y, up), -1)
