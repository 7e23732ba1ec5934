import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import synthetic
from pantheon360 import sphere
from pantheon360.cache import tone
from pantheon360.kernels import jit

angles = st.floats(-np.pi, np.pi)
rays = st.tuples(*[st.floats(-1, 1, width=32)] * 3).filter(lambda ray: np.hypot(ray[0], ray[2]) > 1e-3)


@pytest.mark.parametrize(
    ("column", "row", "world"),
    [(63.5, 31.5, (0, 1, 0)), (95.5, 31.5, (1, 0, 0)), (-0.5, 31.5, (0, -1, 0)), (10.0, -0.5, (0, 0, 1))],
)
def test_named_pixels_look_along_named_axes(column, row, world):
    assert sphere.LEVEL @ sphere.pixels_to_rays(np.array(column), np.array(row), 128) == pytest.approx(world, abs=1e-9)


@given(rays)
def test_pixels_and_rays_are_inverses(ray):
    back = sphere.pixels_to_rays(*sphere.rays_to_pixels(np.array(ray), 512), 512)
    assert back == pytest.approx(sphere.normalized(np.array(ray)), abs=1e-9)


@given(rays)
def test_kernels_project_as_the_conventions_do(ray):
    u, v = jit.project(tuple(np.float32(ray)))
    column, row = sphere.rays_to_pixels(np.array(ray), 16384)
    assert (u * 16384 - 0.5 - column + 8192) % 16384 == pytest.approx(8192, abs=0.01)
    assert v * 8192 - 0.5 == pytest.approx(row, abs=0.01)


@given(angles, angles, angles, rays)
def test_relative_carries_a_point_between_cameras(yaw, pitch, other_yaw, point):
    first, second = synthetic.pose_at(1, 2, yaw=yaw, pitch=pitch), synthetic.pose_at(-1, 0.5, 1, yaw=other_yaw)
    expected = sphere.to_camera(sphere.to_world(np.array(point), first), second)
    assert (sphere.relative(first, second) @ [*point, 1])[:3] == pytest.approx(expected, abs=1e-5)


def test_perspective_positions_name_the_same_rays_as_the_grid():
    centres = np.stack(np.meshgrid(np.arange(8) + 0.5, np.arange(8) + 0.5), -1)
    grid = sphere.normalized(sphere.perspective_rays(8, 1.2))
    assert sphere.perspective_to_rays(centres, 8, 1.2) == pytest.approx(grid, abs=1e-6)


@pytest.mark.parametrize("interpolation", range(3))
def test_sampling_at_one_pole_takes_nothing_from_the_other(interpolation):
    panorama = np.zeros((16, 32), np.float32)
    panorama[8:] = 100
    assert sphere.sample(panorama, np.array([[[0.12, 1, 0], [0, 1, 0]]]), interpolation).max() == 0


@given(st.lists(st.tuples(*[st.floats(0.4, 2.5)] * 3), min_size=1, max_size=9))
def test_any_exposure_converts_to_itself_unchanged(gains):
    curve = tone.tone_curve(np.array(gains))
    assert tone.conversion(curve, curve) == pytest.approx(np.tile(np.arange(256)[:, None], 3), abs=1e-6)


@given(st.integers(1, 5), st.integers(0, 12), st.sampled_from([(), (3,)]))
def test_padding_wraps_across_the_seam_and_repeats_the_poles(height, margin, channels):
    panorama = np.random.default_rng(0).random((height, 2 * height, *channels))
    rest = [(0, 0)] * len(channels)
    wrapped = np.pad(panorama, [(0, 0), (margin, margin), *rest], "wrap")
    assert np.array_equal(sphere.pad(panorama, margin), np.pad(wrapped, [(margin, margin), (0, 0), *rest], "edge"))


@given(st.integers(0, 50), st.integers(1, 20))
def test_shared_out_work_is_done_once_even_from_within_other_work(count, pieces):
    def tally(_):
        done = []
        jit.spread(lambda start, stop: done.extend(range(start, stop)), count, pieces=pieces)
        return sorted(done)

    assert jit.in_parallel(tally, range(3)) == [list(range(count))] * 3


@given(st.integers(0, 7))
def test_a_failure_in_any_piece_of_shared_out_work_is_raised(failing):
    with pytest.raises(ZeroDivisionError):
        jit.spread(lambda start, _: 1 / (start - failing), 8, pieces=8)


@given(st.integers(0, 1000), st.integers(2, 2048))
@settings(max_examples=20, deadline=None)
def test_whole_images_of_rays_project_as_single_ones_do(seed, height):
    rays = np.random.default_rng(seed).normal(0, 3, (3, 2 * sphere.MANY_RAYS, 3)).astype(np.float32)[:, ::2]
    many, plain = (np.array(sphere.rays_to_pixels(each, 2 * height)) for each in (rays, rays.astype(float)))
    assert many.dtype == np.float32 and np.abs(many - plain).max() < 2e-6 * height
