"""Flat and stereo views against the true room."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import synthetic
from pantheon360 import sphere
from pantheon360.cache.model import Cache
from pantheon360.cache.points import view_points
from pantheon360.media.camera import Camera
from pantheon360.render.cutting import cut_picture
from pantheon360.render.eyes import stereo_pair
from pantheon360.render.frame import Frame
from pantheon360.render.raster import draw_patches, empty_layers
from pantheon360.render.reproject import Reprojector
from pantheon360.render.scaffold import Scaffold

ROOM = synthetic.room_cache(width=256)
EMPTY_ROOM = synthetic.room_cache(synthetic.POSES[:1], 256, pillar=False)
angles = st.floats(-np.pi, np.pi)
poses = st.builds(synthetic.pose_at, st.floats(-2, 2), st.floats(-1.5, 0.3), st.floats(0.8, 2.2), angles, angles)
shifts = st.tuples(st.floats(-0.5, 0.5), st.floats(-0.5, 0.5))


def true_distances(pose, camera):
    """To the empty room's walls, through a pinhole that is worked out here."""
    x, y = (np.indices(camera.shape)[::-1] + 0.5 - np.reshape(camera.shape[::-1], (2, 1, 1)) / 2) / camera.width
    local = np.dstack(
        [x + camera.shift[0], camera.shift[1] - y, np.full_like(x, -0.5 / np.tan(np.radians(camera.fov) / 2))]
    )
    rays = sphere.normalized(local) @ pose[:3, :3].T + 1e-12
    return np.maximum(*((corner - pose[:3, 3]) / rays for corner in synthetic.ROOM)).min(-1)


@pytest.fixture(scope="module", params=[(197, 81), (99, 180)])
def scaffold(request):
    return Scaffold(EMPTY_ROOM, Camera("flat", *request.param))


@settings(max_examples=15)
@given(poses, st.floats(20, 120), shifts)
def test_a_flat_view_has_no_gap_and_true_distances_through_any_lens(scaffold, pose, fov, shift):
    camera = replace(scaffold.camera, fov=fov, shift=shift)
    frame = scaffold.render(pose, camera)
    assert frame.seen.mean() > 0.995
    assert np.quantile(np.abs(frame.distance / true_distances(pose, camera) - 1), 0.8) < 0.01


@pytest.mark.parametrize(("yaw", "pitch"), [(0, 0), (np.pi, 0.5), (1, -np.pi / 2)])
def test_a_flat_view_is_within_a_decibel_of_one_cut_from_a_sphere(yaw, pitch):
    camera, pose = Camera("flat", 96, 54, 100), synthetic.pose_at(0.4, -0.4, 1.4, yaw, pitch)
    truth = sphere.sample(synthetic.render(pose, 512).photo, camera.rays(), cv2.INTER_CUBIC)
    cut = cut_picture(Reprojector(ROOM, camera.sphere_width).render(pose).colour, camera)
    flat = Reprojector(ROOM, camera).render(pose).colour
    assert synthetic.psnr(flat, truth) > max(synthetic.psnr(cut, truth) - 1, 27)


def test_a_small_flat_view_does_not_alias():
    stripes = np.zeros((512, 1024, 3), np.uint8)
    stripes[:, ::2] = 200
    pixels = replace(EMPTY_ROOM.views[0].read(), photo=stripes)
    cache = Cache([replace(EMPTY_ROOM.views[0], width=1024, read=lambda: pixels)])
    frame = Reprojector(cache, Camera("flat", 64, 36)).render(synthetic.pose_at(-0.8, -0.1))
    assert np.abs(frame.colour.astype(int) - 100).max() < 25


def test_loose_points_show_in_a_flat_view_even_at_map_coordinates():
    view, camera, far = EMPTY_ROOM.views[0], Camera("flat", 64, 36, 80), np.array([5e5, 5e6, 0])
    cloud = view_points(view, view.read(), 10**6)
    pose = synthetic.pose_at(0, 0, yaw=2, pitch=0.3)
    cache = Cache([], replace(cloud, positions=cloud.positions + far, radii=2 * cloud.radii))
    frame = Scaffold(cache, camera).render(sphere.make_pose(pose[:3, :3], pose[:3, 3] + far))
    assert np.quantile(np.abs(frame.distance - true_distances(pose, camera)), 0.9) < 3 * cloud.radii.max() < 0.4


def turn_between(left, right, rows, columns):
    """Radians by which the pattern in `left` lies to the right of that in `right`, both [H, W, 3] spheres."""
    width, grey = left.shape[1], right[rows].astype(np.float32)
    shifts = np.arange(-2, 12, 0.05)
    y, x = np.indices(grey.shape[:2], np.float32)
    moved = (cv2.remap(grey, x - np.float32(shift), y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_WRAP) for shift in shifts)
    return shifts[np.argmin([((each - left[rows])[:, columns] ** 2).sum() for each in moved])] * 2 * np.pi / width


@pytest.fixture(scope="module")
def near_wall():
    pose = synthetic.pose_at(-1.8, -1.5, 1.2)
    pixels = synthetic.render(pose, 768, pillar=False)
    return Frame(pixels.photo, pixels.distance > 0, pixels.distance)


@pytest.mark.parametrize("latitude", [0, -40])
@pytest.mark.parametrize("column", [0, 192, 384, 576])
def test_parallax_is_that_of_64_mm_in_every_direction(near_wall, latitude, column):
    left, right = np.split(stereo_pair(near_wall, Camera("stereo", 768, 768)).colour, 2)
    row, columns = round((90 - latitude) / 180 * 384), np.arange(column - 12, column + 12) % 768
    level_distance = near_wall.distance[row, column] * np.cos(np.radians(latitude))
    assert turn_between(left, right, slice(row - 4, row + 4), columns) == pytest.approx(0.064 / level_distance, rel=0.1)


def test_the_poles_are_mono_and_vr180_is_the_front_half_side_by_side(near_wall):
    left, right = np.split(stereo_pair(near_wall, Camera("stereo", 768, 768)).colour, 2)
    poles = np.r_[:8, -8:0]
    assert np.array_equal(left[poles], right[poles]) and np.array_equal(left[poles], near_wall.colour[poles])
    halves = np.hstack([left[:, 192:576], right[:, 192:576]])
    assert np.array_equal(stereo_pair(near_wall, Camera("vr180", 768, 384)).colour, halves)


def test_each_eye_sees_background_beside_a_near_thing_and_a_fill_at_its_surroundings_depth():
    colour, distance = np.zeros((256, 512, 3), np.uint8), np.full((256, 512), 1, np.float32)
    colour[:, 100:120, 0], distance[:, 100:120] = 255, 0.3
    colour[:, 300:320, 1], distance[:, 300:320] = 255, 0
    pair = stereo_pair(Frame(colour, distance > 0, distance), Camera("stereo", 512, 512))
    for row, side in ((128, 1), (384, -1)):
        for channel, first, metres in ((0, 100, 0.3), (1, 300, 1)):
            columns = np.flatnonzero(pair.colour[row, :, channel] > 127)
            assert len(columns) == pytest.approx(20, abs=1)
            assert columns.mean() == pytest.approx(first + 9.5 + side * 0.032 / metres * 512 / (2 * np.pi), abs=0.7)


def test_threads_may_share_a_renderer():
    renderer, path = Reprojector(ROOM, 256), [synthetic.pose_at(x, -0.5) for x in np.linspace(-2, 2, 12)]
    alone = [renderer.render(pose).colour for pose in path]
    with ThreadPoolExecutor(4) as threads:
        assert np.array_equal([frame.colour for frame in threads.map(renderer.render, path)], alone)


def test_a_layer_of_the_wrong_size_is_refused_before_it_is_written():
    with pytest.raises(ValueError, match="does not fit"):
        draw_patches(np.ones((4, 3, 1), np.float32), np.eye(4), sphere.angle_table(64), empty_layers(1, 64)[0, :9])
