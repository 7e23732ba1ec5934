"""What a photo shows straight stays straight."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import synthetic
from pantheon360 import sphere
from pantheon360.reconstruct.stereo.orientation import edge_directions
from pantheon360.reconstruct.stereo.straighten import straightened

WIDTH = 512
SQUARE = np.zeros((8, 16), np.float32)


def panelled(pose, along):
    """The photo, inverse distances and points of a room with stripes along one axis, and a dark pillar."""
    distance, points, axis = synthetic.cast(pose, WIDTH)
    stripes = 150 + 60 * np.sin((points.sum(-1) - points[..., along]) * 2 * np.pi / 0.4) * (axis != along)
    on_pillar = distance < synthetic.cast(pose, WIDTH, pillar=False)[0] - 1e-3
    photo = np.repeat(np.where(on_pillar, 20, stripes)[..., None], 3, -1).astype(np.uint8)
    return photo, sphere.inverted(distance), points


def noise(seed, sigma):
    smooth = sphere.blur(np.random.default_rng(seed).normal(size=(WIDTH // 2, WIDTH)).astype(np.float32), sigma)
    return smooth / smooth.std()


def straight(inverse, photo, pose, trust=0.0):
    return straightened(inverse, photo, np.full_like(inverse, trust), pose[:3, :3].T, SQUARE)


@settings(max_examples=6)
@given(st.floats(-3, 3), st.floats(-0.6, 0.6), st.sampled_from([0, 1, 2]))
def test_noise_along_lines_goes_and_the_truth_stays_however_the_camera_was_held(yaw, pitch, along):
    pose = synthetic.pose_at(-0.5, -0.3, yaw=yaw, pitch=pitch)
    photo, truth, _ = panelled(pose, along)
    lined = edge_directions(photo, pose[:3, :3].T, SQUARE)[..., along] > 0.5
    errors = np.abs(straight(truth * (1 + 0.02 * noise(0, 1.5)), photo, pose) / truth - 1)
    assert lined.mean() > 0.1 and np.median(errors[lined]) < 0.005  # from 0.0135
    assert np.quantile(np.abs(straight(truth, photo, pose) / truth - 1)[lined], 0.9) < 0.003


def test_notches_in_a_straight_outline_close():
    pose = synthetic.pose_at(0.2, 0)
    photo, truth, points = panelled(pose, 2)
    beside = (sphere.dilate(truth, 2) > 1.3 * truth) & (np.abs(points[..., 2] - 1.4) < 1)
    ragged = np.where(beside & (noise(1, 1.5) > 0.7), sphere.dilate(truth, 2), truth)
    before, after = ((np.abs(each / truth - 1) > 0.2).sum() for each in (ragged, straight(ragged, photo, pose)))
    assert before > 50 and after < before / 5  # which counts the floor and the ceiling beside the pillar too


def test_a_thing_that_crosses_the_lines_a_plain_photo_and_the_sky_are_left_alone():
    pose = synthetic.pose_at(0, 0)
    photo, truth, _ = panelled(pose, 2)
    rail = np.s_[120:128, 70:180]
    photo[rail], truth[rail], truth[:60] = (255, 0, 0), 2 * synthetic.cast(pose, WIDTH)[0][rail] ** -1, 0
    result = straight(truth, photo, pose)
    assert np.abs(result[rail] / truth[rail] - 1).max() < 0.02 and not result[:60].any()
    rough = truth * (1 + 0.02 * noise(0, 1.5))
    assert (straight(rough, 0 * photo, pose) == rough).all()


def test_what_matching_has_measured_keeps_its_relief():
    pose = synthetic.pose_at(0, 0)
    photo, truth, points = panelled(pose, 2)
    stepped = truth * np.where(points[..., 2] > 1.5, np.float32(1.06), np.float32(1))
    near_step = np.abs(points[..., 2] - 1.5) < 0.15
    measured, guessed = (np.abs(straight(stepped, photo, pose, each) / stepped - 1)[near_step] for each in (1.0, 0.0))
    assert np.median(measured) < 0.002 and np.median(guessed) > 0.01
