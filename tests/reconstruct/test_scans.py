from dataclasses import replace

import numpy as np
import pytest

import synthetic
from pantheon360 import sphere
from pantheon360.media.photos import Photo
from pantheon360.reconstruct.build import build_cache
from pantheon360.reconstruct.inputs import Inputs

TRUTHS = [synthetic.render(pose, 512) for pose in synthetic.POSES]


def scanned(depth=lambda number, distance: distance, pose=lambda pose: pose):
    scans = [replace(each, distance=depth(number, each.distance.copy())) for number, each in enumerate(TRUTHS)]
    shots = [
        Photo("a.png", 512, lambda each=each: each, pose(at), True)
        for each, at in zip(scans, synthetic.POSES, strict=True)
    ]
    return build_cache(Inputs(shots)).views


def wrong_share(views):
    return np.mean(
        [np.abs(view.read().distance / truth.distance - 1) > 0.1 for view, truth in zip(views, TRUTHS, strict=True)]
    )


@pytest.mark.parametrize("convention", sorted(synthetic.CONVENTIONS))
def test_scans_tell_the_poses_convention(convention):
    views = scanned(pose=synthetic.CONVENTIONS[convention])
    assert np.array([view.pose for view in views]) == pytest.approx(np.array(synthetic.POSES), abs=1e-6)


def test_depth_in_millimetres_is_converted():
    assert scanned(lambda _, distance: distance * 1000)[0].read().distance == pytest.approx(
        TRUTHS[0].distance, rel=1e-5
    )


def test_rims_that_were_resampled_towards_zero_are_mended():
    rims = []

    def resampled(number, distance):
        holes = sphere.dilate(np.random.default_rng(number).random(distance.shape) < 4e-4, 5)
        share = sphere.blur(np.float32(~holes), 0.7).round(2)
        rims.append(((share > 0) & (share < 0.9)).mean())
        return distance * share

    assert wrong_share(scanned(resampled)) < np.mean(rims) / 8


def test_a_patch_that_the_other_scans_see_through_is_replaced():
    def floater(number, distance):
        distance[100:140, 215:265] *= 1 if number else 0.5
        return distance

    assert wrong_share(scanned(floater)) < 40 * 50 / (3 * 256 * 512) / 8


def test_a_pillar_that_the_scanner_missed_is_measured_from_the_photos():
    pillar = TRUTHS[0].distance < 0.9 * synthetic.cast(synthetic.POSES[0], 512, pillar=False)[0]
    missed = sphere.dilate(pillar, 12)
    distance = scanned(lambda number, distance: distance * (1 if number else ~missed))[0].read().distance
    assert (np.abs(distance / TRUTHS[0].distance - 1)[pillar] < 0.05).mean() > 0.8
    assert np.array_equal(distance[~sphere.dilate(missed, 8)], TRUTHS[0].distance[~sphere.dilate(missed, 8)])
