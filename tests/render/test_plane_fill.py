"""Holes in the floor show floor, and holes in a wall show wall."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import synthetic
from pantheon360 import sphere
from pantheon360.cache.model import Cache, View
from pantheon360.media.camera import Camera
from pantheon360.pixels import Pixels
from pantheon360.render.reproject import Reprojector

WIDTH = 512
DOWN = Camera("flat", 96, 96, 70)
GREEN = np.uint8([0, 200, 0])


def striped(pose):
    """The room with green walls and a grey floor of boards, 25 cm to a light and a dark one."""
    distance, points, _ = synthetic.cast(pose, WIDTH)
    boards = 128 + 60 * np.sin((0.8 * points[..., :1] + 0.6 * points[..., 1:2]) * 2 * np.pi / 0.25)
    return Pixels(np.where(points[..., 2:] < 1e-3, boards, GREEN).astype(np.uint8), distance=distance)


def on_tripod(pose):
    """A magenta, masked tripod hides all within 22° of straight down."""
    pixels, mask = striped(pose), sphere.rotate(sphere.ray_grid(WIDTH), pose[:3, :3])[..., 2] > -np.cos(np.radians(22))
    pixels = replace(pixels, photo=np.where(mask[..., None], pixels.photo, np.uint8([255, 0, 255])), mask=mask)
    return Cache([View("", pose, WIDTH, lambda: pixels)])


@pytest.mark.parametrize("pitch", [0, 0.6])
def test_the_boards_go_on_under_a_tripod_however_the_camera_was_held(pitch):
    renderer = Reprojector(on_tripod(synthetic.pose_at(-0.5, -0.3, yaw=1, pitch=pitch)), DOWN)
    for pose in (synthetic.pose_at(-0.5, -0.3, pitch=-np.pi / 2), synthetic.pose_at(-0.2, -0.6, 1.3, 2, -1.4)):
        frame = renderer.render(pose)
        made, truth = frame.colour[~frame.seen], sphere.sample(striped(pose).photo, DOWN.rays())[~frame.seen]
        assert len(made) > 1500 and np.ptp(made, axis=1).max() < 20
        assert made.std() > 0.75 * truth.std() and np.corrcoef(made[:, 0], truth[:, 0])[0, 1] > 0.8


def test_behind_a_pillar_the_floor_has_its_texture_and_the_wall_has_none_of_it():
    home, pose = synthetic.pose_at(0.85, 0), synthetic.pose_at(1.7, 1.3)
    pixels = striped(home)
    frame = Reprojector(Cache([View("", home, WIDTH, lambda: pixels)]), WIDTH).render(pose)
    points, holes = synthetic.cast(pose, WIDTH)[1], sphere.erode(~frame.seen, 1)
    floor, wall = holes & (points[..., 2] < 1e-3), holes & (points[..., 1] > 2.49) & (points[..., 2] > 0.5)
    assert floor.sum() > 200 and wall.sum() > 200
    detail = np.abs(frame.colour[..., 0] - cv2.blur(frame.colour[..., 0].astype(np.float32), (9, 9)))
    assert detail[floor].mean() > 10 and detail[wall].mean() < 1


def panelled(pose, pillar=True):
    """The room with level boards on its walls, 40 cm to a light and a dark one. The rest is green."""
    distance, points, axis = synthetic.cast(pose, WIDTH, pillar)
    boards = 128 + 60 * np.sin(points[..., 2:] * 2 * np.pi / 0.4)
    on_walls = (axis != 2) & (distance == synthetic.cast(pose, WIDTH, pillar=False)[0])
    return Pixels(np.where(on_walls[..., None], boards, GREEN).astype(np.uint8), distance=distance)


@settings(max_examples=5)
@given(st.floats(-3, 3), st.floats(-0.5, 0.5))
def test_behind_a_pillar_the_walls_boards_run_on_however_the_camera_was_held(yaw, pitch):
    home, pose = synthetic.pose_at(0.85, 0, yaw=yaw, pitch=pitch), synthetic.pose_at(1.7, 1.3)
    pixels = panelled(home)
    frame = Reprojector(Cache([View("", home, WIDTH, lambda: pixels)]), WIDTH).render(pose)
    points = synthetic.cast(pose, WIDTH)[1]
    wall = sphere.erode(~frame.seen, 1) & (points[..., 1] > 2.49) & (np.abs(points[..., 2] - 1.4) < 1)
    made, truth = frame.colour[wall][:, 0], panelled(pose).photo[wall][:, 0]
    assert len(made) > 1000 and made.std() > 0.6 * truth.std() and np.corrcoef(made, truth)[0, 1] > 0.8


def test_someone_masked_in_front_of_a_window_leaves_sky_in_it_and_boards_beside_it():
    pose, sky = synthetic.pose_at(0, 0.5), np.uint8([90, 140, 255])
    pixels, (x, y, z) = panelled(pose, pillar=False), np.moveaxis(synthetic.cast(pose, WIDTH, False)[1], -1, 0)
    window, person = (y > 2.49) & (np.abs(x) < 1) & (z > 1.2), (y > 2.49) & (np.abs(x) < 0.2) & (np.abs(z - 1.2) < 1)
    photo = np.where(person[..., None], np.uint8([255, 0, 255]), np.where(window[..., None], sky, pixels.photo))
    masked = Pixels(photo, ~person, pixels.distance * ~window)
    made = Reprojector(Cache([View("", pose, WIDTH, lambda: masked)]), WIDTH).render(pose).colour
    assert np.abs(made[person & (z > 1.6)] - sky.astype(int)).mean() < 12
    under = person & (z < 0.8)
    assert np.corrcoef(made[under][:, 0], pixels.photo[under][:, 0])[0, 1] > 0.8
