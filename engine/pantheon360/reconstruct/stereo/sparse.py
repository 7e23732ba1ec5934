"""A few sure points between posed photos that are too bent or too far apart for dense stereo."""

import numpy as np
from scipy.spatial import KDTree

from pantheon360 import sphere
from pantheon360.arrays import Floats
from pantheon360.reconstruct.layout.measured import Measured
from pantheon360.reconstruct.poses.features import Features
from pantheon360.reconstruct.poses.matching import match_guided
from pantheon360.reconstruct.poses.pairs import TOLERANCE

COMPANY = 3  # a match counts if this many others lie near it in both photos; chance matches come alone
NEAR = np.radians(7)
TWINS = np.radians(0.5)  # views overlap, and find one feature several times
ALONG = np.cos(np.radians(15))  # to the line between two cameras
GOOD_PARALLAX = np.radians(6)


def measure(first: Features, second: Features, motion: Floats) -> Measured:
    """What the second photo tells the first. `motion` [4, 4] leads from the first camera's axes to the second's."""
    matches = match_guided(first, second, motion, 2 * TOLERANCE)
    both = np.hstack([first.rays[matches[:, 0]], second.rays[matches[:, 1]] @ motion[:3, :3]])
    twins = KDTree(both).query_pairs(2 * TWINS, output_type="ndarray")
    both = np.delete(both, twins[:, 1], 0)
    own, theirs = np.hsplit(both[KDTree(both).query(both, [COMPANY + 1])[0][:, 0] < NEAR], 2)
    camera = np.linalg.inv(motion)[:3, 3]
    # Both photos see the same thing straight past one of them only if nothing stands between the two.
    past = np.minimum(*(np.abs(rays @ sphere.normalized(camera)) for rays in (own, theirs))) > ALONG
    in_sight = (past & ((own * theirs).sum(1) > 0)).sum() > COMPANY
    parallax = np.linalg.norm(np.cross(own, theirs), axis=1)
    sure = parallax > 2 * TOLERANCE
    distances = np.linalg.norm(np.cross(camera, theirs[sure]), axis=1) / parallax[sure]
    weights = np.minimum(parallax[sure] / GOOD_PARALLAX, 1) ** 2
    return Measured(own[sure] * distances[:, None], weights, camera[None][: int(in_sight)])
