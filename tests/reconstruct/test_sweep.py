"""The plane sweep."""

import pickle
from itertools import product
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.sweep_training import places, tours
from pantheon360 import sphere
from pantheon360.reconstruct.layout import estimate_layout
from pantheon360.reconstruct.scene import Proposal
from pantheon360.reconstruct.stereo.depth import FIRST_STAGES, match_tones
from pantheon360.reconstruct.stereo.model import find_open_air
from pantheon360.reconstruct.stereo.proposals import follow_proposals
from pantheon360.reconstruct.stereo.pyramid import COARSE, MIDDLE, Level
from pantheon360.reconstruct.stereo.segments import find_segments
from pantheon360.reconstruct.stereo.sweep import inference
from pantheon360.reconstruct.stereo.sweep.stage import start_sweep, sweep_planes
from pantheon360.reconstruct.stereo.sweep.volume import BINS, INFINITE, Volume, inverse_offsets, offset_numbers

UNSEEN_TOUR = 70  # the networks learned from the first 66, and from those over 99


@given(st.floats(-150, INFINITE))
def test_offset_numbers_undo_offsets(number):
    assert offset_numbers(inverse_offsets(np.array([number])))[0] == pytest.approx(number, abs=1e-6)


@pytest.mark.parametrize("indoors", [True, False])
def test_segments_are_alike_in_area_and_their_planes_lie_at_their_distances(indoors):
    segments = find_segments(np.full((128, 256, 3), 100, np.uint8))
    assert np.quantile(segments.areas, 0.95) < 1.6 * np.quantile(segments.areas, 0.05)
    skews = np.random.default_rng(0).uniform(-0.7, 0.7, (4, 8)).astype(np.float32)
    volume = Volume(segments, sphere.look(0.4, 0.1) @ sphere.LEVEL.T, skews, indoors)
    cells = volume.cells(np.arange(len(segments.areas)))
    inverses = (volume.planes(cells) * segments.centres[cells // (3 * BINS)]).sum(1)
    assert np.median(np.abs(inverses * np.exp(volume.log_distances.ravel()[cells]) - 1)) < 1e-5
    assert (volume.counts.sum(1) > 0).all() and (inverses > 0).all()


def test_narrowing_keeps_the_planes_in_range_and_leaves_no_segment_without_one():
    volume = Volume(find_segments(np.full((64, 128, 3), 100, np.uint8)), sphere.LEVEL.T, np.zeros((1, 2)), True)
    before, nearest = volume.possible, np.random.default_rng(0).uniform(-1, 3, volume.shape[0])
    volume.narrow(nearest, nearest + 0.3)
    in_range = before & (np.abs(volume.log_distances - nearest[:, None, None] - 0.15) <= 0.15)
    reached = in_range.any((1, 2))
    assert 0.2 < reached.mean() < 0.9
    assert (volume.possible[reached] == in_range[reached]).all() and (volume.possible == before)[~reached].all()


def border_cost(prices, first, second, gap):
    """By the axes of two planes, and the steps by which the second is farther at their border."""
    misfit = prices[inference.MISFIT] * abs(gap) if abs(gap) <= 6 else np.inf
    joined = (
        prices[inference.PARALLEL] * (gap != 0) if first == second else prices[inference.CREASE + 3 - first - second]
    )
    outlines = [prices[inference.FIRST_NEARER + first]] * (gap >= 0) + [prices[inference.SECOND_NEARER + second]] * (
        gap <= 0
    )
    return min(joined + misfit, min(outlines) + prices[inference.DEPTH] * abs(gap))


@given(st.integers(0, 10_000))
@settings(max_examples=30, deadline=None, derandomize=True)
def test_message_passing_is_exact_on_a_chain(seed):
    rng, borders = np.random.default_rng(seed), np.array([[0, 1], [1, 2]])
    shifts, prices = rng.integers(-3, 4, (2, 2, 3)), rng.uniform(0, 1, (2, 12)) * np.repeat([3, 0.3], [10, 2])
    allowed = [rng.integers(3, size=7) * BINS + rng.integers(50, 62, 7) for _ in range(3)]
    costs = np.full((3, 3 * BINS), inference.IMPOSSIBLE)
    np.put_along_axis(costs, np.array(allowed), rng.uniform(0, 2, (3, 7)), 1)

    def energy(cells):
        axes, places = np.divmod(cells, BINS)
        total = costs[np.arange(3), cells].sum()
        for (a, b), shift, price in zip(borders, shifts, prices, strict=True):
            total += border_cost(
                price, axes[a], axes[b], int(places[b] + shift[1, axes[b]] - places[a] - shift[0, axes[a]])
            )
        return total

    volume = SimpleNamespace(segments=SimpleNamespace(borders=borders), border_shifts=lambda: shifts)
    chosen = inference.choose_planes(volume, costs.reshape(3, 3, BINS), prices, 4) % (3 * BINS)
    assert energy(chosen) == pytest.approx(min(energy(np.array(each)) for each in product(*allowed)), abs=0.01)


@pytest.fixture(scope="module")
def swept():
    """A tour after one round, and the share of it that the layouts had right."""
    tour = tours.make_tour(UNSEEN_TOUR, most=2)
    level = Level(tour.panoramas)
    level.start(MIDDLE)
    match_tones(level)
    before = share_right(level, tour.truths)
    start_sweep(level)
    sweep_planes(level)
    return level, tour.truths, before


def errors(level, truths):
    return np.abs(np.log((np.array([each.published for each in level.states]) + 0.05) / (np.array(truths) + 0.05)))


def share_right(level, truths):
    return np.average((errors(level, truths) < 0.06).mean((0, 2)), weights=sphere.solid_angles(MIDDLE)[:, 0])


def test_the_sweep_mends_the_layouts_and_knows_where_it_is_right(swept):
    level, truths, before = pickle.loads(pickle.dumps(swept))
    sweep_planes(level)
    assert 1 - share_right(level, truths) < 0.75 * (1 - before)
    belief, right = np.array([each.belief for each in level.states]), errors(level, truths) < 0.06
    assert belief[right].mean() > belief[~right].mean() + 0.15


def test_a_networks_true_depth_gains_and_its_rubbish_changes_nothing(swept):
    def after(proposals):
        level = pickle.loads(pickle.dumps(swept[0]))
        for panorama, proposal in zip(level.panoramas, proposals, strict=True):
            panorama.proposal = None if proposal is None else Proposal(proposal)
        sweep_planes(level)
        return share_right(level, swept[1])

    noise = np.random.default_rng(0).normal(0, 0.5, (2, 8, 16)).astype(np.float32)
    rubbish = [np.exp(sphere.resize(each, MIDDLE, cv2.INTER_CUBIC)) for each in noise]
    plain = after([None, None])
    assert after(rubbish) == plain
    assert 1 - after([3 * each for each in swept[1]]) < 0.8 * (1 - plain)


def test_a_network_mends_what_matching_left_wrong_only_if_the_rest_agrees_with_it(swept):
    def after(proposals):
        level = pickle.loads(pickle.dumps(swept[0]))
        for panorama, proposal in zip(level.panoramas, proposals, strict=True):
            panorama.proposal = proposal
        follow_proposals(level)
        return np.array(level.inverses())

    def wrong(inverses):
        return (np.abs(inverses - swept[1]) > 0.06 * np.array(swept[1])).mean()

    before, unseen = np.array(swept[0].inverses()), np.zeros(swept[1][0].shape, bool)
    assert wrong(after([Proposal(3 * each) for each in swept[1]])) < 0.9 * wrong(before)
    assert (after([Proposal(each, seen=unseen) for each in swept[1]]) == before).all()
    noise = np.random.default_rng(0).normal(0, 0.5, (2, 8, 16)).astype(np.float32)
    assert (after([Proposal(np.exp(sphere.resize(each, MIDDLE, cv2.INTER_CUBIC))) for each in noise]) == before).all()


def test_out_of_doors_the_sweep_finds_what_stands_in_the_street_unless_it_doubts_itself(monkeypatch):
    tour = tours.make_tour(UNSEEN_TOUR, 2, places.varied_street)
    level = Level(tour.panoramas)
    for stage in FIRST_STAGES:
        stage(level)
    before, measured = share_right(level, tour.truths), np.array(level.inverses())
    with monkeypatch.context() as doubting:
        doubting.setattr(
            "pantheon360.reconstruct.stereo.sweep.stage.run_network", lambda _, signs, indoors: 0 * signs - 1
        )
        sweep_planes(level)
    assert (np.array(level.inverses()) == measured).all() and not level.swept
    sweep_planes(level)
    assert 1 - share_right(level, tour.truths) < 0.95 * (1 - before)
    assert (np.array([each.published for each in level.states])[np.array(tour.truths) == 0] < 0.01).mean() > 0.9


def test_features_that_tower_over_a_street_take_its_false_ceiling_away():
    tour = tours.make_tour(UNSEEN_TOUR, 2, places.varied_street)
    for panorama, truth in zip(tour.panoramas, tour.truths, strict=True):
        panorama.layout = estimate_layout(panorama.photo, None, None, panorama.axes, outdoors=False)
        rays = sphere.ray_grid(MIDDLE)
        high = (truth > 0) & (rays @ panorama.layout.up > 3 * truth * panorama.height)
        panorama.points = (rays[high] / truth[high, None])[:: high.sum() // 150]
    level = Level(tour.panoramas)
    level.start(COARSE)
    assert all(each.indoors for each in level.panoramas)
    find_open_air(level)
    assert not any(each.indoors for each in level.panoramas)


def test_a_ceiling_that_repeats_from_bay_to_bay_is_not_taken_for_sky():
    tour = tours.make_tour(UNSEEN_TOUR, 2)
    for panorama in tour.panoramas:
        rays = sphere.ray_grid(MIDDLE)
        overhead = rays[rays @ panorama.layout.up > 0.3]
        panorama.points = 1000 * overhead[:: len(overhead) // 150]
    level = Level(tour.panoramas)
    level.start(COARSE)
    find_open_air(level)
    assert all(each.indoors for each in level.panoramas)
