"""Preset paths in the synthetic room, judged against its true walls."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import synthetic
from pantheon360 import sphere
from pantheon360.cache.model import Cache, Points
from pantheon360.choices import PRESETS
from pantheon360.errors import UserError
from pantheon360.paths import curves
from pantheon360.paths.camera_path import PathRequest
from pantheon360.paths.resolving import resolve_path
from pantheon360.paths.surfaces import Surfaces
from synthetic import pose_at

ROOM = synthetic.room_cache()
SURFACES = Surfaces(ROOM)
EITHER_SIDE_OF_THE_PILLAR = [pose_at(-0.8, 1.4), pose_at(2.2, 1.5)]


def true_clearance(positions):
    walls = np.minimum(positions - synthetic.ROOM[0], synthetic.ROOM[1] - positions).min()
    return min(walls, np.linalg.norm(positions - positions.clip(*synthetic.PILLAR), axis=1).min())


def planned(preset=None, **options):
    return resolve_path(PathRequest(preset, **options), ROOM, surfaces=SURFACES)


def extent(path):
    return np.ptp(path.positions, axis=0).max()


@pytest.mark.parametrize("preset", [preset for preset in PRESETS if preset != "tour"])
def test_presets_are_level_even_calm_and_clear(preset):
    path = planned(preset)
    speeds = 30 * curves.step_lengths(path.positions)
    assert speeds.max() / speeds.min() < 1.01
    assert 0.1 < speeds.mean() < 0.7
    assert np.allclose(path.poses[:, :3, 1], sphere.UP)
    assert true_clearance(path.positions) > 0.3
    assert extent(path) > 0.6
    assert path.closed == (preset in ("loop", "figure-eight")) == np.allclose(path.poses[0], path.poses[-1])
    assert np.linalg.norm(path.positions - path.control_points[:, None], axis=-1).min(1).max() < 0.02


def test_the_default_path_starts_as_the_first_photo_and_visits_the_others():
    path = planned()
    assert np.allclose(path.poses[0], synthetic.POSES[0])
    assert np.allclose(path.control_points, [pose[:3, 3] for pose in synthetic.POSES])


def test_photos_named_out_of_order_are_visited_along_the_way():
    cache = synthetic.room_cache([pose_at(x, -0.5) for x in (0.5, -2, 2, -1)], width=128)
    steps = np.diff(resolve_path(PathRequest("through"), cache).positions[:, 0])
    assert (steps < 0).all() or (steps > 0).all()
    assert abs(steps.sum()) == pytest.approx(4)


def test_through_goes_round_what_stands_between_two_photos():
    path = resolve_path(PathRequest("through"), synthetic.room_cache(EITHER_SIDE_OF_THE_PILLAR))
    assert np.allclose(path.positions[[0, -1]], [pose[:3, 3] for pose in EITHER_SIDE_OF_THE_PILLAR])
    assert true_clearance(path.positions) > 0.2
    assert curves.step_lengths(path.positions).sum() < 3.8


def test_through_finds_the_door_in_a_wall():
    y, z = np.mgrid[-2.5:2.5:0.02, 0:2.8:0.02].reshape(2, -1)
    wall = np.stack([0 * y, y, z], 1)[(np.abs(y + 1.3) > 0.45) | (z > 2.1)].astype(np.float32)
    ones = np.ones(len(wall), np.float32)
    rooms = synthetic.room_cache([pose_at(-1.2, 0.3), pose_at(1.2, 0.3), pose_at(2, -1)], pillar=False)
    cache = Cache(rooms.views, Points(wall, np.zeros(wall.shape, np.uint8), 0.02 * ones, ones))
    positions = resolve_path(PathRequest(), cache).positions
    assert positions[np.abs(positions[:, 0]) < 0.03, 1] == pytest.approx(-1.3, abs=0.2)


def test_open_ground_does_not_make_a_path_fast():
    x, y = np.mgrid[-60:60:0.4, -60:60:0.4].reshape(2, -1)
    ground, ones = np.stack([x, y, 0 * x - 1.6], 1).astype(np.float32), np.ones(len(x), np.float32)
    path = resolve_path(PathRequest(), Cache([], Points(ground, np.zeros(ground.shape, np.uint8), 0.3 * ones, ones)))
    assert np.allclose(path.positions[:, 2], 0)
    assert 0.2 < 30 * curves.step_lengths(path.positions).max() < 1


def test_forward_turns_away_from_a_wall_just_ahead():
    path = resolve_path(PathRequest("forward"), synthetic.room_cache([pose_at(-1.5, 2.3)]))
    assert true_clearance(path.positions) > 0.1
    assert np.ptp(path.positions[:, 0]) > 0.1


def test_photos_from_one_spot_get_a_small_loop():
    cache = synthetic.room_cache([pose_at(0, 0), pose_at(0, 0.001, yaw=1)])
    path = resolve_path(PathRequest(), cache)
    assert path.closed
    assert 0.3 < extent(path) < 0.5 * extent(planned("loop"))
    with pytest.raises(UserError, match="two or more places"):
        resolve_path(PathRequest("through"), cache)


def test_a_path_scales_with_a_cloud_and_keeps_its_duration():
    points = SURFACES.points
    clouds = [Points(points.positions * k, points.colours, points.radii * k, points.confidence) for k in (1, 50)]
    small, large = (resolve_path(PathRequest(), Cache([], cloud)) for cloud in clouds)
    assert true_clearance(small.positions) > 0.3
    assert np.allclose(small.positions * 50, large.positions, atol=1e-2)


@pytest.mark.parametrize("preset", ["s-curve", "loop"])
def test_facing_along_the_path(preset):
    path = planned(preset, facing="path")
    travel = sphere.normalized(np.diff(path.positions, axis=0))
    assert (np.sum(-path.poses[:-1, :3, 2] * travel, axis=1) > 0.99).all()
    assert np.allclose(path.poses[0], path.poses[-1]) == path.closed


def test_facing_a_target_turns_without_tilting():
    path = planned("loop", target=(2, 2, 0))
    assert np.allclose(-path.poses[:, :3, 2], sphere.normalized(([2, 2, 0] - path.positions) * [1, 1, 0]))


def test_a_vertical_move_has_no_direction_to_face():
    assert np.allclose(planned("rise", facing="path").poses, planned("rise").poses)


@given(st.lists(st.tuples(*[st.integers(-20, 20)] * 3), min_size=3, max_size=8, unique=True), st.booleans())
def test_a_curve_passes_its_knots_and_never_jumps(knots, closed):
    curve = curves.Curve(np.array(knots, float), closed)
    positions = curve.positions(500)
    step = curve.length / 499
    assert curves.step_lengths(positions).max() < 1.05 * step
    assert np.linalg.norm(positions - curve.knots[:, None], axis=-1).min(1).max() < step
    assert np.allclose(positions[[0, -1]], [knots[0], knots[0 if closed else -1]])


@pytest.mark.parametrize(
    ("options", "message"),
    [({"path": "spiral"}, "figure-eight"), ({"frames": 0}, "frames is 0"), ({"facing": "target"}, "go together")],
)
def test_bad_requests(options, message):
    with pytest.raises(UserError, match=message):
        PathRequest(**options)


def test_check_marks_the_frames_that_cross_a_surface_or_leave_what_was_seen(tmp_path, command, room_folder):
    poses = [synthetic.POSES[1], *EITHER_SIDE_OF_THE_PILLAR, pose_at(0.95, 2.1)]
    (tmp_path / "in.json").write_text(json.dumps({"frames": [{"transform_matrix": pose.tolist()} for pose in poses]}))
    done = command("path", room_folder, "--path", tmp_path / "in.json", "-o", tmp_path / "out.json", "--check")
    frames = json.loads((tmp_path / "out.json").read_text())["frames"]
    assert [frame["crosses_surface"] for frame in frames] == [False, False, True, False]
    assert frames[0]["unseen"] < 0.01 < 0.02 < frames[3]["unseen"]
    assert frames[0]["likely_wrong"] < frames[3]["likely_wrong"]
    assert any("crosses a surface" in event.get("message", "") for event in done["events"])


def test_a_written_path_can_be_read_back_at_another_length(tmp_path, command, room_folder):
    command("path", room_folder, "--path", "loop", "--facing", "path", "--frames", 49, "-o", tmp_path / "a.json")
    path = planned(tmp_path / "a.json", frames=97)
    assert path.closed
    assert np.allclose(path.poses, planned("loop", facing="path", frames=97).poses, atol=0.02)


@pytest.mark.parametrize("normalised", [False, True])
@pytest.mark.parametrize("origin", [0, 500])
def test_a_path_from_nerfstudio_s_viewer_comes_back_to_the_cache_s_coordinates(tmp_path, normalised, origin):
    shift = sphere.make_pose(np.eye(3), np.array([origin, 0, 0]))
    tilt = sphere.make_pose(Rotation.from_rotvec([0.2, 0, 0]).as_matrix(), np.zeros(3))
    level = [synthetic.pose_at(x, y) for x, y in ((-2, 0), (0, 1), (2, -1))]
    views = [replace(view, pose=shift @ tilt @ view.pose) for view in synthetic.room_cache(level, 32).views]
    way = np.array([synthetic.pose_at(x, 0.4, 1.5, yaw=x) for x in (-1.5, 0, 1)])
    stored = shift @ tilt @ way
    if normalised:  # levelled, less the cameras' mean, and over their largest coordinate
        stored = sphere.make_pose(way[:, :3, :3], (way[:, :3, 3] - [0, 0, 1.6]) / 2)
    frames = [{"camera_to_world": pose.ravel().tolist()} for pose in stored]
    (tmp_path / "a.json").write_text(json.dumps({"camera_path": frames}))
    assert np.allclose(resolve_path(PathRequest(tmp_path / "a.json"), Cache(views)).poses, shift @ tilt @ way)
