"""The motions between two panoramas that their matched features allow. The length of the baseline stays open.

A motion is a [4, 4] transform from the first camera's axes to the second's.
"""

from dataclasses import dataclass, replace

import numpy as np
import pycolmap
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from pantheon360 import sphere
from pantheon360.arrays import Floats, Ints, Mask
from pantheon360.reconstruct.poses.features import Features
from pantheon360.reconstruct.poses.matching import match

TOLERANCE = np.radians(0.7)  # a stitched photo may be this far from true
LOOSE = np.radians(1.5)  # for a rotation that comes from the walls
SIZE_TOLERANCE = 0.45  # between the logarithms of a feature's size in the world, by either photo
CELL = np.radians(4)  # matches closer than this count as one piece of evidence
# Standard deviations in radians: of two photos' verticals and walls against each other, and of the way's slope.
LEAN, SLOPE = np.radians(1.0), np.radians(3.0)
MOST_LEAN = np.radians(6)
LEANING = 0.15  # what a match counts for beyond that: lines can mislead, but only a great many matches overrule them
ASKEW = 0.85  # the same for a motion that owes nothing to the walls, and so had more ways to catch matches
LEAST_EVIDENCE = 3.0
YAWS, YAW_VOTERS = 120, 500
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

    def turned_by(self, rotation: Floats) -> "Matches":
        """Those whose headings follow `rotation` [3, 3]."""
        return self.at(((self.headings[:, 0] @ rotation.T) * self.headings[:, 1]).sum(1) > 0.4)

    def agreeing(self, rotation: Floats, directions: Floats, tolerance: float) -> Mask:
        """[M, D]: which meet in front of both cameras, at a point of one size, for unit translations [D, 3]."""
        a, b, ways = (each.astype(np.float32) for each in (self.rays[:, 0] @ rotation.T, self.rays[:, 1], directions.T))
        toward_a, toward_b = a @ ways, b @ ways
        sine_a, sine_b = np.abs(1 - toward_a**2), np.abs(1 - toward_b**2)  # squared
        agree = (np.cross(a, b) @ ways) ** 2 < tolerance**2 / 2 * (sine_a + sine_b)
        rows, columns = np.nonzero(agree)
        toward_a, toward_b, sine_a, sine_b = (each[rows, columns] for each in (toward_a, toward_b, sine_a, sine_b))
        same_side = (a * b).sum(1)[rows] > toward_a * toward_b - tolerance**2
        # By the law of sines, the two distances are in the inverse ratio of these.
        growth = np.log((sine_b + tolerance**2) / (sine_a + tolerance**2)) / 2
        ahead = toward_b > toward_a - tolerance * np.sqrt(sine_a)
        agree[rows, columns] = same_side & ahead & (np.abs(growth - self.growth[rows]) < SIZE_TOLERANCE)
        return agree

    def votes(self, rotation: Floats) -> Floats:
        """[M] float32. What is far off, as clouds are, agrees with every direction and so has little say."""
        parallax = np.linalg.norm(self.rays[:, 0] @ rotation.T - self.rays[:, 1], axis=1)
        return (self.weights * np.minimum(parallax / (4 * LOOSE), 1)).astype(np.float32)

    def inliers(self, motion: Floats, tolerance: float = TOLERANCE) -> "Matches":
        turned = self.turned_by(motion[:3, :3])
        return turned.at(turned.agreeing(motion[:3, :3], sphere.normalized(motion[None, :3, 3]), tolerance)[:, 0])

    def coverage(self, factors: Floats) -> Floats:
        """How many cells [K] the matches cover in the photo where that is fewer, with weights times `factors` [M, K].

        Counting area instead of matches keeps one poster or a tiled floor from deciding.
        """
        totals = []
        for rays in self.rays.swapaxes(0, 1):
            cells = np.unique(np.round(rays / CELL) @ [1, 100, 10_000], return_inverse=True)[1]
            best = np.zeros((len(cells), factors.shape[1]))
            np.maximum.at(best, cells, self.weights[:, None] * factors)
            totals.append(best.sum(0))
        return np.minimum(*totals)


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
    motions = []
    starts = [(each, True) for each in _along_walls(first, second, matches)]
    for start, square in starts + [(each, False) for each in _at_any_yaw(first, second, matches) + _free(matches)]:
        matrix = _refined(start, first, second, matches, square)
        inliers, lean = matches.inliers(matrix), second.axes[:, 2] @ matrix[:3, :3] @ first.axes[:, 2]
        credit = float(lean > 0) * (LEANING if first.upright and second.upright and lean < np.cos(MOST_LEAN) else 1.0)
        credit *= 1 if square else ASKEW
        motions.append(Motion(matrix, inliers, credit, credit * inliers.coverage(np.ones((1, 1)))[0]))
    distinct: list[Motion] = []
    for motion in sorted(motions, key=lambda each: -each.evidence):
        # One that lives on a better one's matches is the same motion, less well fitted.
        taken = np.isin(motion.inliers.indices[:, 0], [i for each in distinct for i in each.inliers.indices[:, 0]])
        if motion.evidence >= LEAST_EVIDENCE and np.average(taken, weights=motion.inliers.weights) < 0.5:
            distinct.append(motion)
    return distinct


def wall_rotations(first: Features, second: Features, count: int = 4) -> Floats:
    """Rotations [count, 3, 3] that line the two photos' verticals up. Four of them also line the walls up."""
    yaws = np.arange(count)[:, None] * 2 * np.pi / count
    return second.axes @ Rotation.from_rotvec(yaws * sphere.UP).as_matrix() @ first.axes.T


def _level_directions(photo: Features) -> Floats:
    angles = np.radians(np.arange(0, 360, 2))
    return np.column_stack([np.cos(angles), np.sin(angles), 0 * angles]) @ photo.axes.T


def _at_any_yaw(first: Features, second: Features, matches: Matches) -> list[Floats]:
    """The best level motions, for rooms that are not square to each other."""
    best, level = matches.at(np.argsort(-matches.weights)[:YAW_VOTERS]), _level_directions(second)
    crowds = KDTree(best.rays[:, 0]).query_ball_point(best.rays[:, 0], CELL, return_length=True)
    best, rotations = replace(best, weights=best.weights / np.sqrt(crowds)), wall_rotations(first, second, YAWS)
    turned = zip(map(best.turned_by, rotations), rotations, strict=True)
    totals = np.array([some.votes(each) @ some.agreeing(each, level, LOOSE) for some, each in turned])
    best_ways, totals = totals.argmax(1), totals.max(1)
    # Through a doorway, a wrong yaw with another direction fits nearly as well, so its neighbours are tried too.
    return [sphere.make_pose(rotations[yaw], level[best_ways[yaw]]) for yaw in np.argsort(-totals)[:DIRECTIONS]]


def _along_walls(first: Features, second: Features, matches: Matches) -> list[Floats]:
    """With the rotation known, every level direction is tried, and those through two matches for stairs and slopes."""
    level = _level_directions(second)
    random = np.random.default_rng(0)
    found: list[Floats] = []
    for rotation in wall_rotations(first, second):
        some = matches.turned_by(rotation)
        if len(some.weights) < LEAST_EVIDENCE:
            continue
        a, b = some.rays[:, 0] @ rotation.T, some.rays[:, 1]
        one, other = random.choice(len(a), (2, 400), p=some.weights**3 / (some.weights**3).sum())
        sampled = sphere.normalized(np.cross(np.cross(a[one], b[one]), np.cross(a[other], b[other])))
        sampled *= np.sign(((b - a)[one] * sampled).sum(1))[:, None]
        directions = np.vstack([level, sampled[sampled.any(1)]])
        agree = some.agreeing(rotation, directions, LOOSE)
        votes = some.votes(rotation)
        for _ in range(DIRECTIONS):
            totals = (votes @ agree) * np.where(np.arange(len(directions)) < len(level), 1, 0.8)
            if totals.max() < LEAST_EVIDENCE and found:
                break
            found.append(sphere.make_pose(rotation, directions[totals.argmax()]))
            votes = votes * ~agree[:, totals.argmax()]
    return found


def _free(matches: Matches) -> list[Floats]:
    """The five-point algorithm in RANSAC, for places without square walls."""
    a, b = matches.rays[matches.weights > 0.6].swapaxes(0, 1)
    options = pycolmap.RANSACOptions(max_error=TOLERANCE / np.sqrt(2), random_seed=0, confidence=0.999)
    options.min_num_trials, options.max_num_trials = 100, 2000
    found = pycolmap.estimate_relative_pose(a, b, options) if len(a) >= 12 else None
    if found is None:
        return []
    pose = found["cam2_from_cam1"]
    return [sphere.make_pose(pose.rotation.matrix(), sphere.normalized(pose.translation))]


def _refined(motion: Floats, first: Features, second: Features, matches: Matches, square: bool) -> Floats:
    """Gauss-Newton on Sampson's error. A doorway's few matches fix little, so the lines and a level way count too."""
    rotation, way, up = motion[:3, :3], motion[:3, 3], second.axes[:, 2]
    walls = wall_rotations(first, second)
    lined_up = walls[np.einsum("kij,ij->k", walls, rotation).argmax()]
    noise, matches = TOLERANCE / 2, matches.turned_by(rotation)
    for tolerance in (2 * LOOSE, LOOSE, LOOSE, TOLERANCE, TOLERANCE, TOLERANCE):
        near = matches.at(matches.agreeing(rotation, way[None], 2 * tolerance)[:, 0])
        a, b = near.rays[:, 0] @ rotation.T, near.rays[:, 1]
        scale = 1 / np.sqrt(np.maximum(2 - (a @ way) ** 2 - (b @ way) ** 2, TOLERANCE**2))
        normals = np.cross(a, b)
        residuals = normals @ way * scale
        weights = np.sqrt(near.weights) / (1 + 2 * (residuals / tolerance) ** 2) / noise
        across = normals - np.outer(normals @ way, way)
        jacobian = np.hstack([np.cross(a, np.cross(b, way)), across]) * (scale * weights)[:, None]
        turn = second.axes.T @ Rotation.from_matrix(rotation @ lined_up.T).as_rotvec()
        priors, deviations = np.append(turn, way @ up), np.array([LEAN, LEAN, LEAN if square else 1, SLOPE])
        pulls = 1 / deviations / np.sqrt(1 + (priors / deviations) ** 2 / 4)
        by_step = np.zeros((4, 6))
        by_step[:3, :3], by_step[3, 3:] = second.axes.T, up - (way @ up) * way
        jacobian = np.vstack([jacobian, by_step * pulls[:, None]])
        gradient = jacobian.T @ np.append(residuals * weights, priors * pulls)
        step = np.linalg.solve(jacobian.T @ jacobian + 10 * np.eye(6), -gradient)
        rotation, way = Rotation.from_rotvec(step[:3]).as_matrix() @ rotation, sphere.normalized(way + step[3:])
    return sphere.make_pose(rotation, way)
