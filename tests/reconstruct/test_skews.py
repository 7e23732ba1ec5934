"""Rooms with a wall that is off square."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pantheon360 import sphere
from pantheon360.events import SILENT
from pantheon360.reconstruct import pipeline
from pantheon360.reconstruct.layout.skews import unskewed
from pantheon360.reconstruct.scene import Panorama

HEIGHT, WIDTH = 1.5, 1024
PAINTS = np.array([[200, 195, 185], [185, 185, 190], [210, 205, 200], [175, 180, 170], [110, 80, 60], [235, 235, 235]])


def photographed(position, degrees):
    """A plain room's photo, its inverse distances, and where it shows the skewed wall. Each wall has a picture."""
    skew = np.radians(degrees)
    normals = np.array([[np.sin(skew), np.cos(skew), 0], [1, 0, 0], [0, -1, 0], [-1, 0, 0], [0, 0, -1], [0, 0, 1]])
    pose = sphere.make_pose(sphere.LEVEL, np.append(position, HEIGHT))
    rays = sphere.rotate(sphere.ray_grid(2 * WIDTH), sphere.LEVEL)
    inverses = rays @ normals.T / ([1.9, 2.6, 2.0, 2.8, 0, 2.6] - normals @ pose[:3, 3])
    inverse, face = inverses.max(-1), inverses.argmax(-1)
    points = pose[:3, 3] + rays / inverse[..., None]
    along, up = np.cross(normals[face], points)[..., 2], points[..., 2]
    picture = (np.abs(along - 0.1 * face) < 0.4) & (np.abs(up - 1.6) < 0.3)
    shade = np.where(picture, 0.4 + 0.2 * np.sin(20 * along * up + face), np.where(up < 0.1, 0.7, 1))
    photo = sphere.resize((PAINTS[face] * np.where(face < 4, shade, 1)[..., None]).astype(np.uint8), WIDTH)
    return Panorama(str(position), photo, None, pose, width=WIDTH), inverse[::2, ::2], face[::2, ::2] == 0


def errors_on_the_wall(positions, degrees):
    panoramas, truths, walls = zip(*(photographed(each, degrees) for each in positions), strict=True)
    scene = pipeline.Scene(list(panoramas), HEIGHT, SILENT)
    for stage in (pipeline.survey, pipeline.place, pipeline.measure):
        stage(scene)
    return np.abs(np.array([each.inverse for each in panoramas]) / truths - 1)[np.array(walls)]


@pytest.mark.parametrize("degrees", [0, 8, -20, 40])
def test_one_photo_finds_the_wall(degrees):
    usual, most = np.quantile(errors_on_the_wall([(0.3, -0.2)], degrees), [0.5, 0.9])
    assert most < 0.07 and most - usual < 0.01


@pytest.mark.parametrize("degrees", [8, 40])
def test_two_photos_measure_the_wall(degrees):
    assert np.quantile(errors_on_the_wall([(-1.2, -0.2), (1.1, 0.3)], degrees), 0.9) < 0.03


@given(st.floats(-np.pi, np.pi), st.floats(-0.8, 0.8))
def test_a_bearing_along_a_skewed_wall_loses_the_skew(bearing, skew):
    turned = unskewed(np.array([np.sin(bearing), np.cos(bearing), 0.3]), np.array(skew))
    assert turned == pytest.approx([np.sin(bearing - skew), np.cos(bearing - skew), 0.3])
