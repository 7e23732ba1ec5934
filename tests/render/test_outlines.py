import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import synthetic
from pantheon360 import sphere
from pantheon360.cache.model import Cache, View
from pantheon360.pixels import Pixels
from pantheon360.render import outlines
from pantheon360.render.outlines import soften_rows, softening
from pantheon360.render.reproject import Reprojector

NOISE = np.random.default_rng(0).integers(0, 256, (40, 100, 3), np.uint8)


def softened(colour, inverse, map_pixel=4, parallax=100, wraps=True):
    soft = np.empty_like(colour)
    soften_rows(0, len(colour), soft, colour, inverse.astype(np.float32), softening(map_pixel, parallax, wraps))
    return soft


@given(st.floats(-0.004, 0.004), st.floats(-0.004, 0.004), st.floats(0.1, 40))
def test_a_plane_stays_sharp_however_it_slants(across, down, map_pixel):
    rows, columns = np.indices(NOISE.shape[:2])
    inner = np.s_[outlines.WIDEST : -outlines.WIDEST, outlines.WIDEST : -outlines.WIDEST]
    soft = softened(NOISE, 1 + across * columns + down * rows, map_pixel, wraps=False)
    assert (soft == NOISE)[inner].all()


@given(st.integers(0, 99), st.floats(2, 10))
def test_only_the_pixels_beside_an_outline_change_wherever_the_seam_is(turn, map_pixel):
    inverse = np.full(NOISE.shape[:2], 0.2)
    inverse[15:25, 30:60] = 1
    soft, reach = softened(NOISE, inverse, map_pixel), round(map_pixel - 1)
    changed = (soft != NOISE).any(-1)
    assert changed[15:25, 29:31].all() and not changed[:, : 30 - reach].any() and not changed[25 + reach :].any()
    turned = softened(np.roll(NOISE, turn, 1), np.roll(inverse, turn, 1), map_pixel)
    assert (turned == np.roll(soft, turn, 1)).all()
    assert (softened(NOISE, inverse, map_pixel, parallax=0) == NOISE).all()
    assert (softened(NOISE, inverse, map_pixel=1) == NOISE).all()


def test_a_slanted_outline_shows_less_of_a_coarse_map_s_steps(monkeypatch):
    def board(width):
        x, y, z = sphere.ray_grid(width).transpose(2, 0, 1)
        return (z < -0.7) & (x < 0.3 * y)

    photo = np.repeat(np.where(board(1024), 230, 20).astype(np.uint8)[..., None], 3, -1)
    pixels = Pixels(photo, None, np.where(board(256), 1, 8).astype(np.float32))
    cache = Cache([View("", synthetic.pose_at(0, 0, 1.5), 1024, lambda: pixels)])

    def steepest():
        colour = Reprojector(cache, 1024).render(synthetic.pose_at(0.1, 0, 1.5)).colour
        return np.abs(np.diff(colour[216:296, 470:540, 0].astype(int), axis=0)).max()

    soft = steepest()
    monkeypatch.setattr(outlines, "WIDEST", 0)
    assert soft < 0.6 * steepest()
