"""Testing matched features against a direction of travel, once the rotation between two panoramas is known.

Matches come as a float32 table [M, 8]: the first ray, turned into the second camera's axes; the second ray; the square
of how much larger the feature looks in the second photo; and a weight. Tolerances are in radians.
"""

import math
from typing import Any

import numpy as np

from pantheon360.arrays import Floats, Mask
from pantheon360.kernels.jit import ONE, ZERO, Vector, along, cross, dot, f32, inline, kernel, minus

WEIGHT = 7
SIZE_TOLERANCE = math.exp(2 * 0.45)  # between the squares of a feature's size in the world, by either photo


def inliers(table: Floats, direction: Floats, tolerance: float) -> Mask:
    """Which [M] meet in front of both cameras, at a point of one size, for the unit translation `direction` [3]."""
    agree = np.empty(len(table), bool)
    _inliers(table, tuple(f32(direction)), f32(tolerance), agree)
    return agree


def votes(table: Floats, directions: Floats, tolerance: float) -> Floats:
    """The inliers' weight [D] for each of `directions` [D, 3]. What is far off agrees with all, so has little say."""
    totals = np.zeros(len(directions), np.float32)
    _votes(table, np.ascontiguousarray(directions.T, np.float32), f32(tolerance), totals)
    return totals


def normal_equations(
    table: Floats, turn: Floats, direction: Floats, tolerance: float, noise: float
) -> tuple[Floats, Floats]:
    """Gauss-Newton's matrix [6, 6] and gradient [6] of Sampson's error, with the first rays turned by `turn` [3, 3].

    A step is a further rotation vector, and a change in `direction` [3].
    """
    rows = np.zeros((len(table), 7))
    _linearise(table, np.ascontiguousarray(turn, np.float32), tuple(f32(direction)), f32(tolerance), rows)
    products = rows.T @ rows / noise**2
    return products[:6, :6], products[:6, 6]


@inline
def _vector(row: Floats, start: int) -> Vector:
    return row[start], row[start + 1], row[start + 2]


@inline
def _agrees(a: Vector, b: Vector, growth: Any, way: Vector, tolerance: Any) -> Any:
    toward_a, toward_b, slack = dot(a, way), dot(b, way), tolerance * tolerance
    sine_a, sine_b = abs(ONE - toward_a * toward_a), abs(ONE - toward_b * toward_b)  # squared
    off_plane, behind = dot(cross(a, b), way), max(toward_a - toward_b, ZERO)
    # By the law of sines, the two distances are in the inverse ratio of the sines.
    seen, expected = growth * (sine_a + slack), sine_b + slack
    return (
        (f32(2) * off_plane * off_plane < slack * (sine_a + sine_b))
        & (dot(a, b) > toward_a * toward_b - slack)
        & (behind * behind <= slack * sine_a)
        & (max(seen, expected) < f32(SIZE_TOLERANCE) * min(seen, expected))
    )


@kernel
def _inliers(table: Floats, way: Vector, tolerance: Any, agree: Mask) -> None:
    for i, match in enumerate(table):
        a, b = _vector(match, 0), _vector(match, 3)
        agree[i] = (match[WEIGHT] > 0) & _agrees(a, b, match[6], way, tolerance)


@kernel
def _votes(table: Floats, ways: Floats, tolerance: Any, totals: Floats) -> None:
    xs, ys, zs = ways[0], ways[1], ways[2]
    for match in table:
        a, b, growth = _vector(match, 0), _vector(match, 3), match[6]
        vote = match[WEIGHT] * min(math.sqrt(dot(minus(a, b), minus(a, b))) / (f32(4) * tolerance), ONE)
        for k in range(len(totals) if vote > 0 else 0):
            totals[k] += vote * f32(_agrees(a, b, growth, (xs[k], ys[k], zs[k]), tolerance))


@kernel
def _linearise(table: Floats, turn: Floats, way: Vector, tolerance: Any, rows: Floats) -> None:
    """Fill `rows` [M, 7] with each near match's weighted Jacobian and residual."""
    for i, match in enumerate(table):
        a, b = _vector(match, 0), _vector(match, 3)
        a = dot(_vector(turn[0], 0), a), dot(_vector(turn[1], 0), a), dot(_vector(turn[2], 0), a)
        if match[WEIGHT] > 0 and _agrees(a, b, match[6], way, f32(2) * tolerance):
            scale = 1 / math.sqrt(max(2 - dot(a, way) ** 2 - dot(b, way) ** 2, 1e-4))
            normal = cross(a, b)
            off_plane = dot(normal, way)
            weight = scale * math.sqrt(match[WEIGHT]) / (1 + 2 * (off_plane * scale / tolerance) ** 2)
            by_turn, by_way = cross(a, cross(b, way)), along(normal, way, -off_plane)
            for axis in range(3):
                rows[i, axis], rows[i, 3 + axis] = weight * by_turn[axis], weight * by_way[axis]
            rows[i, 6] = weight * off_plane
