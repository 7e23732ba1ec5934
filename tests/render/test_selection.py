"""Which photos a pose draws, in two rooms with a door between them, and in groups."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

import synthetic
from pantheon360 import sphere
from pantheon360.cache.model import Cache, View
from pantheon360.media.camera import Camera
from pantheon360.pixels import Pixels
from pantheon360.render.reproject import Reprojector
from pantheon360.render.selection import ViewSelector

WIDTH = 256
RED, BLUE = np.uint8([200, 0, 0]), np.uint8([0, 0, 200])


def home_view(x, y):
    """The room is parted at x = 0 into a red and a blue one, with a door where y is over 1.5."""
    pose = synthetic.pose_at(x, y, yaw=x)
    distance, points, _ = synthetic.cast(pose, WIDTH, pillar=False)
    share = x / (x - points[..., 0])
    blocked = (points[..., 0] * x < 0) & (y + share * (points[..., 1] - y) < 1.5)
    photo = np.where(np.where(blocked, x, points[..., 0])[..., None] < 0, RED, BLUE)
    # Low confidence lets what lies behind a surface show through it.
    pixels = Pixels(photo, None, np.where(blocked, share * distance, distance), np.full_like(distance, 0.3))
    return View(f"{x} {y}", pose, WIDTH, lambda: pixels)


# One photo of the red room, and four of the blue one that stand just behind the wall.
HOME = [home_view(-2.5, -1.5), *(home_view(0.5, y) for y in (-2.2, -1.6, -1.0, -0.4)), home_view(1.5, 2)]


def test_photos_behind_a_wall_take_nothing_from_the_one_in_the_room():
    pose = synthetic.pose_at(-0.5, -1.3)
    assert 0 not in ViewSelector(HOME, by_sight=False).select(pose[:3, 3])[0]
    chosen, nearness, _ = ViewSelector(HOME).select(pose[:3, 3])
    assert chosen[0] == 0 and nearness[0] > 0.95 and not {1, 2, 3} & set(chosen)
    assert (Reprojector(Cache(HOME), WIDTH).render(pose).colour[..., 2] > 20).mean() < 0.01


@pytest.mark.parametrize("camera", [WIDTH, Camera("flat", 128, 128, 100)])
def test_just_past_a_doorway_the_room_behind_does_not_show_through_the_wall(camera):
    pose, views = synthetic.pose_at(0.5, 1.8, yaw=-2.6), [home_view(-1.2, 2.1), home_view(2.0, 0.5)]
    truth = home_view(0.5, 1.8)
    rays = sphere.rotate(Camera.of(camera).rays(), truth.pose[:3, :3].T @ pose[:3, :3])
    blue = sphere.look_up(sphere.erode(truth.read().photo[..., 2] > 0, 4), rays)
    assert (Reprojector(Cache(views), camera).render(pose).colour[blue, 0] > 20).mean() < 0.01


def test_from_outside_a_place_is_drawn_as_a_cutaway():
    frame = Reprojector(Cache(HOME), Camera("flat", 64, 64, 30)).render(synthetic.pose_at(1.5, 0, 6, pitch=-np.pi / 2))
    assert frame.seen.mean() > 0.95 and np.median(frame.distance) == pytest.approx(6, rel=0.05)


def test_a_doorway_is_crossed_without_a_pop_and_each_photo_has_all_the_weight_at_home():
    selector, stops = ViewSelector(HOME), [HOME[0].pose[:3, 3], (-0.8, 2, 1.6), (0.8, 2, 1.6), HOME[4].pose[:3, 3]]

    def weights(position):
        chosen, nearness, presence = selector.select(position)
        return np.array([np.bincount(chosen, each, len(HOME)) for each in (nearness, presence)])

    def steps(places):
        return np.abs(np.diff([weights(position) for position in places], axis=0)).max((1, 2))

    # A jump would stay as large however finely its step is divided.
    places = np.vstack([np.linspace(*leg, 100) for leg in pairwise(stops)])
    for largest in np.argsort(steps(places))[-8:]:
        assert steps(np.linspace(places[largest], places[largest + 1], 30)).max() < 0.05
    for index, view in enumerate(HOME):
        assert weights(view.pose[:3, 3])[:, index] == pytest.approx(1, abs=1e-4)


def test_a_pose_draws_only_its_nearest_group():
    first, second = synthetic.room_cache(synthetic.POSES[::2], WIDTH).views
    white = Pixels(np.full((32, 64, 3), 255, np.uint8), distance=np.full((32, 64), 9, np.float32))
    invented = View("", second.pose, 64, lambda: white, invented=True, group=1)
    both = Reprojector(Cache([first, replace(second, group=1), invented]), WIDTH)
    pose = sphere.make_pose(first.pose[:3, :3], np.array([-0.2, 1.9, 1.5]))
    alone = Reprojector(Cache([first]), WIDTH).render(pose)
    assert not alone.seen.all() and np.array_equal(both.render(pose).colour, alone.colour)
    assert np.abs(both.render(second.pose).colour.astype(int) - second.read().photo).max() <= 1


def test_a_ramp_across_a_depth_edge_does_not_veil_what_another_photo_sees():
    true = synthetic.room_cache([synthetic.pose_at(0.85, -1), synthetic.pose_at(-1.5, 1.9)], 1024)
    first = true.views[0].read()
    ramped = sphere.inverted(sphere.blur(sphere.inverted(first.distance), 1.5))
    views = [replace(true.views[0], read=lambda: replace(first, distance=ramped)), true.views[1]]
    pose = synthetic.pose_at(-0.6, 1.9)
    made, truth = Reprojector(Cache(views), 512).render(pose), synthetic.render(pose, 512)
    assert (made.seen & (made.distance < 0.8 * truth.distance)).mean() < 0.005
