"""Halls and churches, where a row of pictures and doors makes a clearer line than the far higher ceiling."""

import numpy as np
import pytest

from pantheon360 import sphere
from pantheon360.reconstruct.layout import estimate_layout


def hall(eaves, pitch, pictures_top):
    """A level photo under a pitched roof. Lengths are in camera heights, from the camera."""
    rays = sphere.ray_grid(1024)
    walls = np.maximum(rays[..., ::2] / [2.6, 1.9], rays[..., ::2] / [-3.1, -2.3]).max(-1)
    roof = (rays[..., 1] + pitch * np.abs(rays[..., 2])) / (eaves + 2.3 * pitch)
    inverses = np.stack([walls, -rays[..., 1], roof])
    (x, y, z), kind = np.moveaxis(rays / inverses.max(0)[..., None], -1, 0), inverses.argmax(0)
    framed = ((x + z) % 1.1 < 0.8) & (y < pictures_top) & (y > -0.3)
    grey = np.select([kind == 2, kind == 1, framed], [35 + 25 * (x % 0.5 < 0.2), 110, 60], 215)
    noise = np.random.default_rng(0).normal(0, 2, rays.shape)
    return sphere.blur((grey[..., None] + noise).astype(np.uint8), 0.7)


@pytest.mark.parametrize(("eaves", "pitch", "pictures_top"), [(0.7, 0, 0.35), (2.0, 0.4, 0.45), (2.4, 0.3, 0.8)])
def test_the_ceiling_is_not_taken_to_begin_above_the_pictures(eaves, pitch, pictures_top):
    plan = estimate_layout(hall(eaves, pitch, pictures_top), None, None, sphere.LEVEL.T, outdoors=False).plan
    assert 1 / plan.ceiling == pytest.approx(eaves, rel=0.1)
