import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import ConvexHull

from pantheon360.cache.model import Mesh
from pantheon360.surface.atlas import lay_out


def assert_each_triangle_owns_its_texels(mesh, largest):
    atlas = lay_out(mesh, np.zeros((1, 3)), 1024, largest)
    assert max(atlas.owners.shape) <= largest
    assert (atlas.corners > 1).all() and (atlas.corners < np.subtract(atlas.owners.shape[::-1], 1)).all()
    edges = atlas.corners - np.roll(atlas.corners, 1, 1)
    heights = np.abs(np.linalg.det(edges[:, :2])) / np.linalg.norm(edges, axis=2).max(1)
    (large,) = np.nonzero(heights > 4)
    x, y = atlas.corners[large].mean(1).astype(int).T
    assert len(large) > 5 and np.array_equal(atlas.owners[y, x], large)


@settings(max_examples=10)
@given(seed=st.integers(0, 999), largest=st.sampled_from([256, 500, 2048]))
def test_charts_of_any_lump_stay_apart_and_inside(seed, largest):
    random = np.random.default_rng(seed)
    vertices = random.normal(size=(200, 3)) * random.uniform(0.5, 20, 3)
    assert_each_triangle_owns_its_texels(Mesh(vertices, ConvexHull(vertices).simplices), largest)


def test_a_spiral_ramp_does_not_lie_on_itself():
    angles = np.linspace(0, 6 * np.pi, 60).repeat(2)
    radii = np.tile([0.1, 0.3], 60)
    vertices = np.column_stack([radii * np.cos(angles), radii * np.sin(angles), 0.01 * angles]) - 0.13
    triangles = np.arange(0, 118, 2)[:, None, None] + np.array([[0, 1, 3], [0, 3, 2]])
    assert_each_triangle_owns_its_texels(Mesh(vertices, triangles.reshape(-1, 3)), 2048)
