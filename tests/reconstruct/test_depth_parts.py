"""The fine stages of stereo take a large tour a few photos at a time."""

import numpy as np

import synthetic
from pantheon360.reconstruct.scene import Panorama
from pantheon360.reconstruct.stereo import depth
from pantheon360.reconstruct.stereo.pyramid import Level


def test_each_view_is_measured_once_among_its_own_sources_and_few_others(monkeypatch):
    spots = np.random.default_rng(0).permutation(np.indices((10, 10)).reshape(2, -1).T)
    photo, inverse = np.zeros((8, 16, 3), np.uint8), np.full((8, 16), 0.3, np.float32)
    panoramas = [Panorama(str(spot), photo, None, synthetic.pose_at(*spot), height=1.6) for spot in spots]
    monkeypatch.setattr(Level, "layout_of", lambda *_: inverse)
    level, measured = Level(panoramas), []
    level.start(16)
    level.doubts, level.swept = list(range(100)), set(range(0, 100, 3))

    def stage(part):
        numbers = [panoramas.index(each) for each in part.panoramas]
        assert len(part.views) <= depth.MOST_AT_ONCE and len(numbers) < 3 * depth.MOST_AT_ONCE
        assert part.doubts == numbers and np.array_equal(part.poses, level.poses[numbers])
        assert {numbers[view] for view in part.swept} == level.swept & set(numbers)
        for view in part.views:
            assert [numbers[other] for other in part.sources[view]] == level.sources[numbers[view]]
            measured.append(numbers[view])
        part.resize(32)

    depth.in_parts(stage)(level)
    assert sorted(measured) == list(range(100))
    assert {state.planes.shape[1] for state in level.states} == {16}
