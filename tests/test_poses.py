import cv2
import numpy as np
import pytest

import synthetic
from pantheon360 import sphere
from pantheon360.compiled import in_parallel
from pantheon360.events import Reporter
from pantheon360.reconstruct.poses.features import find_features
from pantheon360.reconstruct.poses.solve import solve_poses

BAY = 1.5  # metres


class Warnings(Reporter):
    def __init__(self):
        self.messages = []

    def warning(self, message):
        self.messages.append(message)


def corridor(pose, width=384):
    """Panelled bays along Y that differ only by faint stains."""
    _, points, axis = synthetic.cast(pose, 2 * width, pillar=False)
    x, y, z = points.transpose(2, 0, 1)
    around = np.float32(np.where(axis == 0, z + 3 * (x > 0), x + 7.5 + 3 * (z > 1)))
    random = np.random.default_rng(0)

    def blotches(along, cells):
        return cv2.remap(np.float32(random.normal(size=(400, 400))), around * cells, along * cells, cv2.INTER_LINEAR)

    joints = (y % BAY < 0.05) | (around % 1 < 0.04)
    grey = (128 + 45 * blotches(y % BAY, 7) + 12 * blotches(y + 20, 5)) * (1 - 0.8 * joints)
    return sphere.resize(np.dstack([grey.clip(0, 255).astype(np.uint8)] * 3), width)


def in_first_steps(poses):
    """Positions in the first camera's axes, with the distance to the second as the unit."""
    positions = sphere.to_camera(poses[:, :3, 3], poses[0])
    return positions / np.linalg.norm(positions[1])


@pytest.fixture
def in_corridor(monkeypatch):
    monkeypatch.setattr(synthetic, "ROOM", np.array([[-1.3, -20, 0], [1.3, 20, 2.8]]))
    return lambda poses: in_parallel(lambda pose: find_features(corridor(pose), None), poses)


def test_photos_along_a_repeating_corridor_are_placed_in_their_own_bays(in_corridor):
    # The first and the last look most alike, and each step is over half a bay, so the nearest look-alike lies behind.
    truth = np.array([synthetic.pose_at(0.05 * (k % 2), y, yaw=k) for k, y in enumerate([0, 0.95, 2.0, 3.1])])
    features = in_corridor(truth)
    solution = solve_poses(features, features.__getitem__, Warnings())
    assert solution.placed == [0, 1, 2, 3]
    assert in_first_steps(solution.poses) == pytest.approx(in_first_steps(truth), abs=0.1)

    # Given out of order, a photo is in its own bay or left out.
    order = [2, 0, 3, 1]
    solution = solve_poses([features[k] for k in order], lambda k: features[order[k]], Warnings())
    truth, made = truth[order][solution.placed], solution.poses[solution.placed]
    assert in_first_steps(made) == pytest.approx(in_first_steps(truth), abs=0.1)
