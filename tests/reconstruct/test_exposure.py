import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import synthetic
from pantheon360 import sphere
from pantheon360.reconstruct.exposure import WIDTH, match_exposures


@settings(max_examples=8)
@given(st.floats(0.75, 1.3), st.floats(0.9, 1.1), st.floats(0, 0.3))
def test_a_thing_that_only_one_photo_has_there_does_not_tint_it(gain, warmth, share):
    poses, gains = np.array(synthetic.POSES[:2]), gain * np.array([warmth, 1, 1 / warmth])
    first, second = (synthetic.render(pose, WIDTH, pillar=False) for pose in poses)
    tinted = second.photo * gains
    tinted[:, np.arange(WIDTH) % 64 < 64 * share] *= [1, 0.7, 0.55]
    photos, inverses = [first.photo, tinted.clip(0, 255).astype(np.uint8)], [first.distance, second.distance]
    usable = [np.ones_like(first.distance, bool)] * 2
    own, theirs = match_exposures(photos, list(map(sphere.inverted, inverses)), usable, poses)
    assert np.allclose(theirs[4] / own[4], gains, rtol=0.025)
