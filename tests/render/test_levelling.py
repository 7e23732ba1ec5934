from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import synthetic
from pantheon360 import sphere
from pantheon360.cache.model import Cache
from pantheon360.media.camera import Camera
from pantheon360.render import levelling, warp
from pantheon360.render.canvas import NO_OFFSETS
from pantheon360.render.reproject import Reprojector

WIDTH, SHEEN = 512, 25
STEEPNESS = -sphere.ray_grid(WIDTH)[..., 1]
UNDER_TRIPOD = STEEPNESS > 0.97


@pytest.fixture(scope="module")
def glossy():
    """The first photo has a tripod. The second sees a sheen on the floor under it."""
    first, second = synthetic.room_cache(synthetic.POSES[:2], WIDTH, pillar=False).views
    points = synthetic.cast(second.pose, WIDTH, pillar=False)[1]
    sheen = SHEEN * (np.linalg.norm(points - [*first.pose[:2, 3], 0], axis=-1) < 1.2)
    masked = replace(first.read(), mask=~UNDER_TRIPOD)
    shiny = replace(second.read(), photo=np.uint8((second.read().photo + sheen[..., None]).clip(0, 255)))
    return Cache([replace(first, read=lambda: masked), replace(second, read=lambda: shiny)])


def test_the_floor_under_a_tripod_takes_the_tone_of_the_floor_around_it(glossy, monkeypatch):
    pose = synthetic.POSES[0]
    truth = synthetic.render(pose, WIDTH, pillar=False).photo.astype(int)
    errors = Reprojector(glossy, WIDTH).render(pose).colour - truth
    assert abs(errors[UNDER_TRIPOD].mean()) < 0.2 * SHEEN
    assert np.abs(errors[STEEPNESS < 0.9]).max() <= 1
    monkeypatch.setattr(warp, "seam_offsets", lambda *_: NO_OFFSETS)
    assert (Reprojector(glossy, WIDTH).render(pose).colour - truth)[UNDER_TRIPOD].mean() > 0.8 * SHEEN


def test_a_flat_view_is_levelled_as_the_sphere_is(glossy):
    down, camera = synthetic.pose_at(-0.9, -0.2, yaw=1, pitch=-np.pi / 2), Camera("flat", 40, 30, 20)
    around = Reprojector(glossy, WIDTH).render(down).colour
    flat = Reprojector(glossy, camera).render(down).colour
    assert abs(flat.mean() - sphere.look_up(around, camera.rays()).mean()) < 1.5


@given(st.floats(-np.pi, np.pi), st.floats(-np.pi / 2, np.pi / 2))
def test_the_blur_spreads_about_as_far_at_the_poles_and_the_seam_as_anywhere(yaw, pitch):
    cosines = sphere.ray_grid(128) @ sphere.look(yaw, pitch)[:, 2]
    angles = np.degrees(np.arccos(cosines.clip(-1, 1)))
    blurred = levelling._blurred(np.float32(angles < 20), 5)
    assert blurred[angles < 8].min() > 0.9 and blurred[angles > 36].max() < 0.1
