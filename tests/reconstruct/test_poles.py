import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import synthetic
from pantheon360 import sphere
from pantheon360.reconstruct.stereo.poles import with_whole_poles

WIDTH = 512


def room_with_pole(pose, lowest):
    """The photo and inverse distances with a pole from `lowest` metres up, the pole's pixels, and its own inverses."""
    pixels, rays = synthetic.render(pose, WIDTH, pillar=False), sphere.rotate(sphere.ray_grid(WIDTH), pose[:3, :3])
    distance = 1.5 / np.hypot(rays[..., 0], rays[..., 1])
    heights = pose[2, 3] + distance * rays[..., 2]
    line = (np.abs(rays[..., 0] * distance) < 0.02) & (rays[..., 1] > 0) & (heights > 0) & (heights < 2.4)
    photo = np.where((line & (heights > lowest))[..., None], np.uint8(30), pixels.photo)
    found = np.where(line & (heights > 1.8), 1 / distance, 1 / pixels.distance).astype(np.float32)
    return photo, found, line, 1 / distance


@settings(max_examples=6)
@given(st.floats(-2.5, 2.5), st.floats(-0.1, 0.1))
def test_a_pole_found_only_at_its_top_is_carried_to_the_floor(yaw, pitch):
    pose = synthetic.pose_at(0, -2, yaw=yaw, pitch=pitch)
    photo, found, line, true = room_with_pole(pose, 0)
    whole = with_whole_poles(found, photo, pose[2, :3], 0.01)
    assert (np.abs(whole / true - 1)[line] < 0.05).mean() > 0.9
    assert (whole == found)[~sphere.dilate(line, 3)].all()


def test_what_only_hangs_there_gets_no_pole():
    pose = synthetic.pose_at(0, -2)
    photo, found, _, _ = room_with_pole(pose, 1.8)
    assert np.array_equal(with_whole_poles(found, photo, pose[2, :3], 0.01), found)
