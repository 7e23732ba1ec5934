"""Pose graph optimisation: the poses that best agree with measured relative poses."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.spatial.transform import Rotation

from pantheon360 import sphere
from pantheon360.arrays import Floats, Ints, Mask

OUTLYING = 2.5  # standard deviations, at which a measurement counts half under Cauchy's loss


@dataclass(frozen=True)
class PoseGraph:
    edges: Ints  # [E, 2] the numbers of two poses
    motions: Floats  # [E, 4, 4] from the first's axes to the second's
    deviations: Floats  # [E, 3] of each one's rotation and direction in radians, and of its baseline's logarithm
    fixed: Mask  # [N] the poses that may not move

    def normal_equations(self, poses: Floats) -> tuple[sparse.csr_array, Floats]:
        """Gauss-Newton's matrix [6N, 6N] and gradient [6N] at `poses` [N, 4, 4], for steps that `moved` takes."""
        first, second = poses[self.edges.T]
        turns = second[:, :3, :3] @ self.motions[:, :3, :3] @ first[:, :3, :3].swapaxes(1, 2)
        expected = np.einsum("eij,ej->ei", second[:, :3, :3], self.motions[:, :3, 3])
        lengths, way = np.linalg.norm(expected, axis=1)[:, None, None], sphere.normalized(expected)
        along = way[:, :, None] * way[:, None]
        by_turn, by_way, by_length = 1 / self.deviations.T[..., None, None]
        whitening = (along * by_length + (np.eye(3) - along) * by_way) / lengths
        offsets = first[:, :3, 3] - second[:, :3, 3]
        residuals = np.hstack(
            [
                Rotation.from_matrix(turns).as_rotvec() * by_turn[:, 0],
                np.einsum("eij,ej->ei", whitening, offsets - expected),
            ]
        )
        blocks = np.zeros((len(way), 2, 6, 6))
        blocks[:, 0, :3, :3], blocks[:, 1, :3, :3] = -np.eye(3) * by_turn, np.eye(3) * by_turn
        blocks[:, 0, 3:, 3:], blocks[:, 1, 3:, 3:] = whitening, -whitening
        blocks[:, 1, 3:, :3] = whitening @ np.cross(np.eye(3), offsets[:, None])
        weights = 1 / np.sqrt(1 + (residuals**2).sum(1) / OUTLYING**2)
        jacobian = sparse.bsr_array(
            (
                (blocks * weights[:, None, None, None]).reshape(-1, 6, 6),
                self.edges.ravel(),
                2 * np.arange(len(way) + 1),
            ),
            (6 * len(way), 6 * len(poses)),
        ).tocsr()
        return jacobian.T @ jacobian, (residuals * weights[:, None]).ravel() @ jacobian

    def joined(self, other: "PoseGraph") -> "PoseGraph":
        edges, motions = np.vstack([self.edges, other.edges]), np.vstack([self.motions, other.motions])
        return PoseGraph(edges, motions, np.vstack([self.deviations, other.deviations]), self.fixed)

    def relaxed(self, poses: Floats, steps: int = 8) -> Floats:
        for _ in range(steps if len(self.edges) else 0):
            normal, gradient = self.normal_equations(poses)
            poses = moved(poses, solved_step(normal + 0.01 * sparse.eye_array(len(gradient)), gradient, ~self.fixed))
        return poses


def solved_step(normal: sparse.sparray, gradient: Floats, free: Mask) -> Floats:
    """The step [6N] that moves only the `free` [N] poses."""
    step, chosen = np.zeros(len(gradient)), np.repeat(free, 6)
    if chosen.any():
        step[chosen] = sparse.linalg.spsolve(normal.tocsc()[:, chosen][chosen], -gradient[chosen])
    return step


def moved(poses: Floats, steps: Floats) -> Floats:
    """`poses` [N, 4, 4], each turned by a rotation vector and then shifted, both in world axes [N, 6] or [6N]."""
    turns, shifts = np.hsplit(steps.reshape(-1, 6), 2)
    return sphere.make_pose(Rotation.from_rotvec(turns).as_matrix() @ poses[:, :3, :3], poses[:, :3, 3] + shifts)
