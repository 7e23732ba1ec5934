"""Tones that glide over the mesh, so that each room looks as its own photos do.

One exposure for a whole tour would turn some rooms dark and burn others out. The photos' tone curves are reduced to
three principal components, whose coefficients are spread smoothly over the surface.
"""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from pantheon360.arrays import Floats
from pantheon360.cache.model import Mesh, View
from pantheon360.cache.tone import conversion, tone_curve
from pantheon360.surface import meshes
from pantheon360.surface.rays import RayCaster

COMPONENTS = 3
CANDIDATES = 6  # nearest photos that may set a triangle's tones
GLIDE = 0.3  # share of a place's distance from the photos, over which tones change
LEVELS = np.arange(256.0)
# A burnt-out level stays as it is. Converted, white would turn grey or take on a tint.
UNCLIPPED = np.clip((255 - LEVELS) / 25, 0, 1)[:, None]


def tone_offsets(source: Floats, target: Floats) -> Floats:
    """What to add [256, 3] to each level under the tone curve `source`, to have it under `target`."""
    return UNCLIPPED * (conversion(source, target) - LEVELS[:, None])


class LocalTones:
    def __init__(self, mesh: Mesh, caster: RayCaster, photos: Sequence[View]) -> None:
        curves = np.array([tone_curve(view.exposure) for view in photos])
        self._mean = curves.mean(0)
        self._shown = curves.min(0) < 255  # levels that are white in every photo must not decide the components
        spread = ((curves - self._mean) * self._shown).reshape(len(curves), -1)
        left, sizes, _ = np.linalg.svd(spread, full_matrices=False)
        rank = min(COMPONENTS, int((sizes > 1e-6).sum()))
        self._basis = np.zeros((COMPONENTS, *self._mean.shape))
        self._basis[:rank] = np.tensordot((left[:, :rank] / sizes[:rank]).T, curves - self._mean, 1)
        self.at_vertices: Floats = np.zeros((len(mesh.vertices), COMPONENTS))
        if rank:
            cameras = np.array([view.pose[:3, 3] for view in photos])
            self.at_vertices = _glide(mesh, caster, cameras, np.array([self._reduced(curve) for curve in curves]))

    def table(self, view: View) -> Floats:
        """[256, 3, 4] float32: each level and channel as a constant, and a factor for each coefficient."""
        curve = tone_curve(view.exposure)
        factors = np.stack([UNCLIPPED * conversion(curve, component) for component in self._basis], -1)
        return np.dstack([LEVELS[:, None] - factors @ self._reduced(curve), factors]).astype(np.float32)

    def _reduced(self, curve: Floats) -> Floats:
        return np.tensordot(self._basis, (curve - self._mean) * self._shown, 2)


def _glide(mesh: Mesh, caster: RayCaster, cameras: Floats, values: Floats) -> Floats:
    """The `values` [N, C] of `cameras` [N, 3] at the vertices [V, C], mostly from the nearest that sees each."""
    centres = meshes.centroids(mesh)
    gaps, nearest = KDTree(cameras).query(centres, list(range(1, min(CANDIDATES, len(cameras)) + 1)))
    gaps, weights = gaps.clip(1e-3), np.empty_like(gaps)
    for rank, origins in enumerate(cameras[column] for column in nearest.T):
        clear = caster.cast(origins, (centres - origins) / gaps[:, rank, None]).distance > 0.97 * gaps[:, rank]
        weights[:, rank] = clear * (gaps[:, 0] / gaps[:, rank]) ** 4
    totals = weights.sum(1)
    mixed = np.einsum("tk,tkc->tc", weights, values[nearest]) / totals.clip(1e-30)[:, None]
    sizes = np.linalg.norm(meshes.area_normals(mesh), axis=1) / (GLIDE * gaps[:, 0]) ** 2
    # What no photo sees follows its surroundings, or the nearest photo if it has none.
    seen = totals > 0
    return meshes.diffused(mesh, np.where(seen[:, None], mixed, values[nearest[:, 0]]), sizes * np.where(seen, 1, 1e-3))
