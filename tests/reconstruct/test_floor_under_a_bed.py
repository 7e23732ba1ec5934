from types import SimpleNamespace

import numpy as np
import pytest

from pantheon360 import sphere
from pantheon360.reconstruct.ground import lower_to_floor
from pantheon360.reconstruct.scene import Panorama


@pytest.mark.parametrize(
    ("lowest", "ceiling", "scale"),
    [((1.68, 1.72), 1, 1 / 1.7), ((1.68, 1.72), 0, 1), ((1.2, 3), 1, 1), ((2.9, 3), 1, 1), ((0.98, 1.02), 1, 1)],
    ids=["a floor under a bed", "a slope out of doors", "reflections", "the storey below", "the floor itself"],
)
def test_a_group_is_scaled_by_its_lowest_level(lowest, ceiling, scale):
    rng, layout, group = np.random.default_rng(0), SimpleNamespace(plan=SimpleNamespace(ceiling=ceiling)), []
    for x in (0.0, 2.0):
        drops = np.concatenate([rng.normal(1, 0.01, 500), rng.uniform(-1, 1, 500), rng.uniform(*lowest, 60)])
        pose = sphere.make_pose(sphere.LEVEL, np.array([x, 0, 0]))
        points = sphere.to_camera(np.column_stack([rng.uniform(-3, 3, (len(drops), 2)), -1.6 * drops]), pose)
        group.append(Panorama("", None, None, pose, height=1.6, layout=layout, points=points))
    lower_to_floor(group)
    assert group[1].pose[0, 3] == pytest.approx(2 * scale, rel=0.01)
    assert np.median(group[1].points[:500, 1]) == pytest.approx(-1.6 * scale, rel=0.01)


def test_a_lower_garden_that_the_windows_show_is_not_the_floor():
    rng, layout, group = np.random.default_rng(0), SimpleNamespace(plan=SimpleNamespace(ceiling=1)), []
    for x in (0.0, 2.0):
        floor = np.column_stack([rng.uniform(-3, 3, (500, 2)), rng.normal(-1.6, 0.01, 500)])
        garden = np.column_stack([rng.uniform(-3, 3, 200), rng.uniform(7, 30, 200), rng.normal(-2.3, 0.02, 200)])
        pose = sphere.make_pose(sphere.LEVEL, np.array([x, 0, 0]))
        points = sphere.to_camera(np.vstack([floor, garden]), pose)
        group.append(Panorama("", None, None, pose, height=1.6, layout=layout, points=points))
    lower_to_floor(group)
    assert group[1].pose[0, 3] == 2
