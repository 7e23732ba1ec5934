"""The relative pose of two panoramas. Rival poses are drawn up, and the one that explains most of the sphere wins."""

from dataclasses import dataclass

import numpy as np
import pycolmap
from scipy.spatial.transform import Rotation

from pantheon360 import sphere
from pantheon360.arrays import Floats, Ints, Mask
from pantheon360.geometry.tracks import link, triangulate
from pantheon360.reconstruct.poses.features import Features
from pantheon360.reconstruct.poses.matching import match

TOLERANCE = np.radians(0.7)  # a stitched photo may be this far from true
STILL = np.radians(0.4)  # less parallax than this is none
LOOSE = np.radians(2.0)  # for a rotation that comes from the walls
MOST_LEAN = np.radians(6)  # between the two photos' verticals
LEANING = 0.15  # what a match counts for beyond that: lines can mislead, but only a great many matches overrule them
CELL = np.radians(6)  # matches closer than this count as one piece of evidence
LEAST_EVIDENCE = 14

pycolmap.logging.minloglevel = pycolmap.logging.Level.FATAL


@dataclass(frozen=True)
class Pair:
    motion: Floats  # [4, 4] first camera's axes to the second's; the translation is unit, or zero from one spot
    matches: Ints  # [M, 2] that agree with it
    evidence: float  # how many separate parts of the sphere they cover, less what chance would give

    @property
    def same_spot(self) -> bool:
        return not self.motion[:3, 3].any()

    def reversed(self) -> "Pair":
        return Pair(np.linalg.inv(self.motion), self.matches[:, ::-1], self.evidence)


Pairs = dict[tuple[int, int], Pair]  # by the numbers of the two photos


def both_ways(pairs: Pairs) -> Pairs:
    return pairs | {(j, i): pair.reversed() for (i, j), pair in pairs.items()}


def relate(first: Features, second: Features) -> Pair | None:
    """None if the photos show nothing in common."""
    return fit_pair(first, second, match(first, second))


def fit_pair(first: Features, second: Features, matches: Ints) -> Pair | None:
    """The motion that `matches` [M, 2] bear out, if any."""
    if len(matches) < LEAST_EVIDENCE:
        return None
    a, b = first.rays[matches[:, 0]], second.rays[matches[:, 1]]
    rivals = [motion for motion in _rival_motions(first, second, a, b) if _credit(first, second, motion)]
    if not rivals:
        return None
    agreeing = [agrees(a, b, motion, TOLERANCE) for motion in rivals]
    counts = [
        min(_cells(a[inliers]), _cells(b[inliers])) * _credit(first, second, motion)
        for inliers, motion in zip(agreeing, rivals, strict=True)
    ]
    best = int(np.argmax(counts))
    motion, inliers = rivals[best], agreeing[best]
    # Any pose fits five matches, and catches a share of the wrong ones.
    evidence = counts[best] - 5 - 0.015 * min(int((~inliers).sum()), 2 * counts[best])
    if evidence < LEAST_EVIDENCE:
        return None
    turn = _pure_rotation(a[inliers], b[inliers])
    return Pair(motion if turn is None else sphere.make_pose(turn, np.zeros(3)), matches[inliers], evidence)


def shared_points(first: Floats, second: Floats, pair: Pair) -> Floats:
    """Where the matched rays of `first` and `second` meet [P, 3], in the first camera's axes and in baselines."""
    if pair.same_spot:
        return np.zeros((0, 3))
    tracks = link([first, second], {(0, 1): pair.matches})
    return triangulate(tracks, np.array([np.eye(4), np.linalg.inv(pair.motion)]), TOLERANCE)[1]


def agrees(a: Floats, b: Floats, motion: Floats, tolerance: float) -> Mask:
    """Which ray pairs [M, 3] can meet in front of both cameras, within `tolerance` radians."""
    return _agrees(a @ motion[:3, :3].T, b, sphere.normalized(motion[None, :3, 3]), tolerance)[:, 0]


def _agrees(turned: Floats, b: Floats, headings: Floats, tolerance: float) -> Mask:
    """[M, D] for rays in shared axes and unit baselines `headings` [D, 3]."""
    toward_a, toward_b = turned @ headings.T, b @ headings.T
    miss = np.abs(np.cross(turned, b) @ headings.T) / np.sqrt(2 - toward_a**2 - toward_b**2 + 1e-12)
    same_side = (turned * b).sum(1)[:, None] > toward_a * toward_b - tolerance**2
    return (miss < tolerance / np.sqrt(2)) & same_side & (toward_b > toward_a - tolerance)


def _cells(rays: Floats) -> int:
    return len(np.unique(np.round(rays / CELL), axis=0))


def _rival_motions(first: Features, second: Features, a: Floats, b: Floats) -> list[Floats]:
    everything = np.ones(len(a), bool)
    motions = _solve(a, b, everything)
    # A tiled floor can outvote the rest of the room, so what the winner leaves over gets a second hearing.
    for motion in motions[:1]:
        motions += _solve(a, b, ~agrees(a, b, motion, 2 * TOLERANCE))
    # The walls leave four rotations, and with one of those two matches fix the baseline: enough among many wrong ones.
    samples = np.random.default_rng(0).integers(len(a), size=(2, 1500))
    for quarter in range(4):
        turned = a @ (second.axes @ Rotation.from_rotvec(quarter * np.pi / 2 * sphere.UP).as_matrix() @ first.axes.T).T
        normals = np.cross(turned, b)
        headings = sphere.normalized(np.cross(normals[samples[0]], normals[samples[1]]))
        headings *= np.sign(((b - turned)[samples[0]] * headings).sum(1))[:, None]
        some = slice(None, None, len(a) // 400 + 1)
        votes = _agrees(turned[some], b[some], headings, LOOSE).sum(0)
        motions += _solve(a, b, _agrees(turned, b, headings[[votes.argmax()]], LOOSE)[:, 0], trials=300)
    return motions


def _solve(a: Floats, b: Floats, among: Mask, trials: int = 3000) -> list[Floats]:
    """The motion [4, 4] that most of the chosen matches agree on, refined on all that do; or no motion."""
    options = pycolmap.RANSACOptions(max_error=TOLERANCE / np.sqrt(2), random_seed=0, confidence=0.999)
    options.min_num_trials, options.max_num_trials = 100, trials
    found = pycolmap.estimate_relative_pose(a[among], b[among], options) if among.sum() >= 8 else None
    if found is None:
        return []
    pose = found["cam2_from_cam1"]
    for _ in range(2):
        inliers = agrees(a, b, np.vstack([pose.matrix(), [0, 0, 0, 1]]), TOLERANCE)
        refined = pycolmap.refine_relative_pose(pose, a, b, inliers) if inliers.sum() >= 8 else None
        pose = refined["cam2_from_cam1"] if refined else pose
    return [sphere.make_pose(pose.rotation.matrix(), sphere.normalized(pose.translation))]


def _credit(first: Features, second: Features, motion: Floats) -> float:
    """What each match counts for, by how well `motion` lines up the photos' verticals."""
    lean = second.axes[:, 2] @ motion[:3, :3] @ first.axes[:, 2]
    if lean <= 0:
        return 0
    return LEANING if first.upright and second.upright and lean < np.cos(MOST_LEAN) else 1


def _pure_rotation(a: Floats, b: Floats) -> Floats | None:
    """The rotation [3, 3] that carries nearly all of `a` onto `b`, if there is one."""
    near = np.ones(len(a), bool)
    for _ in range(3):
        turn = Rotation.align_vectors(b[near], a[near])[0].as_matrix()
        misses = np.linalg.norm(a @ turn.T - b, axis=1)
        near = misses <= np.quantile(misses, 0.8)
    return turn if np.quantile(misses, 0.85) < STILL else None
