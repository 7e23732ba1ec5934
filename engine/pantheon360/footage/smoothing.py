"""A calm camera path that stays near a shaky one."""

import numpy as np
from scipy import linalg, ndimage, sparse
from scipy.spatial.transform import Rotation

from pantheon360 import sphere
from pantheon360.arrays import Floats

MOST_SHIFT = 0.25  # of the distance to the surroundings; farther, and a frame would not have seen enough
ROUNDS = 12
PASSES = 2  # one would leave a seventeenth of a sway of half the period, and two leave a sixtieth


def smooth_poses(poses: Floats, seconds: Floats, typical: Floats, period: float) -> Floats:
    """`poses` [N, 4, 4] without the sway that repeats within `period` seconds. Steady motion is kept to both ends.

    `typical` [N] is the inverse distance of the surroundings.
    """
    if len(poses) < 3:
        return poses
    quaternions = Rotation.from_matrix(poses[:, :3, :3]).as_quat()
    flips = np.where((quaternions[1:] * quaternions[:-1]).sum(1) < 0, -1, 1)
    quaternions[1:] *= np.cumprod(flips)[:, None]
    weights = np.ones(len(poses))
    rotations = Rotation.from_quat(_low_pass(quaternions, seconds, weights, period)).as_matrix()
    for _ in range(ROUNDS):
        positions = _low_pass(poses[:, :3, 3], seconds, weights, period)
        excess = np.linalg.norm(positions - poses[:, :3, 3], axis=1) * typical / MOST_SHIFT
        if excess.max() <= 1:
            break
        # Pulling on a stretch of the path bends it gently, where pulling on one frame would kink it.
        reach = 2 * round(0.25 / float(np.median(np.diff(seconds)))) + 1
        weights *= ndimage.maximum_filter1d(np.where(excess > 1, 1.5 * excess**2, 1).clip(1, 10), reach)
    return sphere.make_pose(rotations, positions)


def _low_pass(values: Floats, seconds: Floats, weights: Floats, period: float) -> Floats:
    """Whittaker's smoother on `values` [N, D] at uneven times. Its passes together halve a wave of that `period`."""
    steps = np.diff(seconds)
    before, after, spans = 1 / steps[:-1], 1 / steps[1:], np.gradient(seconds)
    bend = sparse.diags_array([before, -before - after, after], offsets=[0, 1, 2], shape=(len(steps) - 1, len(seconds)))
    strength = (2 ** (1 / PASSES) - 1) * (period / (2 * np.pi)) ** 4
    stiffness = bend.T @ sparse.diags_array(strength / spans[1:-1]) @ bend
    system = sparse.diags_array(weights * spans) + stiffness
    bands = [np.pad(system.diagonal(offset), (offset, 0)) for offset in (2, 1, 0)]
    # Solving for the change keeps the digits that a long path would take up.
    for _ in range(PASSES):
        values = values - linalg.solveh_banded(bands, stiffness @ values)
    return values
