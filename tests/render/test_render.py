from dataclasses import replace
from itertools import pairwise

import cv2
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import synthetic
from pantheon360 import sphere
from pantheon360.cache.model import Cache, Points, View
from pantheon360.cache.points import view_points
from pantheon360.cache.tone import NEUTRAL, conversion, tone_curve
from pantheon360.kernels.backend import Backend
from pantheon360.media.images import read_distance
from pantheon360.pixels import Pixels
from pantheon360.render.fill import fill_image
from pantheon360.render.patches import make_patches
from pantheon360.render.reproject import Reprojector
from pantheon360.render.scaffold import Scaffold
from pantheon360.render.selection import choose_views
from pantheon360.render.toning import curves_to_frame

WIDTH = 256
ROOM = synthetic.room_cache(width=WIDTH)
EMPTY_ROOM = synthetic.room_cache(synthetic.POSES[:1], WIDTH, pillar=False)
angles = st.floats(-np.pi, np.pi)
poses = st.builds(synthetic.pose_at, st.floats(-2, 2), st.floats(-1.5, 0.3), st.floats(0.8, 2.2), angles, angles)


def with_pixels(view, **changes):
    pixels = replace(view.read(), **changes)
    return replace(view, read=lambda: pixels)


@pytest.fixture(scope="module")
def reprojector():
    return Reprojector(ROOM, WIDTH)


def test_each_photo_returns_at_its_own_pose_whatever_the_others_say():
    random = np.random.default_rng(0)
    views = [
        replace(
            with_pixels(view, distance=random.uniform(0.3, 5, (32, 64)).astype(np.float32)),
            exposure=random.uniform(0.8, 1.2, (5, 3)),
        )
        for view in ROOM.views
    ]
    renderer = Reprojector(Cache(views), WIDTH)
    for view in views:
        assert np.abs(renderer.render(view.pose).colour.astype(int) - view.read().photo).max() <= 1


@settings(max_examples=15)
@given(poses)
def test_any_pose_shows_the_true_room(reprojector, pose):
    frame, truth = reprojector.render(pose), synthetic.render(pose, WIDTH)
    assert synthetic.psnr(frame.colour[frame.seen], truth.photo[frame.seen]) > 25
    assert np.quantile(np.abs(frame.distance / truth.distance - 1)[frame.seen], 0.9) < 0.01


@settings(max_examples=25)
@given(poses)
def test_the_scaffold_of_a_closed_room_has_no_gap_at_the_seam_or_the_poles(pose):
    assert Scaffold(EMPTY_ROOM, WIDTH).render(pose).seen.all()


def test_the_scaffold_is_black_behind_the_pillar_and_in_the_sky():
    distance = ROOM.views[0].read().distance.copy()
    distance[:20] = 0
    scaffold = Scaffold(Cache([with_pixels(ROOM.views[0], distance=distance)]), WIDTH)
    assert np.array_equal(scaffold.render(ROOM.views[0].pose).seen, distance > 0)
    frame = scaffold.render(synthetic.pose_at(0.5, -0.5))
    assert 0.005 < 1 - frame.seen[50:].mean() < 0.1
    assert not frame.colour[~frame.seen].any() and not frame.distance[~frame.seen].any()


def test_a_step_between_two_pixels_is_not_bridged():
    distance = np.full((128, 256), 2, np.float32)
    distance[:, 101:141] = 1
    corners = np.linalg.norm(make_patches(distance, distance > 0), axis=1)
    assert np.ptp(corners, axis=0).max() < 0.05
    assert corners.shape[1] < distance.size / 4


@settings(max_examples=10)
@given(poses)
def test_loose_points_draw_without_gaps(pose):
    cloud = view_points(EMPTY_ROOM.views[0], EMPTY_ROOM.views[0].read(), 10**6)
    frame = Scaffold(Cache([], replace(cloud, radii=2 * cloud.radii)), WIDTH).render(pose)
    assert frame.seen.mean() > 0.999
    assert np.median(np.abs(frame.distance - synthetic.cast(pose, WIDTH, pillar=False)[0])) < 2 * cloud.radii.max()


@given(angles, st.floats(-np.pi / 2, np.pi / 2), st.floats(0.1, 0.9))
def test_one_point_covers_exactly_the_rays_that_meet_its_sphere(yaw, pitch, radius):
    centre = sphere.look(yaw, pitch) @ [0, 0, -1]
    point = Points(np.float32([centre]), np.uint8([[1, 2, 3]]), np.float32([radius]), np.ones(1, np.float32))
    frame = Scaffold(Cache([], point), 128).render(np.eye(4))
    margin = sphere.ray_grid(128) @ centre - np.sqrt(1 - radius**2)
    clear = np.abs(margin) > 1e-5
    assert np.array_equal(frame.seen[clear], margin[clear] > 0)
    assert (frame.colour[frame.seen] == [1, 2, 3]).all()


@settings(max_examples=20)
@example(92, 1.45, 132)
@given(st.integers(0, 99), st.floats(0.6, 1.45), st.sampled_from([132, 512]))
def test_small_points_cover_what_their_spheres_do_at_the_seam_and_the_poles_too(seed, pixels, width):
    """Even in the picture, so that the poles get their share. An eighth of a pixel is left to rounding."""
    random, pixel = np.random.default_rng(seed), 2 * np.pi / width
    columns, rows = np.append(random.uniform(0, width, 59), -0.4), np.linspace(-0.3, width // 2 - 0.7, 60)
    rays, distances = sphere.pixels_to_rays(columns, random.permutation(rows), width), random.uniform(1, 3, 60)
    colours = np.repeat(np.arange(1, 61, dtype=np.uint8)[:, None], 3, 1)
    cloud = Points(np.float32(rays * distances[:, None]), colours, np.float32(pixels * pixel * distances), distances)
    frame = Scaffold(Cache([], cloud), width).render(np.eye(4))
    inside = pixels - np.arccos((sphere.ray_grid(width) @ rays.T).clip(-1, 1)) / pixel
    # A small point is lost if a nearer one takes its own pixel, as a wide one near a pole may.
    lost = ((sphere.look_up(inside, rays) > -0.125) & (distances < distances[:, None])).any(1)
    assert lost.mean() < 0.2
    assert frame.seen[inside[..., ~lost].max(-1) > 0.125].all() and frame.seen.sum() > 60
    shown = frame.colour[frame.seen, 0].astype(int) - 1
    # A point also fills the pixel that it lies in.
    assert inside[frame.seen, shown].min() > min(pixels - 0.71, 0) - 0.125
    nearest = np.where((inside[frame.seen] > 0.125) & ~lost, distances, 9).min(-1)
    assert frame.distance[frame.seen] == pytest.approx(distances[shown], rel=2 * pixel)
    assert (distances[shown] < nearest * (1 + 2 * pixel)).all()


@given(angles, angles, st.integers(-3, 3), st.sampled_from([1e-6, 0.3, 1e6]))
def test_a_camera_on_a_point_s_surface_gets_finite_distances(yaw, pitch, last_bits, distance):
    centre, radius = sphere.look(yaw, pitch) @ [0, 0, -distance], distance * (1 + 6e-8 * last_bits)
    point = Points(np.float32([centre]), np.uint8([[1, 2, 3]]), np.float32([radius]), np.ones(1, np.float32))
    frame = Scaffold(Cache([], point), 64).render(np.eye(4))
    assert (frame.distance < 2 * distance).all() and (frame.colour[frame.seen] == [1, 2, 3]).all()


@pytest.mark.parametrize("buffers", [1, 3, 4])
def test_points_draw_alike_on_any_number_of_cores(buffers):
    cache, backend = Cache([], view_points(ROOM.views[0], ROOM.views[0].read(), 20_000)), Backend()
    backend.buffers = buffers
    made, usual = (Scaffold(cache, WIDTH, each).render(synthetic.POSES[1]) for each in (backend, None))
    assert usual.seen.mean() > 0.5 and (made.colour == usual.colour).all(-1).mean() > 0.999


def test_nothing_masked_reaches_a_frame():
    views = []
    for view in ROOM.views:
        photo, mask = view.read().photo // 2 + 60, np.ones((WIDTH // 2, WIDTH), bool)
        photo[-19:], mask[-19:] = (255, 0, 255), False
        views.append(with_pixels(view, photo=photo, mask=mask))
    for renderer in (Reprojector(Cache(views), WIDTH), Scaffold(Cache(views[:1]), 2 * WIDTH)):
        for pose in (views[0].pose, synthetic.pose_at(-0.5, 0)):
            red, green, _ = renderer.render(pose).colour.astype(int).transpose(2, 0, 1)
            assert (red - green).max() < 80


def test_a_hole_takes_the_colour_of_its_far_side():
    colour, inverse = np.zeros((64, 128, 3), np.uint8), np.zeros((64, 128), np.float32)
    colour[:, :60], inverse[:, :60], colour[:, 70:], inverse[:, 70:] = (200, 0, 0), 1, (0, 0, 200), 0.1
    fill_image(colour, np.float32(inverse > 0), inverse)
    assert colour[:, 62:70, 2].min() > 170
    assert (colour[:, :60] == (200, 0, 0)).all()


def test_invented_views_show_only_where_no_photo_does():
    pose = synthetic.pose_at(1.8, 0.8)
    white = Pixels(np.full((64, 128, 3), 255, np.uint8), distance=np.full((64, 128), 0.5, np.float32))
    plain = Reprojector(Cache(ROOM.views[:1]), WIDTH).render(pose)
    both = Reprojector(Cache([ROOM.views[0], View("", pose, 128, lambda: white, invented=True)]), WIDTH).render(pose)
    assert np.array_equal(both.seen, plain.seen) and (both.colour[~both.seen] == 255).all()
    inner = sphere.erode(plain.seen, 8)
    assert np.array_equal(both.colour[inner], plain.colour[inner])


def test_a_smaller_output_does_not_alias():
    stripes = np.zeros((512, 1024, 3), np.uint8)
    stripes[:, ::2] = 200
    view = with_pixels(replace(EMPTY_ROOM.views[0], width=1024), photo=stripes)
    frame = Reprojector(Cache([view]), 200).render(synthetic.pose_at(-0.8, -0.1))
    assert np.abs(frame.colour.astype(int) - 100).max() < 25


def test_weights_never_jump_along_a_path():
    positions = np.random.default_rng(0).uniform(-3, 3, (12, 3))

    def weights(position):
        chosen, nearness, presence = choose_views(positions, position)
        return np.array([np.bincount(chosen, each, len(positions)) for each in (nearness, presence)])

    along = [weights(position) for position in np.linspace(positions[0], positions[5], 3000)]
    assert along[0][0, 0] == pytest.approx(1) and along[-1][0, 5] == pytest.approx(1)
    assert max(np.abs(after - before).max() for before, after in pairwise(along)) < 0.05


def test_exposure_glides_between_photos_without_a_seam():
    darker = replace(
        with_pixels(ROOM.views[2], photo=cv2.convertScaleAbs(ROOM.views[2].read().photo, alpha=0.6)),
        exposure=np.full((1, 3), 0.6),
    )
    middle = (ROOM.views[0].pose + darker.pose)[:3, 3] / 2
    pose = synthetic.pose_at(*middle)
    frame = Reprojector(Cache([ROOM.views[0], darker]), WIDTH).render(pose)
    even = Reprojector(Cache(ROOM.views[::2]), WIDTH).render(pose)
    assert np.quantile(np.abs(frame.colour - 0.8 * even.colour), 0.999) < 3


def test_a_fill_stays_fixed_on_the_surface_that_it_stands_for():
    """The wall behind the pillar, from two places that see the pillar elsewhere."""
    renderer, wall = Reprojector(synthetic.room_cache([synthetic.pose_at(0.85, 0)], 512), 1024), synthetic.ROOM[1, 1]
    points = np.stack(np.meshgrid(np.linspace(0, 3, 150), wall, np.linspace(0.3, 2.5, 50)), -1).reshape(-1, 3)
    colours, holes = [], []
    for pose in (synthetic.pose_at(1.5, 0.6, 1.2), synthetic.pose_at(1.7, 1.1, 1.3, yaw=1)):
        frame, rays = renderer.render(pose), sphere.to_camera(points, pose)
        in_sight = sphere.look_up(synthetic.cast(pose, 1024)[0], rays) > 0.98 * np.linalg.norm(rays, axis=1)
        colours.append(sphere.look_up(frame.colour, rays).astype(int))
        holes.append(in_sight & sphere.look_up(sphere.erode(~frame.seen, 4), rays))
    both = holes[0] & holes[1]
    assert both.sum() > 300
    assert np.abs(colours[0] - colours[1])[both].mean() < 4


def test_a_hole_in_a_wall_is_not_filled_with_the_sky_above_it():
    pixels = ROOM.views[0].read()
    sky = synthetic.cast(ROOM.views[0].pose, WIDTH)[1][..., 2] > 2.2
    photo = np.where(sky[..., None], np.uint8([0, 0, 255]), np.uint8([200, 0, 0]))
    view = with_pixels(ROOM.views[0], photo=photo, distance=pixels.distance * ~sky)
    pose = synthetic.pose_at(0.8, 1.9)
    frame, heights = Reprojector(Cache([view]), WIDTH).render(pose), synthetic.cast(pose, WIDTH)[1][..., 2]
    low_holes = ~frame.seen & (heights < 1.6)
    assert low_holes.sum() > 100
    assert frame.colour[low_holes, 2].mean() < 10


@given(st.lists(st.floats(0.7, 1.3), min_size=3, max_size=3), st.floats(0, 1))
def test_the_tone_polynomials_follow_the_tone_curves(gains, share):
    exposure = np.tile(np.sort(gains)[:, None], 3) ** 0.5
    curves = [tone_curve(exposure), tone_curve(NEUTRAL)]
    exact = conversion(curves[0], np.average(curves, 0, [share, 1 - share]))[:, 0]
    added = np.polyval(
        curves_to_frame(np.array(curves), np.array([share, 1 - share]))[0, 0], np.arange(256) / 127.5 - 1
    )
    assert np.abs(np.arange(256) + added - exact).mean() < 0.5


@settings(max_examples=10)
@given(st.lists(st.floats(width=32), min_size=1, max_size=4))
@example([1e-44])
def test_any_stored_distances_can_be_drawn(tmp_path_factory, values):
    file = tmp_path_factory.mktemp("depth") / "depth.npy"
    np.save(file, np.resize(np.float32([*values, 2]), (16, 32)))
    view = with_pixels(ROOM.views[0], distance=read_distance(file))
    assert np.isfinite(sphere.inverted(view.read().distance)).all()
    assert np.isfinite(Reprojector(Cache([view]), 64).render(synthetic.POSES[1]).distance).all()
