import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import synthetic
from pantheon360 import sphere
from pantheon360.reconstruct.scene import Panorama
from pantheon360.reconstruct.stereo.consensus import agree_on_surfaces
from pantheon360.reconstruct.stereo.pyramid import Level

WIDTH = 256


def agreed(poses, stretch=1.0, change=lambda level: None):
    """The first photo's errors before and after, when its distances are stretched and the others' are true."""
    truths = [sphere.inverted(synthetic.cast(pose, WIDTH)[0].astype(np.float32)) for pose in poses]
    photo = np.zeros((WIDTH // 2, WIDTH, 3), np.uint8)
    level = Level(
        [Panorama("", photo, None, pose, truth, height=1.6) for pose, truth in zip(poses, truths, strict=True)]
    )
    level.start(WIDTH)
    level.active, own = [0], level.states[0]
    own.planes, own.sureness = own.planes / np.float32(stretch), 0 * own.sureness
    change(level)
    before = np.abs(level.inverses()[0] / truths[0] - 1)
    agree_on_surfaces(level)
    return before, np.abs(level.inverses()[0] / truths[0] - 1)


@settings(max_examples=8)
@given(st.floats(-1, 1), st.floats(-1.5, 0), st.floats(-3, 3), st.floats(-0.5, 0.5), st.sampled_from([0.93, 1.08]))
def test_a_guess_moves_onto_what_other_photos_measured_and_the_truth_stays(x, y, yaw, pitch, stretch):
    poses = [synthetic.pose_at(x, y, 1.2, yaw, pitch), *synthetic.POSES]
    before, after = agreed(poses, stretch)
    assert np.median(after) < 0.2 * np.median(before)
    assert np.quantile(agreed(poses)[1], 0.9) < 0.005


def test_what_stands_well_clear_of_the_others_surface_stays():
    before, after = agreed(synthetic.POSES, 0.6)
    assert (np.abs(after - before) < 1e-4).mean() > 0.95


def test_masked_pixels_have_no_say_and_the_sky_stays_at_infinity():
    def mask_others(level):
        for state in level.states[1:]:
            state.usable = np.zeros_like(state.usable)

    before, after = agreed(synthetic.POSES, 1.05, change=mask_others)
    assert np.allclose(before, after, atol=1e-5)
    assert (agreed(synthetic.POSES, np.inf)[1] == 1).all()
