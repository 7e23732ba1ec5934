from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import synthetic
from pantheon360 import sphere
from pantheon360.cache.model import View
from pantheon360.pixels import Pixels
from pantheon360.surface import fusion, meshes
from pantheon360.surface.fusion import fuse_surface
from pantheon360.surface.rays import RayCaster
from pantheon360.surface.samples import _least_axes

BETWEEN = synthetic.pose_at(0.5, 0.0, 1.4)
RAYS = sphere.rotate(sphere.ray_grid(128), BETWEEN[:3, :3])
TRUTH = synthetic.cast(BETWEEN, 128)[0]
ROOM_AREA = 2 * (6 * 5 + 6 * 2.8 + 5 * 2.8) + 4 * 0.5 * 2.8


def view_of(pose, distance, mask=None):
    return View("", pose, 8, lambda: Pixels(np.zeros((4, 8, 3), np.uint8), mask, distance.astype(np.float32)))


def room_views(change=lambda number, distance: distance, mask=None):
    return [view_of(pose, change(i, synthetic.cast(pose, 256)[0]), mask) for i, pose in enumerate(synthetic.POSES)]


def errors(mesh, shift=0.0):
    return np.abs(RayCaster(mesh).cast(BETWEEN[:3, 3] + shift, RAYS).distance / TRUTH - 1)


def area(mesh):
    return np.linalg.norm(meshes.area_normals(mesh), axis=1).sum()


def test_the_room_is_closed_flat_single_and_faces_the_air():
    mesh = fuse_surface(room_views())
    assert (errors(mesh) < 0.01).mean() > 0.97 and np.median(errors(mesh)) < 1e-3
    hits = RayCaster(mesh).cast(BETWEEN[:3, 3], RAYS)
    assert (hits.triangle >= 0).all() and ((meshes.area_normals(mesh)[hits.triangle] * RAYS).sum(-1) < 0).all()
    assert area(mesh) == pytest.approx(ROOM_AREA, 0.06)


def test_views_that_disagree_give_one_wall_between_theirs():
    mesh = fuse_surface(room_views(lambda number, distance: distance * (0.985 + 0.015 * number)))
    assert area(mesh) < 1.1 * ROOM_AREA and (errors(mesh) < 0.02).mean() > 0.95


def test_a_floater_that_other_views_see_through_is_carved():
    def with_floater(number, distance):
        distance[50:70, 10:40] *= 0.5 if number == 1 else 1
        return distance

    assert (errors(fuse_surface(room_views(with_floater))) > 0.2).mean() < 0.005
    assert (errors(fuse_surface(room_views(with_floater)[1:2])) > 0.2).mean() > 0.01


def test_the_floor_is_closed_under_a_masked_tripod():
    mask = np.ones((128, 256), bool)
    mask[108:] = False
    mesh = fuse_surface(room_views(lambda _, distance: np.where(mask, distance, 0.3), mask)[1:2])
    down = RayCaster(mesh).cast(synthetic.POSES[1][:3, 3], np.array([[0, 0, -1.0]]))
    assert down.distance[0] == pytest.approx(1.6, 0.01)


def test_open_ground_has_no_roof_and_grows_coarser():
    poses = [synthetic.pose_at(x, 0) for x in (0, 10)]
    down = -sphere.ray_grid(256)[..., 1]
    mesh = fuse_surface([view_of(pose, np.where(down > 0, 1.6 / down, 0)) for pose in poses])
    assert np.abs(mesh.vertices[:, 2]).max() < 0.1
    hits = RayCaster(mesh).cast(np.array([5, 0, 1.6]), RAYS)
    assert (hits.triangle[RAYS[..., 2] < -0.1] >= 0).all()
    sizes = np.linalg.norm(meshes.area_normals(mesh), axis=1)[hits.triangle]
    assert np.median(sizes[hits.distance > 15]) > 5 * np.median(sizes[(hits.distance > 0) & (hits.distance < 7)])


def test_groups_far_from_the_origin_are_fused_apart():
    shift, views = np.array([4e5, 5e6, 0]), room_views()
    far = [replace(v, pose=sphere.make_pose(v.pose[:3, :3], v.pose[:3, 3] + shift), group=3) for v in views]
    mesh = fuse_surface(views + far)
    assert area(mesh) == pytest.approx(2 * ROOM_AREA, 0.06)
    assert np.median(errors(meshes.part_of(mesh, meshes.centroids(mesh)[:, 0] > 1e3), shift)) < 1e-3


def test_many_noisy_views_keep_within_the_budget(monkeypatch):
    monkeypatch.setattr(fusion, "GROUP_SAMPLES", 3000)
    random = np.random.default_rng(0)
    poses = [synthetic.pose_at(*random.uniform([-2, -2], [2, 0.5])) for _ in range(30)]
    views = [view_of(pose, synthetic.cast(pose, 128)[0] * random.normal(1, 0.005, (64, 128))) for pose in poses]
    mesh = fuse_surface(views)
    assert len(mesh.vertices) <= 3000 and (errors(mesh) < 0.05).mean() > 0.9


@pytest.mark.parametrize("width", [4, 100, 192])
def test_maps_of_any_size_give_a_mesh_and_sky_gives_none(width):
    ball = np.full((width // 2, width), 2.0)
    assert area(fuse_surface([view_of(BETWEEN, ball)])) == pytest.approx(16 * np.pi, 0.03)
    assert not len(fuse_surface([view_of(BETWEEN, 0 * ball)]).triangles)


@pytest.mark.parametrize("roofed", [True, False])
def test_what_lies_far_outside_a_window_is_left_to_the_sky(roofed):
    def with_window(_, distance):
        distance[55:70, 100:125] = 15
        distance[:40] *= roofed
        return distance

    mesh = fuse_surface(room_views(with_window)[:1])
    assert (np.linalg.norm(mesh.vertices - synthetic.POSES[0][:3, 3], axis=1).max() < 8) == roofed


@given(st.integers(0, 999), st.floats(1e-3, 1e2), st.floats(0, 0.3), st.floats(0.5, 1))
def test_a_block_s_plane_is_the_least_axis_of_its_points(seed, size, thickness, breadth):
    axes = Rotation.random(random_state=seed).as_matrix()
    variances = (size * np.array([thickness, breadth, 1])) ** 2
    [[least]], [[normal]] = _least_axes((axes * variances @ axes.T)[None, None])
    assert least == pytest.approx(variances[0], abs=1e-9 * size**2)
    assert abs(normal @ axes[:, 0]) == pytest.approx(1)


def test_a_block_of_one_point_or_one_line_still_has_a_normal():
    least, normals = _least_axes(np.array([[np.zeros((3, 3)), np.outer([1, 2, 3.0], [1, 2, 3])]]))
    assert np.abs(least).max() < 1e-6 and np.linalg.norm(normals, axis=-1) == pytest.approx(1)
