from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.spatial import ConvexHull

import synthetic
from pantheon360 import sphere
from pantheon360.cache.mesh_ply import write_mesh
from pantheon360.cache.model import Cache, Mesh
from pantheon360.errors import UserError
from pantheon360.surface import meshes
from pantheon360.surface.proxy import with_proxy
from pantheon360.surface.rays import RayCaster

POSE = synthetic.POSES[1]
TRUTH, WALLS = (synthetic.cast(POSE, 256, pillar)[0] for pillar in (True, False))
PILLAR = TRUTH < WALLS


def box_file(folder, corners):
    """Qhull turns each face either way."""
    vertices = np.array(list(product(*corners.T)))
    write_mesh(folder / "proxy.ply", Mesh(vertices, ConvexHull(vertices).simplices))
    return folder / "proxy.ply"


def cache_with(distance):
    view = synthetic.room_cache([POSE]).views[0]
    pixels = replace(view.read(), distance=distance.astype(np.float32), confidence=np.full_like(TRUTH, 0.3))
    return Cache([replace(view, read=lambda: pixels)])


@pytest.mark.parametrize("factor", [0, 0.97, 1.1, 3], ids=["sky", "close in front", "inside", "a reflection"])
def test_the_proxy_replaces_wrong_depth_and_the_rest_stays(tmp_path, factor):
    cache = with_proxy(cache_with(np.where(PILLAR, factor * TRUTH, TRUTH)), box_file(tmp_path, synthetic.PILLAR))
    pixels = cache.views[0].read()
    assert np.allclose(pixels.distance, TRUTH, 1e-4)
    assert (pixels.confidence[PILLAR] == 1).all() and (pixels.confidence[~PILLAR] < 0.31).all()


def test_what_stands_in_a_proxy_room_stays(tmp_path):
    cache = with_proxy(cache_with(np.where(PILLAR, TRUTH, 1.02 * TRUTH)), box_file(tmp_path, synthetic.ROOM))
    assert np.isclose(cache.views[0].read().distance, TRUTH, 1e-4).mean() > 0.995


def test_a_fat_outline_goes_back_to_the_wall(tmp_path):
    fat = np.minimum(TRUTH, sphere.erode(np.where(PILLAR, TRUTH, np.float32(99)), 2))
    fringe = (fat < 0.7 * TRUTH) & ~PILLAR
    distance = with_proxy(cache_with(fat), box_file(tmp_path, synthetic.PILLAR)).views[0].read().distance
    assert fringe.sum() > 100 and (np.abs(distance / TRUTH - 1)[fringe] < 0.15).mean() > 0.9


def test_the_surface_holds_the_proxy_once_and_facing_the_photos(tmp_path):
    mesh = with_proxy(cache_with(WALLS), box_file(tmp_path, synthetic.PILLAR)).read_surface()
    rays = sphere.rotate(sphere.ray_grid(256), POSE[:3, :3])
    hits = RayCaster(mesh).cast(POSE[:3, 3], rays)
    assert (hits.triangle[PILLAR] >= len(mesh.triangles) - 12).mean() > 0.9
    assert ((meshes.area_normals(mesh)[hits.triangle] * rays).sum(-1) < 0).mean() > 0.995
    assert np.isclose(hits.distance, TRUTH, 0.02).mean() > 0.98


def test_readers_are_equal_only_for_an_equal_proxy(tmp_path):
    cache = cache_with(TRUTH)
    boxes = synthetic.PILLAR, synthetic.PILLAR, synthetic.ROOM
    assert len({with_proxy(cache, box_file(tmp_path, box)).views[0].read for box in boxes}) == 2


def test_a_proxy_without_area_is_refused(tmp_path):
    write_mesh(tmp_path / "line.ply", Mesh(np.eye(3), np.array([[0, 1, 1]])))
    with pytest.raises(UserError, match=r"line\.ply.*no face"):
        with_proxy(cache_with(TRUTH), tmp_path / "line.ply")
