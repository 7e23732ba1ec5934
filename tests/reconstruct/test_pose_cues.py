"""The pieces of evidence by which a pair's hypotheses are found and weighed."""

from dataclasses import replace
from datetime import datetime
from itertools import combinations
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image
from PIL.ExifTags import GPS
from PIL.TiffImagePlugin import IFDRational

import synthetic
from pantheon360 import sphere
from pantheon360.geometry.tracks import Tracks
from pantheon360.media.hints import Hints, read_hints
from pantheon360.reconstruct.poses import sift
from pantheon360.reconstruct.poses.assembly import LEAST_SCORE, Assembly
from pantheon360.reconstruct.poses.baselines import Triangulation, deviation_at, length_at, propagate
from pantheon360.reconstruct.poses.features import Features
from pantheon360.reconstruct.poses.hypotheses import Hypothesis
from pantheon360.reconstruct.poses.lengths import LENGTHS, WEIGHTS, log_likelihood, openness, point_cues
from pantheon360.reconstruct.poses.neighbours import agreeing_neighbours
from pantheon360.reconstruct.poses.pairs import Pairs
from pantheon360.reconstruct.poses.priors import Priors
from pantheon360.reconstruct.poses.two_view import Matches


@settings(max_examples=20)
@given(st.floats(28, 36), st.floats(28, 36), st.floats(2.4, 3.4))
def test_a_blob_is_found_at_its_place_and_size(x, y, sigma):
    rows, columns = np.indices((64, 64))
    blob = np.float32(100 * np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / (2 * sigma**2)))
    points = sift.detect(sift.scale_space(sift.blurred(blob, sift.SIGMA)))
    column, row, level, _ = points[points[:, 3].argmax()]
    assert (column, row) == pytest.approx((x, y), abs=0.1)
    assert sift.SIGMA * 2 ** ((level + 0.5) / sift.LEVELS) == pytest.approx(sigma, rel=0.1)


def test_descriptors_survive_a_turn_and_a_change_of_contrast_unless_they_are_upright():
    picture = sift.blurred(np.float32(np.random.default_rng(0).normal(0, 100, (96, 96))), 2.5)
    stacks = sift.scale_space(picture), sift.scale_space(np.ascontiguousarray(np.rot90(picture)) / 2 + 30)
    points = sift.detect(stacks[0])
    turned = np.column_stack([points[:, 1], 95 - points[:, 0], points[:, 2:]])

    def matched(upright):
        own, theirs = (sift.describe(*each, upright)[0] for each in zip(stacks, (points, turned), strict=True))
        return np.mean((own @ theirs.T).argmax(1) == np.arange(len(points)))

    assert len(points) > 20 and matched(False) > 0.9 and matched(True) < 0.2


def test_true_matches_on_a_wall_have_agreeing_neighbours_and_chance_ones_few():
    random = np.random.default_rng(0)
    points = random.uniform([-1, -1, -3], [1, 1, -3], (200, 3))

    def seen_from(position):
        distances, ahead = np.linalg.norm(points - position, axis=1), np.tile([0, 0, -1.0], (200, 1))
        rays = sphere.normalized(points - position)
        return Features(rays, None, 0.03 / distances, ahead, np.zeros(200, bool), None, sphere.LEVEL.T, True, None)

    photos, numbers = (seen_from([0, 0, 0]), seen_from([1.5, 0, 2])), np.arange(200)
    assert agreeing_neighbours(*photos, np.column_stack([numbers, numbers])).min() > 5
    assert agreeing_neighbours(*photos, np.column_stack([numbers, random.permutation(200)])).mean() < 1


def peaked(length, deviation):
    return -((np.log(LENGTHS / length) / deviation) ** 2) / 2


@given(st.floats(0.2, 20), st.floats(0.03, 0.3))
def test_a_baseline_and_its_deviation_are_read_from_a_peak(length, deviation):
    fit = peaked(length, deviation)
    assert length_at(fit, fit.argmax()) == pytest.approx(length, rel=1e-3)
    assert deviation_at(fit, fit.argmax()) == pytest.approx(deviation, abs=0.01)


def cues_of(points, flat, second_camera, on_the_floor=True):
    """Of `points` [M, 3] seen from one camera height over the origin. Only those of the floor count."""
    cameras = np.array([[0, 0, 1], second_camera], float)
    toward = (points - cameras[:, None]) / np.linalg.norm(cameras[1] - cameras[0])
    count, distances = len(points), np.linalg.norm(toward, axis=-1)
    beyond, floors = np.full((2, count), -9.0), np.full((2, count), on_the_floor)
    cues = point_cues(-toward[..., 2], beyond, distances, np.full(count, 0.01), np.ones(count), flat, floors)
    return dict.fromkeys(WEIGHTS, 0 * LENGTHS) | {name: cue for name, cue in cues.items() if "floor" in name}


@settings(max_examples=20)
@given(st.floats(4, 12), st.floats(0.25, 0.5))
def test_the_feet_of_walls_place_the_ground_where_paving_matches_a_stone_too_soon(length, shrink):
    random = np.random.default_rng(0)
    walls = random.uniform([0, 5, 0], [length, 7, 5], (400, 3))
    paving = random.uniform([0, -3, 1 - 1 / shrink], [length, 3, 1 - 1 / shrink], (400, 3))
    cues = cues_of(np.vstack([walls, paving]), np.arange(800) >= 400, [length, 0, 1])
    assert LENGTHS[log_likelihood(cues, 1).argmax()] == pytest.approx(length, rel=0.2)


@pytest.mark.parametrize("start", [0.6, 2.2], ids=["near the lower camera", "near the upper"])
def test_up_some_stairs_a_landing_is_the_upper_cameras_floor(start):
    random = np.random.default_rng(0)
    landing = random.uniform([start, -1, 0.35], [start + 0.8, 1, 0.35], (50, 3))
    walls = random.uniform([-1, 2, 0], [1, 2, 1.6], (50, 3))
    cues = cues_of(np.vstack([landing, walls]), np.arange(100) < 50, [3, 0, 1.35])
    assert LENGTHS[log_likelihood(cues, 0).argmax()] == pytest.approx(np.hypot(3, 0.35), rel=0.05)


@pytest.mark.parametrize(("seen_as_floor", "length"), [(True, 2.4), (False, 3)])
def test_a_lawn_below_the_windows_sets_the_baseline_only_if_it_looks_like_the_floor(seen_as_floor, length):
    random = np.random.default_rng(0)
    floor, lawn = (random.uniform([0, 1, z], [3, 2, z], (count, 3)) for z, count in ((0, 10), (-0.25, 60)))
    walls, kinds = random.uniform([0, 2, -0.25], [3, 2, 1.6], (600, 3)), np.repeat([0, 1, 2], [10, 60, 600])
    cues = cues_of(np.vstack([floor, lawn, walls]), kinds < 2, [3, 0, 1], (kinds == 0) | seen_as_floor)
    assert LENGTHS[cues["on the floor"].argmax()] == pytest.approx(length, rel=0.08)


@pytest.mark.parametrize(("top", "outdoors"), [(1.8, 0), (8, 1)])
@pytest.mark.parametrize("scale", [0.1, 3])
def test_how_high_points_rise_tells_a_sky_from_a_ceiling_at_any_scale(top, outdoors, scale):
    roofed = SimpleNamespace(layout=SimpleNamespace(plan=SimpleNamespace(ceiling=1.0)))
    drops = scale * (1 - np.linspace(0, top, 200))
    assert openness(roofed, roofed, drops, np.full(200, 0.01), np.ones(200)) == outdoors


@given(st.integers(0, 100))
def test_the_shares_of_matches_add_up_to_the_cells_that_they_cover(seed):
    random = np.random.default_rng(seed)
    rays = sphere.normalized(random.normal([0, 0, 5], 0.5, (200, 3)))
    matches = Matches(None, random.uniform(0.05, 1, 200), np.stack([rays, rays], 1), None, None)
    assert matches.shares().sum() == pytest.approx(matches.coverage(np.ones((1, 1)))[0])
    assert matches.shares().sum() < matches.weights.sum() / 2


def test_a_measured_baseline_corrects_the_guessed_ones_along_a_street_unless_it_is_not_trusted():
    points = np.random.default_rng(0).uniform([0, 4, 0], [12, 6, 3], (60, 3))
    positions, pairs = np.outer([0, 3, 8, 12], [1, 0, 0]), [(0, 1), (1, 2), (2, 3)]

    def triangulated(pair):
        toward = points[:, None] - positions[list(pair)]
        distances = np.linalg.norm(toward, axis=-1).T / np.ptp(positions[list(pair), 0])
        inliers = Matches(None, np.ones(60), sphere.normalized(toward), None, None)
        return Triangulation(None, inliers, distances, np.full(60, 0.01), np.zeros(60, bool), None, None, None)

    fits = [peaked(3, 0.02), peaked(2, 0.5), peaked(8, 0.5)]

    def lengths(trusted):
        return [LENGTHS[each.argmax()] for each in propagate(pairs, list(map(triangulated, pairs)), fits, trusted)]

    assert lengths([True] * 3) == pytest.approx([3, 5, 4], rel=0.03)
    assert lengths([False] * 3) == pytest.approx([3, 2, 8], rel=0.03)


def test_one_track_does_not_tie_two_photos_together():
    photos = [[0, 1]] * 3 + [[1, 2]] * 3 + [[0, 1, 2]]
    tracks = Tracks(np.repeat(range(7), list(map(len, photos))), np.concatenate(photos), np.zeros((15, 3)))
    assert tracks.corroborated(3).photo.tolist() == [0, 1] * 3 + [1, 2] * 3


WALK = [synthetic.pose_at(0, 16 * k, yaw=0.7 * k) for k in range(5)]


def priors_of(hints, pair, doubtful):
    """Of a `doubtful` hypothesis for `pair`, on a walk whose steps are all known."""
    in_heights = [sphere.make_pose(pose[:3, :3], pose[:3, 3] / 1.6) for pose in WALK]
    known = {(k, k + 1): [Hypothesis(sphere.relative(*in_heights[k : k + 2]), None, 0.1, 7)] for k in range(4)}
    hypothesis = doubtful(Hypothesis(sphere.relative(*(in_heights[k] for k in pair)), None, 0.1, 2.5))
    return Priors(hints, 1.6).applied(known | {pair: [*known.get(pair, []), hypothesis]})[pair][-1]


def test_the_order_helps_a_fair_hypothesis_and_never_joins_a_feeble_one():
    assert priors_of([Hints()] * 5, (1, 2), lambda each: each).total > LEAST_SCORE
    assert priors_of([Hints()] * 5, (1, 3), lambda each: each).total < LEAST_SCORE
    assert priors_of([Hints()] * 5, (1, 2), lambda each: replace(each, score=1.0)).total < LEAST_SCORE


@pytest.mark.parametrize(("distinct", "clusters"), [(1, 1), (0, 2)])
def test_two_doubtful_pairs_bear_each_other_out_unless_they_match_only_floors(distinct, clusters):
    def hypothesis(pair, score, distinct=1):
        return [Hypothesis(sphere.relative(*(WALK[k] for k in pair)), None, 0.1, score, distinct)]

    found = {(0, 1): hypothesis((0, 1), 9)} | {pair: hypothesis(pair, 2.5, distinct) for pair in [(0, 2), (1, 2)]}
    assert len(set(Assembly(Pairs([], []), found, {}, np.zeros(3, bool)).clusters)) == clusters


def test_the_clock_and_gps_name_neighbours_when_files_are_out_of_order():
    timed = [Hints(time=datetime(2020, 1, 1, 9, minute)) for minute in (0, 2, 4, 1)]
    located = [Hints(position=(x, 0, 6e6)) for x in (0, 20, 40, 10)]
    for hints in (timed, located):
        assert Priors(hints, 1.6).walks()[1] in ([(0, 3), (1, 3), (1, 2)], [(0, 3), (1, 2), (1, 3)])


@pytest.mark.parametrize(
    ("sound", "broken", "fault"),
    [
        (lambda k: Hints(heading=0.7 * k + 1), lambda k: Hints(heading=2.5 * k**2), np.diag([-1, 1, -1, 1])),
        (
            lambda k: Hints(position=(0, 16 * k, 6e6)),
            lambda k: Hints(position=(1, 90 * k**2, 6e6)),
            np.diag([1, 1, 1, 0.1]),
        ),
    ],
    ids=["compass", "GPS"],
)
def test_a_sensor_speaks_against_a_hypothesis_only_where_the_photos_have_proven_it(sound, broken, fault):
    def spoiled(each):
        return replace(each, motion=each.motion @ fault)

    assert priors_of([*map(sound, range(5))], (1, 3), lambda each: each).prior == 0
    assert priors_of([*map(sound, range(5))], (1, 3), spoiled).prior < 0
    assert priors_of([*map(broken, range(5))], (0, 2), spoiled).prior == 0


def test_hints_are_read_from_exif_and_damaged_ones_are_left_out(tmp_path):
    def saved(time, latitude):
        exif = Image.Exif()
        exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: time}
        exif[ExifTags.IFD.GPSInfo] = {
            GPS.GPSLatitudeRef: "S",
            GPS.GPSLatitude: latitude,
            GPS.GPSLongitudeRef: "E",
            GPS.GPSLongitude: (89, 60, 0),
            GPS.GPSImgDirection: 90,
        }
        Image.new("RGB", (8, 4)).save(tmp_path / "photo.jpg", exif=exif)
        return read_hints(tmp_path / "photo.jpg")

    hints = saved("2020:01:02 03:04:05", (30, 0, 0))
    assert hints.time == datetime(2020, 1, 2, 3, 4, 5) and hints.heading == pytest.approx(np.pi / 2)
    assert sphere.normalized(np.array(hints.position)) == pytest.approx([0, 0.75**0.5, -0.5])
    assert saved("    :  :     :  :  ", (IFDRational(0, 0),) * 3) == Hints(heading=hints.heading)
    (tmp_path / "photo.exr").write_bytes(b"no picture")
    assert read_hints(tmp_path / "photo.exr") == Hints()


def test_a_chance_hypothesis_far_off_in_the_same_direction_is_no_rival_of_a_measured_pair():
    poses = [synthetic.pose_at(0, way) for way in (0, 2, 4, 20)]
    found = {
        (i, j): [Hypothesis(sphere.relative(poses[i], poses[there]), None, 0.03, score)]
        for i, j, there, score in ((0, 1, 1, 9), (1, 2, 2, 9), (0, 2, 3, -1))
    }
    with mock.patch.object(Assembly, "_objection", return_value=0):
        assert set(Assembly(Pairs([], []), found, {}, np.zeros(3, bool)).joins) == {(0, 1), (1, 2)}


@pytest.mark.parametrize("seed", range(5))
def test_far_pairs_that_agree_on_short_lengths_do_not_outvote_a_chain_of_near_ones(seed):
    rng = np.random.default_rng(seed)
    poses = [synthetic.pose_at(0, way, yaw=rng.uniform(-3, 3)) for way in np.cumsum(rng.uniform(6.5, 7.5, 7))]
    found = {}
    for i, j in combinations(range(7), 2):
        motion = sphere.relative(poses[i], poses[j])
        if j - i > 2:
            motion[:3, 3] *= 0.42
        found[i, j] = [Hypothesis(motion, None, 0.03, 8 if j - i == 1 else 6)]
    with mock.patch.object(Assembly, "_objection", return_value=0):
        solved = Assembly(Pairs([], []), found, {}, np.zeros(7, bool)).poses
    assert sphere.relative(solved[0], solved[6]) == pytest.approx(sphere.relative(poses[0], poses[6]), abs=1)
