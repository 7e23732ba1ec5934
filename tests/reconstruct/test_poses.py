from dataclasses import replace
from itertools import combinations

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import synthetic
from pantheon360 import sphere
from pantheon360.events import SILENT
from pantheon360.geometry import epipolar
from pantheon360.geometry.bundle_adjustment import adjust_photos
from pantheon360.geometry.pose_graph import PoseGraph, moved
from pantheon360.geometry.tracks import link
from pantheon360.media.photos import open_photo
from pantheon360.reconstruct import pipeline
from pantheon360.reconstruct.layout import estimate_layout
from pantheon360.reconstruct.poses.features import Features, find_features
from pantheon360.reconstruct.poses.matching import match_guided
from pantheon360.reconstruct.poses.two_view import Matches, find_motions
from pantheon360.reconstruct.scene import Panorama, poses_of
from pantheon360.reconstruct.upright import Lines, find_camera_axes, find_lines
from synthetic import CONVENTIONS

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


def place(photos, poses=None, approximate=(), report=SILENT):
    panoramas = [
        Panorama(f"{k}.jpg", photo, None, poses and poses[k], approximate=k in approximate)
        for k, photo in enumerate(photos)
    ]
    scene = pipeline.Scene(panoramas, 1.6, report)
    pipeline.survey(scene)
    pipeline.place(scene)
    return scene.panoramas


def features_of(photo):
    lines = find_lines(photo, None)
    return find_features(photo, None, lines, find_camera_axes(lines, None)[0])


@pytest.fixture(scope="module")
def photos():
    return [synthetic.render(pose, 512).photo for pose in synthetic.POSES]


def test_photos_along_a_repeating_corridor_are_placed_in_their_own_bays(monkeypatch):
    monkeypatch.setattr(synthetic, "ROOM", np.array([[-1.3, -20, 0], [1.3, 20, 2.8]]))
    # The first and the last look most alike, and each step is over half a bay, so the nearest look-alike lies behind.
    truth = np.array([synthetic.pose_at(0.05 * (k % 2), y, yaw=k) for k, y in enumerate([0, 0.95, 2.0, 3.1])])
    pictures = [corridor(pose) for pose in truth]
    placed = place(pictures)
    assert [each.group for each in placed] == [0] * 4
    assert in_first_steps(poses_of(placed)) == pytest.approx(in_first_steps(truth), abs=0.1)


def test_drifting_clouds_that_pass_for_a_ceiling_do_not_join_two_places():
    clouds = cv2.GaussianBlur(np.float32(np.random.default_rng(0).normal(0, 120, (600, 600))), (0, 0), 2)
    x, y, z = np.moveaxis(sphere.ray_grid(512), -1, 0)

    def yard(seed, drift):
        sky = cv2.remap(clouds, 300 + drift + 50 * x / y, 300 + 50 * z / y, cv2.INTER_LINEAR) + 128
        ground = synthetic.render(synthetic.POSES[0], 512, seed).photo
        return np.where((y > 0.3)[..., None], sky.clip(0, 255).astype(np.uint8)[..., None], ground)

    scene = pipeline.Scene([Panorama(f"{seed}.jpg", yard(seed, 20 * seed), None) for seed in (0, 1)], 1.6, SILENT)
    pipeline.survey(scene)
    for each in scene.panoramas:
        each.layout = estimate_layout(each.photo, None, None, each.axes, outdoors=False)
    pipeline.place(scene)
    assert [each.group for each in scene.panoramas] == [0, 1]


def test_many_photos_of_one_room_join_although_most_pairs_are_never_matched():
    truth = np.array([synthetic.pose_at(x, y, yaw=x + y) for y in (-1.4, -0.5, 0.4) for x in np.linspace(-1.5, 1.5, 4)])
    placed = place([synthetic.render(pose, 256).photo for pose in truth])
    assert [each.group for each in placed] == [0] * len(truth)
    assert in_first_steps(poses_of(placed)) == pytest.approx(in_first_steps(truth), abs=0.05)


def test_two_photos_alone_get_their_baseline_in_metres(photos):
    solved = poses_of(place([photos[0], photos[2]]))
    assert sphere.relative(*solved) == pytest.approx(sphere.relative(*synthetic.POSES[::2]), abs=0.05)


def test_exact_poses_are_kept_rough_ones_refined_and_missing_ones_solved(photos):
    rough = synthetic.pose_at(1.3, 0.25, 1.5, yaw=2.0 + np.radians(14))
    extra = synthetic.pose_at(-0.3, -1.0, yaw=0.5)
    given = [*synthetic.POSES[:2], rough, None]
    solved = poses_of(place([*photos, synthetic.render(extra, 512).photo], given, approximate=[2]))
    assert np.array_equal(solved[:2], given[:2])
    assert solved[2:] == pytest.approx(np.array([synthetic.POSES[2], extra]), abs=0.02)


def test_an_exact_pose_that_the_photos_contradict_is_kept_and_named(photos, heard):
    given = [*synthetic.POSES[:2], synthetic.pose_at(1.0, -0.1, yaw=2.6)]
    assert np.array_equal(poses_of(place(photos, given, report=heard)), given)
    assert [each.partition(":")[0] for each in heard.warnings] == ["2.jpg"]


@pytest.mark.parametrize("convention", sorted(CONVENTIONS))
def test_a_convention_that_is_wrong_for_all_poses_is_converted(photos, convention):
    given = [CONVENTIONS[convention](pose) for pose in synthetic.POSES]
    assert poses_of(place(photos, given)) == pytest.approx(np.array(synthetic.POSES), abs=1e-6)


def test_a_camera_up_some_stairs_and_a_tilted_one_are_placed(photos):
    truth = np.array(
        [synthetic.POSES[0], synthetic.pose_at(0.3, 0.2, 2.2, 1), synthetic.pose_at(1.4, -0.6, 1.5, 2, 0.4)]
    )
    placed = place([photos[0], *(synthetic.render(pose, 512).photo for pose in truth[1:])])
    assert in_first_steps(poses_of(placed)) == pytest.approx(in_first_steps(truth), abs=0.02)


def test_a_very_small_copy_becomes_one_with_its_photo_and_a_blank_one_stands_apart(photos):
    placed = place([sphere.resize(photos[0], 256), photos[0], np.full_like(photos[0], 128)])
    assert [each.group for each in placed] == [0, 1]


@pytest.mark.parametrize("levelled", [False, True])
def test_a_recorded_roll_is_followed_unless_the_photo_was_levelled_since(levelled):
    """Rolled by 120°, a wall's axis lies nearer the camera's up than the true one does."""
    roll = Rotation.from_euler("z", 120, degrees=True).as_matrix()
    edges = np.random.default_rng(0).uniform(-3, 3, (300, 3))
    middles, directions = sphere.normalized(edges), np.eye(3)[np.arange(300) % 3]
    lines = Lines(sphere.normalized(np.cross(middles, directions)), middles, np.full(300, 0.1))
    up = find_camera_axes(lines if levelled else lines.rotated(roll), roll[:, 1])[0][:, 2]
    assert up == pytest.approx([0, 1, 0] if levelled else roll[:, 1], abs=0.01)


def test_a_mirrored_photo_is_named_and_not_joined(photos, heard):
    placed = place([photos[0], np.ascontiguousarray(photos[1][:, ::-1]), photos[2]], report=heard)
    assert [each.group for each in placed] == [0, 1, 0] and heard.warnings[0].startswith("1.jpg:")


@given(st.integers(0, 10**6))
def test_true_matches_agree_with_their_motion_and_not_with_its_mirror_or_another_size(seed):
    motion, a, b = synthetic.matched_rays(np.random.default_rng(seed), 50, 1.5)
    rotation, way = motion[:3, :3], motion[None, :3, 3]
    growth = np.log(np.linalg.norm(np.cross(b, way), axis=1) / np.linalg.norm(np.cross(a @ rotation.T, way), axis=1))
    table = np.float32(np.column_stack([a @ rotation.T, b, np.exp(2 * growth), np.ones(len(a))]))
    assert epipolar.inliers(table, way[0], 1e-3).all()
    assert not epipolar.inliers(table, -way[0], 1e-3).any()
    table[:, 6] *= 4
    assert not epipolar.inliers(table, way[0], 1e-3).any()


@given(st.integers(0, 10**6))
def test_a_pose_graph_closes_a_loop_and_ignores_a_false_edge(seed):
    random = np.random.default_rng(seed)
    truth = sphere.make_pose(Rotation.random(6, rng=random).as_matrix(), 3 * np.eye(6, 3) - 3 * np.eye(6, 3, -3))
    edges = np.array([*combinations(range(6), 2)])
    motions = np.linalg.inv(truth[edges[:, 1]]) @ truth[edges[:, 0]]
    motions[3, :3, 3] *= -1
    start = moved(truth, random.normal(0, 0.03, (6, 6)) * (np.arange(6) > 0)[:, None])
    solved = PoseGraph(edges, motions, np.tile([0.025, 0.045, 0.05], (len(edges), 1)), np.arange(6) == 0).relaxed(start)
    assert np.array_equal(solved[0], truth[0]) and solved == pytest.approx(truth, abs=0.02)


@given(st.integers(0, 10**6))
def test_guided_matching_finds_each_true_match_among_look_alikes(seed):
    random = np.random.default_rng(seed)
    motion, a, b = synthetic.matched_rays(random, 300, 2)
    looks = np.tile(sphere.normalized(random.normal(size=(100, 128)).astype(np.float32)), (3, 1))
    looks = [sphere.normalized(looks + np.float32(random.normal(0, 0.01, looks.shape))) for _ in range(2)]
    matches = match_guided(
        Features(a, looks[0], None, None, None, None, None, False, None),
        Features(b, looks[1], None, None, None, None, None, False, None),
        motion,
        1e-3,
    )
    assert len(matches) > 270 and (matches[:, 0] == matches[:, 1]).mean() > 0.99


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


def test_a_great_many_matches_overrule_lines_that_mislead(photos):
    first, second = map(features_of, photos[:2])
    level = sphere.LEVEL.T
    first, second = (
        replace(first, axes=level, upright=True),
        replace(second, axes=sphere.look(0, 0.2) @ level, upright=True),
    )
    best = find_motions(first, second, Matches.between(first, second))[0]
    assert best.matrix[:3, :3] == pytest.approx(sphere.relative(*synthetic.POSES[:2])[:3, :3], abs=0.01)


@pytest.mark.parametrize("tour", ["white-house", "showflat/inputs"])
def test_real_tours_are_placed_whole(outside_data, tour):
    files = sorted(outside_data.glob(f"scenes/{tour}/*.jpg"))
    placed = place([sphere.resize(open_photo(path).read().photo, 2048) for path in files])
    assert [each.group for each in placed] == [0] * len(files)
