import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import synthetic
from pantheon360 import sphere
from pantheon360.events import SILENT
from pantheon360.media.photos import open_photo
from pantheon360.reconstruct.layout.sky import find_sky
from pantheon360.reconstruct.pipeline import STAGES, Scene
from pantheon360.reconstruct.scene import Panorama

WIDTH = 1024
RAYS = sphere.ray_grid(WIDTH)


def furnished(pose):
    """The synthetic room's photo and distances, with a tiled floor, panelled walls and a plain ceiling."""
    distance, points, axis = synthetic.cast(pose, WIDTH, pillar=False)
    level = axis == 2
    photo = np.array([[190, 170, 130], [165, 150, 120], [110, 75, 50], [215, 210, 200]])[
        axis + (level & (points[..., 2] > 1))
    ]
    joints = ((points[..., :2] + 0.23) % 0.7 < 0.03) & (np.arange(2) != axis[..., None])
    photo[joints.any(-1) & (points[..., 2] < 2.79)] //= 2
    return sphere.blur(photo.astype(np.uint8), 0.7), distance


def lay_out(photo, height=1.6, pose=None, mask=None):
    panorama = Panorama("photo", photo, mask, pose)
    scene = Scene([panorama], height, SILENT)
    for stage in STAGES:
        stage(scene)
    assert panorama.inverse.dtype == np.float32 and (panorama.inverse >= 0).all()
    return panorama


@settings(max_examples=4)
@given(st.floats(-1.8, 1.8), st.floats(-1.5, 1.5), st.floats(1.1, 1.8), st.floats(-3, 3), st.floats(-0.3, 0.3))
def test_a_room_gets_its_walls_floor_and_ceiling(x, y, height, yaw, pitch):
    pose = synthetic.pose_at(x, y, height, yaw, pitch)
    photo, distance = furnished(pose)
    found = lay_out(photo, height)
    assert found.pose[2] == pytest.approx(pose[2], abs=0.01)
    assert np.quantile(np.abs(found.inverse * distance - 1), 0.9) < 0.06


@pytest.mark.parametrize(
    "sky", [(90, 140, 220), (228, 230, 236), (240, 150, 90), (10, 12, 25)], ids=["blue", "overcast", "sunset", "night"]
)
def test_walls_stand_against_a_sky_at_infinity(sky):
    pose = synthetic.pose_at(0.5, -0.3, 2.0, yaw=1, pitch=0.2)
    photo, distance = furnished(pose)
    open_air = synthetic.cast(pose, WIDTH, pillar=False)[1][..., 2] > 2.79
    photo[open_air] = sky
    found = lay_out(photo, 2.0, pose)
    assert found.pose is pose and ((found.inverse == 0) == open_air).mean() > 0.99
    assert np.quantile(np.abs(found.inverse * distance - 1)[~open_air], 0.9) < 0.06


@pytest.mark.parametrize("paint", [(240, 150, 90), (10, 12, 25)])
def test_a_ceiling_of_a_sky_s_colour_stays_one_if_it_is_high_or_the_walls_share_it(paint):
    for height, painted_from in ((1.1, 2.79), (2.0, 0.01)):
        pose = synthetic.pose_at(0.5, -0.3, height)
        photo = furnished(pose)[0]
        photo[synthetic.cast(pose, WIDTH, pillar=False)[1][..., 2] > painted_from] = paint
        assert find_sky(photo, np.ones(photo.shape[:2], bool)) is None


@pytest.mark.parametrize("kind", ["black", "white", "noise", "tiny", "lower half"])
def test_a_picture_that_says_nothing_gets_a_floor_and_room_to_move(kind):
    noise = np.random.default_rng(0).integers(0, 256, (256, 512, 3), np.uint8)
    photo = {"black": 0 * noise, "white": 0 * noise + 255, "tiny": 0 * noise[:16, :32] + 99}.get(kind, noise)
    mask = sphere.ray_grid(512)[..., 1] < 0 if kind == "lower half" else None
    inverse = lay_out(photo, pose=synthetic.pose_at(0, 0), mask=mask).inverse
    assert inverse[-20:] == pytest.approx(1 / 1.6, rel=0.03)
    assert inverse[WIDTH // 4].max() < 0.6


@pytest.mark.parametrize(
    ("name", "outdoors"),
    [
        ("specimens/jfk.jpg", False),
        ("specimens/walrus.jpg", False),  # a blue ceiling
        ("scenes/white-house/entry-7.jpg", False),
        ("scenes/school/R0010940.jpg", True),  # overcast
        ("specimens/snow.jpg", True),  # branches, and ground as white as the sky
    ],
)
def test_ceilings_are_told_from_skies(outside_data, name, outdoors):
    pixels = open_photo(outside_data / name).read()
    inverse = lay_out(sphere.resize(pixels.photo, 2048), mask=sphere.resize_mask(pixels.mask, 2048)).inverse
    assert (np.median(inverse[RAYS[..., 1] > 0.9]) < 0.04) == outdoors


def test_a_plain_facade_that_reaches_overhead_is_not_sky():
    rise, side = RAYS[..., 1], RAYS[..., 0]
    photo = np.random.default_rng(0).integers(40, 120, (*rise.shape, 3), np.uint8)
    sky, facade = (rise > 0.1) & (side < 0.25), (rise > -0.2) & (side >= 0.25)
    photo[sky], photo[facade] = (110, 160, 240), (225, 205, 160)
    found = find_sky(photo, np.ones(rise.shape, bool))
    assert found[sky].mean() > 0.97 and found[facade].mean() < 0.02


def test_a_narrow_strip_of_sky_between_patterned_walls_is_found():
    photo = np.random.default_rng(0).integers(40, 120, (*RAYS.shape[:2], 3), np.uint8)
    sky = (RAYS[..., 1] > 0.1) & (np.abs(RAYS[..., 0]) < 0.15)
    photo[sky] = 240, 150, 90
    found = find_sky(photo, np.ones(sky.shape, bool), outdoors=True)
    assert found[sky].mean() > 0.9 and found[~sky].mean() < 0.03
