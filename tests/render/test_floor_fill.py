"""Holes in the floor show floor."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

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
