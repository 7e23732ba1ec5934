"""The motions between two panoramas that their matched features allow. The length of the baseline stays open.

A motion is a [4, 4] transform from the first camera's axes to the second's.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np
import pycolmap
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from pantheon360 import sphere
from pantheon360.arrays import Floats, Ints, Mask
from pantheon360.geometry import epipolar
from pantheon360.reconstruct.poses.features import Features
from pantheon360.reconstruct.poses.matching import match

TOLERANCE = np.radians(0.7)  # a stitched photo may be this far from true
LOOSE = np.radians(1.5)  # for a rotation that comes from the walls
SAME_HEADING = 0.4  # a cosine; views that are 45° apart still match
CELL = np.radians(4)  # matches closer than this count as one piece of evidence
# Standard deviations in radians: of two photos' verticals and walls against each other, and of the way's slope.
LEAN, SLOPE = np.radians(1.0), np.radians(3.0)
MOST_LEAN = np.radians(6)
LEANING = 0.15  # what a match counts for beyond that: lines can mislead, but only a great many matches overrule them
ASKEW = 0.85  # the same for a motion that owes nothing to the walls, and so had more ways to catch matches
LEAST_EVIDENCE = 2.5
LOW = np.radians(12)  # below the horizon
FLOOR_VOTES = 100.0  # the most weight that matches on floors have together
SLOPES = np.radians(np.arange(-30, 31, 2.5))
YAWS, YAW_VOTERS = 120, 300
DIRECTIONS = 3  # tried for each of the four ways in which the walls can line up

pycolmap.logging.minloglevel = pycolmap.logging.Level.FATAL


@dataclass(frozen=True)
class Matches:
    indices: Ints  # [M, 2] into the two photos' features
    weights: Floats  # [M] 0 to 1
    rays: Floats  # [M, 2, 3] each in its camera's axes
    headings: Floats  # [M, 2, 3] see `Features`
    growth: Floats  # [M] the logarithm of how much larger it looks in the second photo

    @staticmethod
    def between(first: Features, second: Features, level: bool = False) -> "Matches":
        indices, weights = match(first, second, level=level)
        i, j = indices.T
        rays, headings = (
            np.stack([first.rays[i], second.rays[j]], 1),
            np.stack([first.headings[i], second.headings[j]], 1),
        )
        return Matches(indices, weights, rays, headings, np.log(second.sizes[j] / first.sizes[i]))

    def at(self, chosen: Mask | Ints) -> "Matches":
        return Matches(*(values[chosen] for values in vars(self).values()))

    def turned(self, rotation: Floats) -> Floats:
        """The table that `epipolar` takes, with the first photo's rays turned by `rotation` [3, 3]."""
        follows = ((self.headings[:, 0] @ rotation.T) * self.headings[:, 1]).sum(1) > SAME_HEADING
        columns = self.rays[:, 0] @ rotation.T, self.rays[:, 1], np.exp(2 * self.growth), self.weights * follows
        return np.column_stack(columns).astype(np.float32)

    def inliers(self, motion: Floats, tolerance: float = TOLERANCE) -> "Matches":
        return self.at(epipolar.inliers(self.turned(motion[:3, :3]), sphere.normalized(motion[:3, 3]), tolerance))

    def coverage(self, factors: Floats | Mask) -> Floats:
        """How many cells [K] the matches cover in the photo where that is fewer, with weights times `factors` [M, K].

        Counting area instead of matches keeps one poster or a tiled floor from deciding.
        """
        totals, weighted = [], self.weights[:, None] * factors
        for cells in self._cells():
            order = np.argsort(cells)
            starts = np.flatnonzero(np.diff(cells[order], prepend=np.inf))
            totals.append(np.maximum.reduceat(weighted[order], starts).sum(0))
        return np.minimum(*totals)

    def shares(self) -> Floats:
        """What each match [M] adds to `coverage`, if those in one cell share its weight."""
        shares = []
        for cells in self._cells():
            _, cell = np.unique(cells, return_inverse=True)
            best = np.zeros(len(cells))
            np.maximum.at(best, cell, self.weights)
            shares.append(self.weights * best[cell] / np.bincount(cell, self.weights)[cell])
        return np.minimum(*shares)

    def _cells(self) -> Floats:
        """The number [2, M] of each match's cell in each photo."""
        return (np.round(self.rays / CELL) @ [1, 100, 10_000]).T


@dataclass(frozen=True)
class Motion:
    matrix: Floats  # [4, 4] with a unit translation
    inliers: Matches
    credit: float  # what each inlier counts for
    evidence: float  # in cells


def find_motions(first: Features, second: Features, matches: Matches) -> list[Motion]:
    """Distinct motions, the best supported first."""
    if len(matches.weights) < LEAST_EVIDENCE:
        return []
    motions, matches, everything = [], _balanced(first, matches), matches
    # In the search too, a crowd of matches counts for less than its number.
    crowds = KDTree(matches.rays[:, 0]).query_ball_point(matches.rays[:, 0], CELL, return_length=True)
    spread = replace(matches, weights=matches.weights / np.sqrt(1 + matches.weights * (crowds - 1)))
    starts = [(each, True) for each in _along_walls(first, second, spread)]
    for start, square in starts + [(each, False) for each in _at_any_yaw(first, second, spread) + _free(matches)]:
        matrix = _refined(start, first, second, matches, square)
        inliers, lean = matches.inliers(matrix), second.axes[:, 2] @ matrix[:3, :3] @ first.axes[:, 2]
        credit = float(lean > 0) * (LEANING if first.upright and second.upright and lean < np.cos(MOST_LEAN) else 1.0)
        credit *= 1 if square else ASKEW
        evidence = credit * inliers.coverage(np.ones((1, 1)))[0]
        motions.append(Motion(matrix, everything.inliers(matrix), credit, evidence))
    distinct: list[Motion] = []
    weights = np.bincount(matches.indices[:, 0], matches.weights)
    for motion in sorted(motions, key=lambda each: -each.evidence):
        # One that lives on a better one's matches is the same motion, less well fitted.
        taken = np.isin(motion.inliers.indices[:, 0], [i for each in distinct for i in each.inliers.indices[:, 0]])
        if motion.evidence >= LEAST_EVIDENCE and np.average(taken, weights=weights[motion.inliers.indices[:, 0]]) < 0.5:
            distinct.append(motion)
    return distinct


def on_floors(first: Features, matches: Matches) -> Mask:
    """Which [M] may lie on the floor or the ceiling. Tiles and paving match at many poses, and very widely."""
    return first.flat[matches.indices[:, 0]] | (matches.rays[:, 0] @ first.axes[:, 2] < -np.sin(LOW))


def _balanced(first: Features, matches: Matches) -> Matches:
    """`matches`, weighted so that those on floors cannot outvote all others."""
    flat = on_floors(first, matches)
    share = FLOOR_VOTES / (FLOOR_VOTES + (matches.weights[flat] ** 2).sum())
    return replace(matches, weights=matches.weights * np.where(flat, share, 1))


def wall_rotations(first: Features, second: Features, count: int = 4) -> Floats:
    """Rotations [count, 3, 3] that line the two photos' verticals up. Four of them also line the walls up."""
    yaws = np.arange(count)[:, None] * 2 * np.pi / count
    return second.axes @ Rotation.from_rotvec(yaws * sphere.UP).as_matrix() @ first.axes.T


def nearest_wall_rotation(first: Features, second: Features, rotation: Floats) -> Floats:
    walls = wall_rotations(first, second)
    return walls[np.einsum("kij,ij->k", walls, rotation).argmax()]


def _directions(photo: Features, slope: float = 0.0) -> Floats:
    angles = np.radians(np.arange(0, 360, 2))
    return (
        np.column_stack([np.cos(slope) * np.cos(angles), np.cos(slope) * np.sin(angles), np.sin(slope) + 0 * angles])
        @ photo.axes.T
    )


def _at_any_yaw(first: Features, second: Features, matches: Matches) -> list[Floats]:
    """The best level motions, for rooms that are not square to each other."""
    best, level = matches.at(np.argsort(-matches.weights)[:YAW_VOTERS]), _directions(second)
    rotations = wall_rotations(first, second, YAWS)
    totals = np.array([epipolar.votes(best.turned(each), level, LOOSE) for each in rotations])
    best_ways, totals = totals.argmax(1), totals.max(1)
    # Through a doorway, a wrong yaw with another direction fits nearly as well, so its neighbours are tried too.
    return [sphere.make_pose(rotations[yaw], level[best_ways[yaw]]) for yaw in np.argsort(-totals)[:DIRECTIONS]]


def _along_walls(first: Features, second: Features, matches: Matches) -> list[Floats]:
    """With the rotation known, every direction is tried: level ones, and for stairs and hills sloping ones."""
    directions = np.vstack([_directions(second, slope) for slope in SLOPES])
    preference = np.repeat(np.where(SLOPES, 0.8, 1), len(directions) // len(SLOPES))
    found: list[Floats] = []
    for rotation in wall_rotations(first, second):
        table = matches.turned(rotation)
        for _ in range(DIRECTIONS):
            totals = epipolar.votes(table, directions, LOOSE) * preference
            if totals.max() < LEAST_EVIDENCE and found:
                break
            found.append(sphere.make_pose(rotation, directions[totals.argmax()]))
            table = table[~epipolar.inliers(table, directions[totals.argmax()], LOOSE)]
    return found


def _free(matches: Matches) -> list[Floats]:
    """The five-point algorithm in RANSAC, for places without square walls."""
    a, b = matches.rays[matches.weights > 0.4].swapaxes(0, 1)
    options = pycolmap.RANSACOptions(max_error=TOLERANCE / np.sqrt(2), random_seed=0, confidence=0.999)
    options.min_num_trials, options.max_num_trials = 100, 500
    found = pycolmap.estimate_relative_pose(a, b, options) if len(a) >= 12 else None
    if found is None:
        return []
    pose = found["cam2_from_cam1"]
    return [sphere.make_pose(pose.rotation.matrix(), sphere.normalized(pose.translation))]


def _refined(motion: Floats, first: Features, second: Features, matches: Matches, square: bool) -> Floats:
    """Gauss-Newton on Sampson's error. A doorway's few matches fix little, so the lines and a level way count too."""
    rotation, way, up = motion[:3, :3], motion[:3, 3], second.axes[:, 2]
    lined_up = nearest_wall_rotation(first, second, rotation)
    deviations = np.array([LEAN, LEAN, LEAN if square else 1, SLOPE])
    table, start = matches.turned(rotation), rotation
    by_step = np.zeros((4, 6))
    for tolerance in (2 * LOOSE, LOOSE, LOOSE, TOLERANCE, TOLERANCE, TOLERANCE):
        normal, gradient = epipolar.normal_equations(table, rotation @ start.T, way, tolerance, TOLERANCE / 2)
        priors = np.append(cv2.Rodrigues(rotation @ lined_up.T)[0].T @ second.axes, way @ up)
        by_step[:3, :3], by_step[3, 3:] = second.axes.T, up - (way @ up) * way
        weighted = by_step.T / (deviations**2 + priors**2 / 4)
        step = np.linalg.solve(normal + weighted @ by_step + 10 * np.eye(6), -gradient - weighted @ priors)
        rotation, way = cv2.Rodrigues(step[:3])[0] @ rotation, sphere.normalized(way + step[3:])
    return sphere.make_pose(rotation, way)
