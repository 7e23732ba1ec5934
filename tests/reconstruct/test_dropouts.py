"""Holes in given depth: which are sky, and what the others become."""

from dataclasses import replace

import numpy as np
import pytest

import synthetic
from pantheon360 import sphere
from pantheon360.media.photos import Photo
from pantheon360.reconstruct.build import build_cache
from pantheon360.reconstruct.inputs import Inputs

WIDTH = 256
FAR_VIEW = synthetic.render(synthetic.pose_at(0, 0), WIDTH, seed=3).photo


def on_wall(points, rays):
    """Behind the first camera, and so across its seam."""
    return (points[..., 1] < -2.49) & (np.abs(points[..., 0] + 1.2) < 0.8) & (np.abs(points[..., 2] - 1.7) < 0.5)


def lamp(points, rays):
    return np.linalg.norm(points - [-0.5, 0, 2.8], axis=-1) < 0.3


def nadir(points, rays):
    return rays[..., 2] < -0.85


def zenith(points, rays):
    return rays[..., 2] > 0.85


def speckle(points, rays):
    return np.random.default_rng(int(points.sum()) % 99).random(points.shape[:2]) < 0.03


def roofless(points, rays):
    return points[..., 2] > 2.79


def distances(hole, paint=None, poses=synthetic.POSES):
    """The first photo's distances in its holes, as cached and in truth. `paint` colours the holes, by world rays."""
    shots = []
    for pose in poses[::-1]:
        pixels, rays = synthetic.render(pose, WIDTH), sphere.rotate(sphere.ray_grid(WIDTH), pose[:3, :3])
        where = hole(synthetic.cast(pose, WIDTH)[1], rays)
        photo = np.where(where[..., None], paint(rays), pixels.photo).astype(np.uint8) if paint else pixels.photo
        scanned = replace(pixels, photo=photo, distance=pixels.distance * ~where)
        shots.insert(0, Photo("a.png", WIDTH, lambda scanned=scanned: scanned, pose, has_depth=True))
    cached = build_cache(Inputs(shots)).views[0].read().distance
    assert where.any() and np.array_equal(cached[~where], pixels.distance[~where])
    return cached[where], pixels.distance[where]


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize(
    ("hole", "paint"),
    [(nadir, None), (zenith, None), (on_wall, None), (on_wall, lambda _: 10), (nadir, lambda _: 250)],
    ids=["nadir", "zenith", "glass", "dark screen", "white tripod"],
)
def test_a_surface_that_was_missed_takes_the_plane_around_it(hole, paint, count):
    cached, true = distances(hole, paint, synthetic.POSES[:count])
    assert np.abs(cached / true - 1).max() < 0.02


def test_specks_and_a_lamp_are_filled_where_other_photos_bear_that_out():
    for hole, paint in [(speckle, None), (lamp, lambda _: 255)]:
        cached, true = distances(hole, paint)
        assert (np.abs(cached / true - 1) < 0.05).mean() > 0.95


@pytest.mark.parametrize(
    ("hole", "paint", "count"),
    [
        (roofless, lambda _: 5, 1),
        (roofless, lambda _: (90, 140, 230), 3),
        (zenith, lambda _: (90, 140, 230), 3),
        (on_wall, lambda _: (90, 140, 230), 1),
        (on_wall, lambda rays: sphere.sample(FAR_VIEW, rays) // 2, 1),
        (on_wall, lambda rays: sphere.sample(FAR_VIEW, rays) // 2, 3),
    ],
    ids=["night", "day", "between towers", "window", "one view of a garden", "three views of a garden"],
)
def test_the_sky_stays_at_infinity(hole, paint, count):
    assert not distances(hole, paint, synthetic.POSES[:count])[0].any()
