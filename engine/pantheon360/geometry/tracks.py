"""Tracks of matched features, and their 3D points."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from pantheon360 import sphere
from pantheon360.arrays import Floats, Ints, Mask
from pantheon360.graphs import components

LEAST_PARALLAX = np.radians(1.0)


@dataclass(frozen=True)
class Tracks:
    """One row for each observation of a point."""

    point: Ints  # [S] numbered from 0, ascending
    photo: Ints  # [S]
    ray: Floats  # [S, 3] unit, in the photo's axes

    @cached_property
    def starts(self) -> Ints:
        """The first row [P] of each point."""
        return np.flatnonzero(np.diff(self.point, prepend=-1))

    def world_rays(self, poses: Floats) -> Floats:
        return np.einsum("sij,sj->si", poses[self.photo, :3, :3], self.ray)

    def where(self, keep: Mask) -> "Tracks":
        """The chosen observations, of the points that keep two or more."""
        keep = keep & (np.bincount(self.point, keep)[self.point] >= 2)
        return Tracks(np.unique(self.point[keep], return_inverse=True)[1], self.photo[keep], self.ray[keep])

    def corroborated(self, least: int) -> "Tracks":
        """Without the points that tie together two photos which share fewer than `least`."""
        seen = sparse.csr_array((np.ones(len(self.point)), (self.point, self.photo)))
        rare = seen.T @ seen
        rare.data = rare.data < least
        return self.where(((seen @ rare) * seen).sum(1)[self.point] == 0)


def link(rays: list[Floats], matches: Mapping[tuple[int, int], Ints]) -> Tracks:
    """Join the `matches` between photos, whose features look along `rays`."""
    firsts = np.cumsum([0, *map(len, rays)])
    ends = np.concatenate([pairs + firsts[[i, j]] for (i, j), pairs in matches.items()])
    matched, ends = np.unique(ends, return_inverse=True)
    point = components(len(matched), ends)
    photo = np.searchsorted(firsts, matched, "right") - 1
    once = np.unique(point.astype(np.int64) * len(rays) + photo, return_index=True)[1]
    return Tracks(point[once], photo[once], np.concatenate(rays)[matched[once]]).where(np.ones(len(once), bool))


def triangulate(tracks: Tracks, poses: Floats, tolerance: float) -> tuple[Tracks, Floats]:
    """The observations that meet within `tolerance` radians and with some parallax, and their points [P, 3]."""
    for slack in (4, 1):
        points, parallax = _intersect(tracks, poses)
        toward = sphere.normalized(points[tracks.point] - poses[tracks.photo, :3, 3])
        residuals = np.linalg.norm(toward - tracks.world_rays(poses), axis=1)
        tracks = tracks.where((residuals < slack * tolerance) & (parallax[tracks.point] > LEAST_PARALLAX))
    return tracks, _intersect(tracks, poses)[0]


def _intersect(tracks: Tracks, poses: Floats) -> tuple[Floats, Floats]:
    """The points [P, 3] nearest their rays, and roughly the angle [P] between those rays, in radians."""
    rays, origins = tracks.world_rays(poses), poses[tracks.photo, :3, 3]
    across = np.eye(3) - rays[:, :, None] * rays[:, None]
    starts = tracks.starts
    if not len(starts):
        return np.zeros((0, 3)), np.zeros(0)
    normal = np.add.reduceat(across, starts)
    parallax = 2 * np.sqrt(np.abs(np.linalg.eigvalsh(normal)[:, 0]) / np.bincount(tracks.point))
    targets = np.add.reduceat(across @ origins[..., None], starts)
    return np.linalg.solve(normal + 1e-12 * np.eye(3), targets)[..., 0], parallax
