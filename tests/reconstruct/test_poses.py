from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import synthetic
from pantheon360 import sphere
from pantheon360.events import SILENT
from pantheon360.geometry.bundle_adjustment import adjust_photos
from pantheon360.geometry.tracks import link
from pantheon360.kernels.jit import in_parallel
from pantheon360.media.photos import open_photo
from pantheon360.reconstruct.layout import lay_out
from pantheon360.reconstruct.layout.measured import NOTHING
from pantheon360.reconstruct.poses.features import THOROUGH, Features, add_features, find_features
from pantheon360.reconstruct.poses.matching import match_guided
from pantheon360.reconstruct.poses.pairs import relate
from pantheon360.reconstruct.poses.solve import solve_poses
from pantheon360.reconstruct.scene import Panorama
from pantheon360.reconstruct.stereo.sparse import measure

BAY = 1.5  # metres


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
    solution = solve_poses(features, features.__getitem__, SILENT)
    assert solution.placed == [0, 1, 2, 3]
    assert in_first_steps(solution.poses) == pytest.approx(in_first_steps(truth), abs=0.1)

    # Given out of order, a photo is in its own bay or left out.
    order = [2, 0, 3, 1]
    solution = solve_poses([features[k] for k in order], lambda k: features[order[k]], SILENT)
    truth, made = truth[order][solution.placed], solution.poses[solution.placed]
    assert in_first_steps(made) == pytest.approx(in_first_steps(truth), abs=0.1)


@given(st.integers(0, 10**6))
def test_guided_matching_finds_each_true_match_among_look_alikes(seed):
    random = np.random.default_rng(seed)
    motion, a, b = synthetic.matched_rays(random, 300, 2)
    looks = np.tile(sphere.normalized(random.normal(size=(100, 128)).astype(np.float32)), (3, 1))
    looks = [sphere.normalized(looks + np.float32(random.normal(0, 0.01, looks.shape))) for _ in range(2)]
    matches = match_guided(
        Features(a, looks[0], None, None, False), Features(b, looks[1], None, None, False), motion, 1e-3
    )
    assert len(matches) > 280 and (matches[:, 0] == matches[:, 1]).mean() > 0.99


def test_adjusting_recovers_poses_and_verticals_settle_a_roll_that_matches_leave_open():
    random, truth = np.random.default_rng(0), np.array([synthetic.pose_at(0, 0), synthetic.pose_at(0, 3, yaw=1)])
    start = truth.copy()
    start[1, :3, :3] = Rotation.from_euler("y", 1.5, degrees=True).as_matrix() @ truth[1, :3, :3]

    def error(points, noise, ups):
        rays = [sphere.normalized(sphere.to_camera(points, pose)) for pose in truth]
        rays = [sphere.normalized(each + random.normal(0, noise, each.shape)) for each in rays]
        tracks = link(rays, {(0, 1): np.column_stack([np.arange(len(points))] * 2)})
        made, true = (sphere.relative(*poses) for poses in (adjust_photos(tracks, start, ups, 0.05), truth))
        return np.degrees(Rotation.from_matrix(made[:3, :3].T @ true[:3, :3]).magnitude())

    assert error(random.uniform(-4, 4, (200, 3)), 1e-4, np.zeros((2, 3))) < 0.01
    down_the_hall = random.uniform([-0.3, 5, 1.3], [0.3, 6, 1.9], (30, 3))
    down_the_hall[::2, 1] -= 8
    assert error(down_the_hall, 0.006, truth[:, 2, :3]) < 0.5 < error(down_the_hall, 0.006, np.zeros((2, 3)))


def test_a_layout_takes_in_what_matched_features_measure():
    def photo(pose):
        """The pillar is redder than the room."""
        picture = synthetic.render(pose, 384).photo
        picture[on_pillar(pose), 1:] //= 3
        return picture

    def on_pillar(pose):
        return synthetic.cast(pose, 384)[0] < synthetic.cast(pose, 384, pillar=False)[0] - 0.01

    here, there = synthetic.pose_at(0.5, 0, yaw=1), synthetic.pose_at(1.1, 0)
    features = in_parallel(lambda pose: find_features(photo(pose), None), [here, there])
    measured = measure(*features, sphere.relative(here, there))
    assert measured.cameras == pytest.approx(sphere.to_camera(there[None, :3, 3], here), abs=1e-5)
    panorama = Panorama("", photo(here), None, here)
    lay_out(panorama, 1.6, measured)
    errors = np.abs(sphere.resize(panorama.inverse, 384) * synthetic.cast(here, 384)[0] - 1)
    assert np.median(errors) < 0.05 and np.median(errors[on_pillar(here)]) < 0.1


def test_a_layout_leaves_the_way_open_to_a_camera_in_sight():
    pose, far = synthetic.pose_at(0, 0), np.array([[1.0, 0, -7]])
    panorama = Panorama("", synthetic.render(pose).photo, None, pose)
    lay_out(panorama, 1.6, replace(NOTHING, cameras=far))
    beside = far + np.array([[-0.25, 0, 0], [0, 0, 0], [0.25, 0, 0]])
    assert (sphere.look_up(panorama.inverse, beside) < 1 / 7.1).all()


def test_bare_rooms_far_apart_are_all_placed_and_not_taken_for_a_corridor(outside_data):
    photos = [
        sphere.resize(open_photo(path).read().photo, 2048)
        for path in sorted(outside_data.glob("scenes/white-house/*.jpg"))
    ]
    features = [add_features(find_features(photo, None), photo, None, THOROUGH) for photo in photos]
    assert solve_poses(features, features.__getitem__, SILENT).placed == [0, 1, 2, 3]


def test_a_great_many_matches_overrule_lines_that_mislead():
    first, second = (find_features(synthetic.render(pose, 512).photo, None) for pose in synthetic.POSES[:2])
    level = sphere.LEVEL.T
    pair = relate(
        replace(first, axes=level, upright=True), replace(second, axes=sphere.look(0, 0.2) @ level, upright=True)
    )
    assert pair.motion[:3, :3] == pytest.approx(sphere.relative(*synthetic.POSES[:2])[:3, :3], abs=0.01)
