import tracemalloc

import numpy as np

import synthetic
from pantheon360.geometry.visibility import neighbours
from pantheon360.reconstruct import exposure
from pantheon360.reconstruct.poses.solve import ways_back


def test_one_far_photo_does_not_make_the_others_one_spot():
    poses = np.array([synthetic.pose_at(x, 0) for x in (0, 1, 2, 3, 5000)])
    assert neighbours(poses, 2)[:2] == [[1, 2], [0, 2]]


def test_matching_exposures_takes_memory_in_proportion_to_the_photos(monkeypatch):
    monkeypatch.setattr(exposure, "WIDTH", 16)
    count, pixels = 300, synthetic.render(synthetic.POSES[0], 16)
    poses = np.array([synthetic.pose_at(x, 0) for x in range(count)])
    maps = [[each] * count for each in (pixels.photo, 1 / pixels.distance, pixels.distance > 0)]
    exposure.match_exposures(*(each[:2] for each in maps), poses[:2])  # compiles
    tracemalloc.start()
    try:
        assert np.allclose(exposure.match_exposures(*maps, poses), 1)
        assert tracemalloc.get_traced_memory()[1] < 8 * (count * exposure.KNOTS) ** 2 / 2  # half a dense system
    finally:
        tracemalloc.stop()


def test_a_photo_after_a_dead_end_is_tried_along_the_way_back_and_not_in_side_rooms():
    links = [(0, 1), (1, 2), (1, 3), (2, 3), (3, 4), (5, 6)]  # 2 is a side room
    assert list(ways_back(np.array([0, 0, 0, 0, 0, 1, 1]), links)) == [
        ((4, 5), 0),
        ((3, 5), 1),
        ((1, 5), 2),
        ((0, 5), 3),
    ]
