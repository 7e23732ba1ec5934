"""What carries the camera is masked whole, and no ground further than a few degrees from it."""

import cv2
import numpy as np
import pytest

import synthetic
from pantheon360 import sphere
from pantheon360.reconstruct.rig import WIDTH, mask_rigs
from pantheon360.reconstruct.scene import Panorama
from pantheon360.reconstruct.tripod import find_tripods

RAYS = sphere.ray_grid(512)
ANGLE = np.degrees(np.arccos(-RAYS[..., 1]))  # from the nadir
X, Z = (ANGLE * RAYS[..., axis] / np.hypot(RAYS[..., 0], RAYS[..., 2]) for axis in (0, 2))
RIGS = {
    "a head with a handle": ((np.abs(X) < 16) & (np.abs(Z) < 12)) | ((np.abs(X - 6) < 3) & (Z > 0) & (Z < 42)),
    "a huge head": (np.abs(X) < 38) & (np.abs(Z) < 27),
    "a small head": np.hypot(X - 2, 1.5 * Z) < 9,
}


@pytest.fixture(scope="module")
def room():
    return [synthetic.render(pose, 512) for pose in synthetic.POSES]


def masks_of(photos, poses=synthetic.POSES):
    panoramas = [Panorama("", photo, None, pose, height=1.6) for photo, pose in zip(photos, poses, strict=False)]
    mask_rigs(panoramas)
    return [~each.usable(WIDTH)[::2, ::2] for each in panoramas]


def painted(photo, where, colour=(20, 20, 25)):
    return np.where(where[..., None], np.uint8(colour), photo)


def assert_tight(mask, rig, degrees):
    assert mask[rig].all()
    area = sphere.solid_angles(512) * (2 * np.pi / 512) ** 2
    near = RAYS[mask & ~rig] @ RAYS[rig & ~sphere.erode(rig, 1)].T > np.cos(np.radians(degrees))
    assert np.broadcast_to(area, mask.shape)[mask & ~rig][~near.any(1)].sum() < 0.02


@pytest.mark.parametrize("name", RIGS)
def test_a_rig_of_any_size_is_masked_however_each_photo_was_turned(room, name):
    rigs = [np.roll(RIGS[name], turn, 1) for turn in (0, 150, 333)]
    for mask, rig in zip(masks_of([painted(a.photo, b) for a, b in zip(room, rigs, strict=True)]), rigs, strict=True):
        assert_tight(mask, rig, 7)


def test_a_round_logo_goes_with_its_rim_even_from_one_photo(room):
    photo = painted(painted(room[0].photo, ANGLE < 25, (250, 250, 250)), ANGLE < 23, (10, 50, 200))
    assert_tight(masks_of([photo])[0], ANGLE < 25, 5)


def test_the_rim_of_a_cropped_panorama_is_no_logo(room):
    cropped = Panorama("", painted(room[0].photo, ANGLE < 40, (0, 0, 0)), ANGLE >= 40, synthetic.POSES[0], height=1.6)
    mask_rigs([cropped])
    assert cropped.tripod is None


def test_a_pole_s_feet_are_masked_although_they_turn_and_shift(room):
    def feet(turn):
        x = X + 0.8 * np.cos(turn)
        return (np.hypot(x, Z) < 7) & (np.hypot(x, Z) * np.abs(np.sin(1.5 * (np.arctan2(x, Z) + turn))) < 1.3)

    rigs = [feet(turn) for turn in (0.0, 2.5, 4.6)]
    for mask, rig in zip(masks_of([painted(a.photo, b) for a, b in zip(room, rigs, strict=True)]), rigs, strict=True):
        assert_tight(mask, rig, 9)


def test_bare_ground_a_line_that_is_followed_and_retakes_are_no_rig(room):
    assert not np.any(masks_of([each.photo for each in room]))
    assert not np.any(masks_of([room[0].photo] * 2, [synthetic.POSES[0]] * 2))
    poses = [synthetic.pose_at(x, 0) for x in (-1.6, 0, 1.6)]
    lines = [np.abs(synthetic.cast(pose, 512)[1][..., 1:] - [0.25, 0]).max(-1) < 0.08 for pose in poses]
    photos = [painted(synthetic.render(a, 512).photo, b, (255, 255, 255)) for a, b in zip(poses, lines, strict=True)]
    assert not np.any(masks_of(photos, poses))


def bearers(room, photos):
    inverses, usable = [1 / each.distance for each in room], [np.ones((256, 512), bool)] * 3
    return find_tripods(photos, inverses, usable, np.array(synthetic.POSES))


def test_a_photographer_who_sways_is_masked(room):
    bodies = [np.hypot((X - 24) / 26, (Z + sway) / 12) < 1 for sway in (-4, 0, 5)]
    masks = bearers(room, [painted(a.photo, b, (220, 30, 30)) for a, b in zip(room, bodies, strict=True)])
    for mask, body in zip(masks, bodies, strict=True):
        assert mask[body].all() and not mask[ANGLE > 62].any() and mask[ANGLE < 50].sum() < 2.5 * body.sum()


def test_a_floor_that_looks_darker_from_above_is_kept(room):
    sheen = np.dstack([1 - 0.6 * np.exp(-((ANGLE / 35) ** 2))] * 3)
    assert all(each is None for each in bearers(room, [cv2.convertScaleAbs(each.photo * sheen) for each in room]))
