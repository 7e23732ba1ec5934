"""Robust least squares on a few neighbouring frames and the corners that they see.

A corner is held as a direction and an inverse distance. Unlike pycolmap's 3D points, that needs no parallax to start
from, so a camera may stand, only turn, or see nothing but the horizon.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from pantheon360 import sphere
from pantheon360.arrays import Floats, Ints

NEAREST = 8  # times the typical inverse distance
MOTION_DAMPING = 1e-3  # of one corner's pull; holds a frame that sees nothing


@dataclass
class Landmarks:
    ids: Ints  # [P] ascending
    origins: Floats  # [P, 3] where the camera was when it first saw each
    directions: Floats  # [P, 3] unit, from there, in world axes
    inverses: Floats  # [P] inverse distance from there

    def at(self, chosen: Ints) -> "Landmarks":
        return Landmarks(*(values[chosen] for values in vars(self).values()))

    def joined(self, later: "Landmarks") -> "Landmarks":
        return Landmarks(*map(np.concatenate, zip(vars(self).values(), vars(later).values(), strict=True)))

    def toward(self, positions: Floats) -> Floats:
        """From camera `positions` [..., 1, 3] to each landmark [..., P, 3], in units of its first distance."""
        return self.directions - self.inverses[:, None] * (positions - self.origins)


def locate(pose: Floats, landmarks: Landmarks, rays: Floats, typical: float, tolerances: Floats) -> Floats:
    """The pose [4, 4], near `pose`, that sees `landmarks` along `rays` [P, 3]. One step for each tolerance."""
    poses = pose[None]
    for tolerance in tolerances:
        misses, by_pose, _ = _linearise(poses, landmarks, rays[None], tolerance)
        slopes = by_pose.reshape(-1, 6)
        step = np.linalg.solve(slopes.T @ slopes + np.diag(_damping(typical)), -slopes.T @ misses.ravel())
        poses = _moved(poses, step[None])
    return poses[0]


def adjust(poses: Floats, fixed: int, landmarks: Landmarks, rays: Floats, typical: float, tolerances: Floats) -> Floats:
    """Better `poses` [F, 4, 4], but for the first `fixed`; `landmarks` improve in place.

    `rays` [F, P, 3] are zero where unseen. `typical` is an inverse distance, and `tolerances` are in radians.
    """
    free, count = len(poses) - fixed, len(landmarks.ids)
    expected, stiffness = landmarks.inverses, (tolerances[-1] / typical) ** 2
    for tolerance in tolerances:
        misses, by_pose, by_direction = _linearise(poses, landmarks, rays, tolerance)
        # A direction cannot grow along itself, so that third of its step stands for the inverse distance.
        along = landmarks.directions
        by_inverse = np.einsum("fpij,fpj->fpi", by_direction, landmarks.origins - poses[:, None, :3, 3] - along)
        by_point = by_direction + by_inverse[..., None] * along[:, None]
        stacked = by_point.swapaxes(0, 1).reshape(count, -1, 3)
        outer = along[:, :, None] * along[:, None]
        point_normal = stacked.swapaxes(1, 2) @ stacked + stiffness * outer + 1e-6 * (np.eye(3) - outer)
        point_pull = np.einsum("fpij,fpi->pj", by_point, misses)
        point_pull += (stiffness * (landmarks.inverses - expected))[:, None] * along
        inverse_normal = np.linalg.inv(point_normal)

        # The Schur complement leaves a system in the free poses alone.
        slopes = by_pose[fixed:].reshape(free, -1, 6)
        coupling = (by_point[fixed:].swapaxes(2, 3) @ by_pose[fixed:]).transpose(1, 2, 0, 3).reshape(count, 3, -1)
        weighted = (inverse_normal @ coupling).reshape(3 * count, -1)
        normal = -coupling.reshape(3 * count, -1).T @ weighted
        diagonal = np.arange(free)
        normal.reshape(free, 6, free, 6)[diagonal, :, diagonal] += slopes.swapaxes(1, 2) @ slopes
        normal += np.diag(np.tile(_damping(typical), free))
        pull = (misses[fixed:].reshape(free, 1, -1) @ slopes).ravel() - point_pull.ravel() @ weighted
        step = np.linalg.solve(normal, -pull)

        poses = np.concatenate([poses[:fixed], _moved(poses[fixed:], step.reshape(free, 6))])
        change = -np.einsum("pij,pj->pi", inverse_normal, point_pull + coupling @ step)
        nearer = (change * along).sum(1)
        landmarks.directions = sphere.normalized(along + change - nearer[:, None] * along)
        landmarks.inverses = (landmarks.inverses + nearer).clip(0, NEAREST * typical)
    return poses


def _damping(typical: float) -> Floats:
    return MOTION_DAMPING * np.repeat([1, typical**2], 3)


def _linearise(poses: Floats, landmarks: Landmarks, rays: Floats, tolerance: float) -> tuple[Floats, Floats, Floats]:
    """Weighted misses [F, P, 3], their slopes [F, P, 3, 6] by turn and shift, and [F, P, 3, 3] by direction."""
    toward, seen = landmarks.toward(poses[:, None, :3, 3]), rays @ poses[:, :3, :3].swapaxes(1, 2)
    lengths = np.sqrt(_dot(toward, toward)) + 1e-9
    toward /= lengths
    misses = toward - seen
    # Geman and McClure's loss, under which what moves on its own soon counts for nothing.
    weights = _dot(rays, rays) / (1 + _dot(misses, misses) / tolerance**2)
    by_direction = (np.eye(3) - toward[..., None] * toward[..., None, :]) * (weights / lengths)[..., None]
    by_turn = ((seen * weights) @ np.cross(np.eye(3), np.eye(3)[:, None]).reshape(3, 9)).reshape(by_direction.shape)
    by_pose = np.concatenate([by_turn, by_direction * -landmarks.inverses[:, None, None]], -1)
    return misses * weights, by_pose, by_direction


def _dot(a: Floats, b: Floats) -> Floats:
    return np.einsum("...i,...i", a, b)[..., None]


def _moved(poses: Floats, steps: Floats) -> Floats:
    turns = Rotation.from_rotvec(steps[:, :3]).as_matrix()
    return sphere.make_pose(turns @ poses[:, :3, :3], poses[:, :3, 3] + steps[:, 3:])
