"""The network that reads surfaces from one photo."""

import numpy as np
import pytest

from benchmarks.single_view_training.photos import shoot_place
from benchmarks.single_view_training.windows import make_example
from pantheon360 import sphere
from pantheon360.reconstruct import unet
from pantheon360.reconstruct.layout import estimate_layout, single_view
from pantheon360.reconstruct.layout.furnishing import furnished
from pantheon360.reconstruct.layout.single_view import ACROSS_X, ACROSS_Y, FLOOR, SingleView

UNSEEN_PLACE = 1001  # the network learned from the first 280
RAYS = sphere.ray_grid(256)
WEIGHTS = sphere.solid_angles(256) * (np.abs(RAYS[..., 1]) < 0.9)


@pytest.fixture(scope="module")
def shots():
    return shoot_place(UNSEEN_PLACE, 6)


def true_log_inverses(shot):
    facing = np.take_along_axis(np.abs(RAYS[..., [1, 1, 1, 0, 2]]), shot.kinds[..., None].astype(int), -1)[..., 0]
    return np.log(facing) - shot.log_offsets


def test_it_reads_kinds_furniture_and_distances_in_a_place_that_it_never_saw(shots):
    scores = []
    for shot in shots:
        guessed = SingleView.of(shot.photo).along(RAYS)
        near = np.abs(guessed.likeliest - true_log_inverses(shot)) < 0.2
        maps = guessed.chances.argmax(-1) == shot.kinds, (guessed.structure > 0.5) == shot.structure, near
        scores.append([np.average(each, weights=WEIGHTS) for each in maps])
    assert (np.mean(scores, 0) > 0.8).all()


def test_a_quarter_turn_swaps_the_walls_and_keeps_the_floor_across_the_seam(shots):
    photo = shots[0].photo
    first, second = (SingleView.of(each).along(RAYS).chances for each in (photo, np.roll(photo, len(photo) // 2, 1)))
    second = np.roll(second, -len(RAYS) // 2, 1)
    assert np.abs(first[..., [FLOOR, ACROSS_X, ACROSS_Y]] - second[..., [FLOOR, ACROSS_Y, ACROSS_X]]).mean() < 0.03


def test_furnishing_brings_a_layout_nearer_the_truth_and_leaves_no_tear(shots):
    errors = []
    for shot in shots:
        layout = estimate_layout(shot.photo, None, None, sphere.LEVEL.T, outdoors=False)
        bare, full = np.log([layout.inverse, furnished(layout, shot.photo)])
        assert np.abs(np.gradient(full - bare)).max() < 0.08
        gaps = [np.abs(sphere.resize(each, 256) - true_log_inverses(shot)) for each in (bare, full)]
        errors.append([np.average(each, weights=WEIGHTS) for each in gaps])
    assert np.mean(errors, 0)[1] < 0.85 * np.mean(errors, 0)[0]


def test_the_engine_and_the_trainer_run_one_network_and_a_run_goes_on_from_its_weights(shots, tmp_path):
    torch = pytest.importorskip("torch")
    from benchmarks.single_view_training.fitting import fit, losses
    from benchmarks.unet_fitting import Network

    examples = [make_example(shot, np.random.default_rng(seed)) for seed, shot in enumerate(shots)]
    inputs, *truths = (torch.from_numpy(np.stack(each)) for each in zip(*examples, strict=True))
    network = Network(single_view.SHAPE)
    untrained = losses(network(inputs), *truths)
    network.load(single_view.WEIGHTS)
    outputs = network(inputs)
    assert outputs.detach().numpy() == pytest.approx(
        unet.run(single_view.SHAPE, unet.trained(single_view.WEIGHTS), inputs.numpy()), abs=2e-3
    )
    assert (losses(outputs, *truths) < 0.7 * untrained).all()

    network.save(tmp_path / "weights.npz")
    fit(shots, 3, tmp_path / "weights.npz", resume=True)
    network.load(tmp_path / "weights.npz")
    assert not torch.equal(network(inputs), outputs) and losses(network(inputs), *truths).sum() < untrained.sum() - 1
