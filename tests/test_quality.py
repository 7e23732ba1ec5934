"""The quality benchmark: its truth, its scores, and one small place that the engine must get right."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from benchmarks.quality import scores
from benchmarks.quality.place import Label
from benchmarks.quality.scenes import KINDS, make_place, write_place
from benchmarks.quality.tracing import compile_scene, trace
from benchmarks.quality.trials import score_generated
from pantheon360 import sphere
from pantheon360.media import images


@pytest.fixture(scope="module")
def two_rooms(tmp_path_factory):
    """One photo in each, and a second in the first, so that stereo has something to measure."""
    place = make_place("home", 1, size=2)
    place.steps.clear()
    place.add_spot(0.6 * place.spots[0] + 0.4 * place.spots[1], after=0)
    return write_place(tmp_path_factory.mktemp("home"), place, seed=1, width=1024, views=1)


@pytest.mark.parametrize(("kind", "seed", "size"), [*((kind, 7, 3) for kind in KINDS), ("home", 2, None)])
def test_neighbouring_photos_see_each_other_and_stand_above_the_floor(kind, seed, size):
    """The last has a door in a corner."""
    place = make_place(kind, seed, size)
    scene, spots = compile_scene(place), np.array(place.spots)
    starts, ends = spots[np.transpose(place.steps)]
    ahead = trace(scene, starts, sphere.normalized(ends - starts), 0.01)
    assert ((ahead.solid < 0) | (ahead.distance > np.linalg.norm(ends - starts, axis=1))).all()
    below = trace(scene, spots, np.tile(-sphere.UP, (len(spots), 1)), 0.01)
    assert below.distance == pytest.approx(place.camera_height, abs=0.01)
    assert {place.solids[solid].label for solid in below.solid} == {Label.FLOOR}


def test_true_depth_and_poses_carry_a_photo_onto_the_true_view(two_rooms):
    pose, there = scores.true_poses(two_rooms)["00.jpg"], scores.true_poses(two_rooms, "truth")["00.jpg"]
    distance = np.load(two_rooms / "inputs/depth/00.npy")
    points = sphere.to_world(sphere.ray_grid(512) * distance[..., None], pose)
    photo, view = (
        sphere.resize(images.read_colour(two_rooms / part / "00.jpg")[0], 512) for part in ("inputs", "truth")
    )

    def broken(places):
        return scores.compare(sphere.sample(view, sphere.to_camera(places, there)), photo)[3]

    assert broken(points) < 0.6 * broken(pose[:3, 3] + 1.5 * (points - pose[:3, 3]))
    assert scores.depth_share(two_rooms, "00.jpg", 1.019 * distance) == 100
    assert scores.depth_share(two_rooms, "00.jpg", 1.021 * distance) == 0


@given(st.integers(0, 999), st.floats(0.1, 10))
def test_poses_are_scored_whatever_their_frame_and_each_fault_counts(seed, scale):
    rng = np.random.default_rng(seed)
    in_a_row = sphere.make_pose(Rotation.random(20, rng=rng).as_matrix(), np.outer(range(20), [3, 0, 0]))
    true = dict(enumerate(in_a_row))
    solved = dict(
        enumerate(scores.Alignment(Rotation.random(rng=rng).as_matrix(), scale, rng.normal(size=3))(in_a_row))
    )
    assert scores.score_poses(true, solved)["worst_m"] < 1e-6
    del solved[0]
    solved[9][2, 3] += 0.15 * scale
    solved[10][:3, :3] = solved[10][:3, :3] @ sphere.look(np.radians(1.5))
    row = scores.score_poses(true, solved)
    assert (row["poses_right"], row["placed"], row["scale"]) == (85, 19, pytest.approx(scale, rel=0.01))
    collapsed = {name: sphere.make_pose(pose[:3, :3], 1e-3 * rng.normal(size=3)) for name, pose in solved.items()}
    assert scores.score_poses(true, collapsed)["poses_right"] <= 10


def test_two_rooms_and_a_doorway_are_reconstructed(two_rooms, tmp_path):
    """Without PatchMatch this scores about 20 dB, with 8% broken."""
    row = score_generated(two_rooms, tmp_path)
    assert row["poses_right"] == 100 and row["scale"] == pytest.approx(1, abs=0.05), row
    assert row["psnr"] > 23.5 and row["broken"] < 5.5 and 0.85 < row["sharp"] < 1.15, row
    assert row["depth_right"] > 25, row
