"""A cache without the surfaces whose points the artist deleted.

The artist sees only a sample of the surfaces, so each piece of surface shares the fate of the nearest sample point.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial import KDTree

from pantheon360 import limits, sphere
from pantheon360.arrays import Floats, Mask
from pantheon360.cache.model import Cache, Mesh, Points
from pantheon360.errors import UserError
from pantheon360.files import fingerprint, read_arrays, reading
from pantheon360.pixels import Pixels

COARSE_WIDTH = 256  # pixels in the mask by which photos are chosen
MASK_WIDTH = 1024  # pixels; about as fine as the sample
REACH = 0.05  # share of a pixel's distance, beyond which no deleted point speaks for it
LOOSE_REACH = 8  # the same for a loose point, in its radii
FRINGE = 2  # mask pixels taken as well, since a thing's colour bleeds past its outline


class Eraser:
    def __init__(self, deleted: Floats, kept: Floats) -> None:
        """`deleted` [M, 3] and `kept` [N, 3] are the sample, in metres."""
        self._deleted, self._kept = KDTree(deleted, balanced_tree=False), kept
        self._nearby: tuple[float, KDTree | None] = (-1, None)

    def erases(self, positions: Floats, reach: Floats) -> Mask:
        """[N]: whether the sample point nearest each of `positions` [N, 3] is deleted and within `reach` [N] metres."""
        bounds = self._deleted.mins - reach[:, None], self._deleted.maxes + reach[:, None]
        (near,) = np.nonzero(((positions >= bounds[0]) & (positions <= bounds[1])).all(1))
        gaps = self._deleted.query(positions[near], distance_upper_bound=reach[near].max(initial=0), workers=-1)[0]
        near, gaps = near[gaps <= reach[near]], gaps[gaps <= reach[near]]
        erased = np.zeros(len(positions), bool)
        widest = gaps.max(initial=0)
        kept_gaps = self._kept_within(widest).query(positions[near], distance_upper_bound=widest, workers=-1)[0]
        erased[near] = gaps <= kept_gaps
        return erased

    def _kept_within(self, gap: float) -> KDTree:
        """All kept points that can be nearest to a place within `gap` metres of a deleted one. Most are far away."""
        margin, tree = self._nearby
        if tree is None or margin < 2 * gap:
            margin = 4 * gap  # twice what is needed, so that one tree serves most views
            inside = (self._kept >= self._deleted.mins - margin) & (self._kept <= self._deleted.maxes + margin)
            tree = KDTree(self._kept[inside.all(1)], balanced_tree=False)
            self._nearby = margin, tree
        return tree


def erase(cache: Cache, file: Path) -> Cache:
    """`file` is an .npz with the arrays `deleted` [M, 3] and `kept` [N, 3]."""
    with reading(file, "a list of deleted points"):
        deleted, kept = (each.astype(float) for each in read_arrays(file, "deleted", "kept").values())
    if not all(points.shape[1:] == (3,) and (np.abs(points) < limits.COORDINATE).all() for points in (deleted, kept)):
        raise UserError(f"{file}: `deleted` and `kept` must be rows of three finite coordinates.")
    if not len(kept):
        raise UserError(f"{file}: keeps no point, so there is nothing to render.")
    if not len(deleted):
        return cache
    eraser, loose = Eraser(deleted, kept), cache.loose_points
    if loose:
        stays = ~eraser.erases(loose.positions, LOOSE_REACH * loose.radii + 1e-6)
        loose = Points(*(getattr(loose, part.name)[stays] for part in fields(Points)))
    digest = fingerprint(deleted, kept).encode()
    views = [
        replace(view, read=_ErasedReader(view.read, digest + view.pose.tobytes(), view.pose, eraser))
        for view in cache.views
    ]
    cameras = np.array([view.pose[:3, 3] for view in views])
    surface = partial(_erased_mesh, cache.read_surface, cameras, eraser) if cache.read_surface else None
    return replace(cache, views=views, loose_points=loose, read_surface=surface)


def _erased_mesh(read: Callable[[], Mesh], cameras: Floats, eraser: Eraser) -> Mesh:
    mesh = read()
    corners = mesh.vertices[mesh.triangles]
    centres = corners.mean(1)
    # No point lies on the back of a thing, which the mesh closes with large triangles.
    reach = REACH * KDTree(cameras).query(centres)[0] + np.linalg.norm(corners - centres[:, None], axis=2).max(1)
    return Mesh(mesh.vertices, mesh.triangles[~eraser.erases(centres, reach)])


@dataclass(unsafe_hash=True)
class _ErasedReader:
    read: Callable[[], Pixels]
    identity: bytes  # of the sample and the pose
    pose: Floats = field(compare=False)
    eraser: Eraser = field(compare=False)
    gone: Mask | None = field(default=None, compare=False)  # a view is read again whenever the camera comes back to it

    def __call__(self) -> Pixels:
        pixels = self.read()
        if self.gone is None:
            assert pixels.distance is not None
            self.gone = sphere.dilate(_erased_pixels(pixels.distance, MASK_WIDTH, self.pose, self.eraser), FRINGE)
        if not self.gone.any():
            return pixels
        width = pixels.photo.shape[1]
        return replace(pixels, mask=sphere.resize_mask(pixels.mask, width) & sphere.resize_mask(~self.gone, width))

    def geometry(self) -> tuple[Floats, Mask]:
        """The distance map and a coarse mask, without decoding a stored photo."""
        if geometry := getattr(self.read, "geometry", None):
            distance, mask = geometry()
        else:
            distance, mask = (pixels := self.read()).distance, pixels.mask
        gone = _erased_pixels(distance, COARSE_WIDTH, self.pose, self.eraser)
        return distance, sphere.resize_mask(mask, gone.shape[1]) & ~gone


def _erased_pixels(distance: Floats, most_width: int, pose: Floats, eraser: Eraser) -> Mask:
    width = min(most_width, distance.shape[1])
    distance = sphere.resize(distance, width, cv2.INTER_NEAREST_EXACT)
    solid = distance > 0
    gone = np.zeros_like(solid)
    positions = sphere.to_world(sphere.ray_grid(width)[solid] * distance[solid][:, None].astype(float), pose)
    gone[solid] = eraser.erases(positions, REACH * distance[solid])
    return gone
