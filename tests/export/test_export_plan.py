from dataclasses import replace

import cv2
import numpy as np
import pytest

import synthetic
from pantheon360 import sphere
from pantheon360.cache.model import Cache, Link
from pantheon360.cache.ply import read_ply
from pantheon360.export import plan
from pantheon360.export.plan import draw_plan, photo_colour


def coloured(image, colour):
    return (image == colour).all(-1)[: -plan.FOOTER]


def dot(image, number):
    """The pixel at the middle of a photo's dot."""
    inside = cv2.distanceTransform(coloured(image, photo_colour(number)).view(np.uint8), cv2.DIST_L2, 5)
    return np.array(np.unravel_index(inside.argmax(), inside.shape)[::-1])


def moved(view, shift, **fields):
    return replace(view, pose=sphere.make_pose(view.pose[:3, :3], view.pose[:3, 3] + shift), **fields)


def test_photos_walls_links_and_the_scale_bar_agree():
    links = Link("00.png", "01.png", 0.9), Link("01.png", "02.png", 0.2)
    image = draw_plan(replace(synthetic.room_cache(), links=links))
    dots = [dot(image, number) for number in range(3)]
    scale = (dots[2] - dots[0])[0] / 2
    assert (dots[1] - dots[0]) / scale == pytest.approx([1, -0.3], abs=0.02)
    bar = (image[-plan.FOOTER // 2, : plan.GAP + round(scale) + 8] < 100).all(-1)
    assert bar.sum() == pytest.approx(scale, abs=6)  # 1 m
    wall = dots[1][0] + round(3 * scale)
    assert image[400:-400, wall - 2 : wall + 3].min() < 100 < image[400:-400, wall + 20 :].min()
    for colour, ends in ((plan.STRONG, dots[:2]), (plan.WEAK, dots[1:])):
        columns = np.nonzero(coloured(image, colour))[1]
        assert ends[0][0] <= columns.min() < columns.max() <= ends[1][0]


@pytest.mark.parametrize(("shift", "group"), [([9000, 0, 0], 1), ([0, 0, 3], 0)], ids=["groups", "storeys"])
def test_groups_and_storeys_lie_side_by_side(shift, group):
    (view,) = synthetic.room_cache(synthetic.POSES[:1]).views
    image = draw_plan(Cache([view, moved(view, shift, name="b\n" * 200, group=group)]))
    assert 600 < np.abs(dot(image, 1) - dot(image, 0)).max() < 1000


def test_a_point_cloud_has_a_plan(room_folder):
    assert coloured(draw_plan(Cache([], read_ply(room_folder / "points.ply"))), photo_colour(0)).sum() > 100
