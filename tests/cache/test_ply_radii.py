import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from plyfile import PlyData, PlyElement

from pantheon360.cache.ply import NEIGHBOURS, POSITION, read_ply


@settings(max_examples=20)
@given(st.integers(0, 1000), st.sampled_from([(1, 1, 1), (1, 1, 0), (1e4, 0, 0), (1e-4, 1, 1e3)]))
def test_radii_follow_the_nearest_other_places_in_a_cloud_of_any_shape(tmp_path_factory, seed, extent):
    random, file = np.random.default_rng(seed), tmp_path_factory.mktemp("cloud") / "cloud.ply"
    places = (random.normal(size=(60, 3)) * extent).astype(np.float32)
    chosen = random.permutation(np.append(np.arange(60), random.integers(0, 60, 90)))
    PlyData([PlyElement.describe(np.rec.fromarrays(places[chosen].T, names=POSITION), "vertex")]).write(file)
    spacing = np.sort(np.linalg.norm(places[:, None] - places, axis=-1))[:, NEIGHBOURS]
    expected = 0.75 * np.minimum(spacing, 2 * np.percentile(spacing, 95))
    assert read_ply(file, "z").radii == pytest.approx(expected[chosen], rel=1e-4)
