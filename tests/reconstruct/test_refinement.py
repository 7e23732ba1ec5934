"""The network that mends distances: what it is shown, what its outputs mean, and what its weights do."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

import synthetic
from benchmarks.refinement_training.lessons import make_lessons
from pantheon360 import sphere
from pantheon360.cache.tone import NEUTRAL
from pantheon360.reconstruct.layout import estimate_layout
from pantheon360.reconstruct.scene import Panorama
from pantheon360.reconstruct.stereo.pyramid import Level
from pantheon360.reconstruct.stereo.refinement import network
from pantheon360.reconstruct.stereo.refinement.candidates import COUNT
from pantheon360.reconstruct.stereo.refinement.estimate import WIDTH, Estimate, from_nearness, to_nearness
from pantheon360.reconstruct.stereo.refinement.evidence import AGREED, MISMATCH, PIERCED, SEEN, gather_evidence
from pantheon360.reconstruct.stereo.refinement.inputs import ALONG_X, Offer, prepare
from pantheon360.reconstruct.stereo.refinement.network import HOPS, PER_PIXEL, ROWS, SHAPE, WAYS
from pantheon360.reconstruct.stereo.refinement.stage import refine_distances


def true_estimate(pose):
    pixels = synthetic.render(pose, WIDTH, pillar=False)
    inverse = sphere.inverted(pixels.distance)
    return Estimate(pixels.photo, inverse > 0, inverse, np.ones_like(inverse), NEUTRAL, pose)


@given(st.floats(0, 5), st.floats(0.5, 3))
def test_nearness_turns_back_into_the_inverse_distance(inverse, height):
    assert from_nearness(to_nearness(np.float32(inverse), height), height) == pytest.approx(inverse, abs=1e-5)


@settings(max_examples=4, deadline=None)
@given(st.floats(-1, 1), st.floats(-1, 1), st.floats(-3, 3), st.floats(-0.5, 0.5))
def test_another_photo_backs_the_truth_sees_through_what_is_nearer_and_misses_what_is_farther(x, y, yaw, pitch):
    own, other = true_estimate(synthetic.pose_at(x, y, 1.4, yaw, pitch)), true_estimate(synthetic.pose_at(x + 0.8, y))
    tried = own.inverse * np.float32([1, 1.5, 0.7])[:, None, None]
    true, nearer, farther = np.median(gather_evidence(own, 1.6, tried, [other]), (2, 3)).T
    assert true[AGREED] > 0.8 and true[SEEN] > 0.8 and true[PIERCED] == 0
    assert nearer[PIERCED] > 0.8 and nearer[MISMATCH] > 1.5 * true[MISMATCH] and farther[SEEN] == 0
    assert not gather_evidence(own, 1.6, tried, [replace(other, usable=~other.usable)])[[SEEN, AGREED, PIERCED]].any()


@given(st.integers(0, 2), st.floats(-0.5, 0.5), st.floats(0.3, 2))
def test_a_plane_is_carried_flat_across_a_gap(axis, turn, inverse_offset):
    rays = sphere.rotate(sphere.ray_grid(WIDTH)[96:160, 224:288], sphere.look(turn, turn / 2))
    ways = np.roll(np.moveaxis(rays, -1, 0), axis + 1, 0)
    truth = to_nearness(inverse_offset * np.abs(ways[axis]), 1)
    candidates, outputs = np.repeat(truth[None], COUNT, 0), np.zeros((32, 32, SHAPE.outputs), np.float32)
    candidates[:, 24:40, 24:40] = to_nearness(np.float32(0), 1)
    outputs[..., 4 * (COUNT + axis) : 4 * (COUNT + axis + 1)] = 30
    outputs[..., 4 * PER_PIXEL + axis], outputs[12:20, 12:20, 4 * PER_PIXEL + axis] = 30, -30
    assert outputs[..., 4 * PER_PIXEL + 3 :].shape[-1] == 3 * len(HOPS) * WAYS
    verdict = network.read_outputs(outputs[None], Offer(candidates[None], ways[None]), np, special.softmax)
    assert np.abs(verdict.nearness[0] - truth).max() < 1e-3


@pytest.fixture(scope="module")
def lessons():
    return make_lessons(-3, 3)


def refined(own, hunches, others, surfaces):
    inputs, offer = prepare(own, hunches, others, surfaces)
    return offer.candidates[0, ROWS], network.judge(inputs, offer).nearness


def test_stereo_errs_less_in_a_place_that_the_network_has_not_learned_from(lessons):
    errors = [
        np.abs(np.array(refined(*each[:-1])) - to_nearness(each.truth, each.hunches.height)[ROWS]) for each in lessons
    ]
    before, after = np.minimum(errors, 0.3).mean((0, 2, 3))
    assert after < 0.93 * before


def test_swapping_the_rooms_axes_swaps_the_channels_that_training_swaps(lessons):
    own, hunches, *rest = lessons[0][:-1]
    hunches = replace(hunches, skews=0 * hunches.skews)
    turned = replace(hunches, axes=hunches.axes[:, [1, 0, 2]] * (1, -1, 1))
    first, second = (prepare(own, each, *rest)[0] for each in (hunches, turned))
    for channel in ALONG_X:
        second[[channel, channel + 1]] = second[[channel + 1, channel]]
    assert np.abs(first - second).max() < 0.01


def test_the_engine_and_the_trainer_run_one_network(lessons, tmp_path):
    torch = pytest.importorskip("torch")
    from benchmarks.refinement_training.examples import Example, make_example
    from benchmarks.refinement_training.fitting import batch_of, fit, losses, new_network

    example = Example(*(each[:, ROWS] for each in make_example(lessons[0])))
    batch, trainee = batch_of([example]), new_network(example)
    untrained = losses(trainee(batch.inputs.float()), batch).sum()
    trainee.load(network.WEIGHTS)
    outputs = trainee(batch.inputs.float())
    assert losses(outputs, batch).sum() < 0.9 * untrained
    verdict = network.read_outputs(outputs.detach(), Offer(batch.candidates, batch.ways), torch, torch.softmax)
    gaps = np.abs(verdict.nearness[0].numpy() - refined(*lessons[0][:-1])[1])
    assert np.quantile(gaps[:, 150:-150], 0.99) < 0.005

    fit(lessons[:1], 2, tmp_path / "weights.npz")
    trainee.load(tmp_path / "weights.npz")
    assert losses(trainee(batch.inputs.float()), batch).sum().item() == pytest.approx(untrained.item(), rel=0.3)


@pytest.mark.parametrize("column", [0, 200])
def test_a_floater_goes_also_on_the_seam_and_the_rest_stays(column):
    panoramas = [
        Panorama("", each.photo, None, each.pose, each.inverse, height=1.6, axes=each.pose[:3, :3].T)
        for each in map(true_estimate, synthetic.POSES)
    ]
    first = panoramas[0]
    first.layout = estimate_layout(first.photo, None, None, first.axes, False)
    level = Level(panoramas)
    level.start(WIDTH)
    level.active, level.sources[0], own = [0], [1, 2], level.states[0]
    floater = np.s_[115:135, np.arange(column - 10, column + 10)]
    own.planes[floater] *= 1.6
    own.sureness[floater] = 0
    refine_distances(level)
    errors = np.abs(level.inverses()[0] / first.inverse - 1)
    assert np.quantile(errors[floater], 0.9) < 0.03 and np.quantile(errors, 0.9) < 0.01
