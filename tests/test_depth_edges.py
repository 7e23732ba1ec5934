import numpy as np
import pytest

from pantheon360 import sphere
from pantheon360.depth_edges import DepthSteps

RAYS = sphere.ray_grid(512)


def test_a_floor_is_no_edge_however_flatly_it_is_seen_and_its_slant_is_known():
    down = -RAYS[..., 1]
    steps, floor = DepthSteps(down.clip(0)), down > 0.02
    assert (steps.nearer > 0.2 * down)[floor].any() and not steps.edges(0.02)[floor].any()
    aslant = floor & (down < 0.9)
    assert steps.slant()[aslant] == pytest.approx((np.sqrt(1 - down**2) / down)[aslant], rel=0.03)


@pytest.mark.parametrize(("share", "least", "found"), [(0.05, 0, True), (0.2, 0, False), (0.05, 0.1, False)])
def test_the_sides_of_a_step_are_told_apart_across_the_seam(share, least, found):
    inverse = np.ones((8, 16), np.float32)
    inverse[:, :4] = 1.1
    steps = DepthSteps(inverse)
    sides = [np.flatnonzero(test(share, least)[4]).tolist() for test in (steps.behind, steps.in_front, steps.edges)]
    assert sides == ([[4, 15], [0, 3], [0, 3, 4, 15]] if found else [[], [], []])
