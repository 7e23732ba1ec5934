"""A cache whose surface the artist has corrected with a mesh of their own.

The proxy is taken as true and never tested against the photos. Where a photo's ray meets it, it replaces whatever lay
inside it, behind it or close in front of it. Things that stand clear in front of it stay.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial import KDTree

from pantheon360 import sphere
from pantheon360.arrays import Floats, Mask
from pantheon360.cache.mesh_ply import read_mesh
from pantheon360.cache.model import Cache, Mesh, View
from pantheon360.errors import UserError
from pantheon360.files import fingerprint
from pantheon360.graphs import components
from pantheon360.inpaint import inpaint
from pantheon360.memo import recalled
from pantheon360.pixels import Pixels
from pantheon360.render import sight
from pantheon360.render.source import MAX_LAYERS
from pantheon360.surface import meshes
from pantheon360.surface.depth_maps import resize_inverse
from pantheon360.surface.fusion import fuse_surface
from pantheon360.surface.rays import Hits, RayCaster

CLOSE = 0.1  # metres from the proxy, plus the next
CLOSE_SHARE = 0.02  # of the distance from the camera
GRAZING = 0.25  # the least cosine reckoned with, since the triangle's plane says little far from the triangle
LEAST_WIDTH = 1024  # pixels in a corrected depth map, if the photo has as many
STEP = 1.15  # the factor by which the background lies behind a fringe
REMEMBERED = 64  # coarse maps, from one preview to the next
FACING_WIDTH = 128  # pixels in the panoramas that tell which side of the proxy is seen


def with_proxy(cache: Cache, file: Path) -> Cache:
    """`file` is a PLY mesh in the cache's coordinates. Its faces may turn either way."""
    if not cache.photos:
        raise UserError(f"{file}: a proxy takes its colour from photos, and this cache holds only points.")
    mesh = read_mesh(file)
    mesh = meshes.part_of(mesh, np.linalg.norm(meshes.area_normals(mesh), axis=1) > 0)
    if not len(mesh.triangles):
        raise UserError(f"{file}: has no face with any area.")
    proxy, digest = _Proxy(mesh), fingerprint(mesh.vertices, mesh.triangles).encode()
    views = [
        replace(view, read=_ProxyReader(view.read, digest + view.pose.tobytes(), view.pose, proxy))
        for view in cache.views
    ]
    return replace(cache, views=views, read_surface=partial(proxy.surface, [v for v in views if not v.invented]))


class _Proxy:
    def __init__(self, mesh: Mesh) -> None:
        self._mesh, self._caster = mesh, RayCaster(mesh)
        self._normals = sphere.normalized(meshes.area_normals(mesh))
        self._centre = (mesh.vertices.min(0) + mesh.vertices.max(0)) / 2
        self._radius = np.linalg.norm(mesh.vertices - self._centre, axis=1).max()

    def corrected(self, pixels: Pixels, pose: Floats) -> Pixels:
        assert pixels.distance is not None
        width = max(pixels.distance.shape[1], min(LEAST_WIDTH, pixels.photo.shape[1]))
        rays = sphere.rotate(sphere.ray_grid(width), pose[:3, :3])
        hits = self._cast(pose[:3, 3], rays)
        distance = sphere.inverted(resize_inverse(sphere.inverted(pixels.distance), width))
        met = hits.triangle >= 0
        cosines = np.abs((self._normals[hits.triangle[met]] * rays[met]).sum(1))
        clearance = (hits.distance[met] - distance[met]) * np.maximum(cosines, GRAZING)
        replaced = np.zeros_like(met)
        replaced[met] = (distance[met] == 0) | (clearance < _close(distance[met]))
        if not replaced.any():
            return pixels
        distance[replaced] = hits.distance[replaced]
        _remove_fringe(distance, rays, replaced, met)
        if pixels.confidence is None:
            return replace(pixels, distance=distance)
        confidence = np.where(replaced, np.float32(1), sphere.resize(pixels.confidence, width, cv2.INTER_LINEAR))
        return replace(pixels, distance=distance, confidence=confidence)

    def surface(self, photos: list[View]) -> Mesh:
        """The corrected `photos` fused, with the proxy's own triangles in place of their copy."""
        fused = fuse_surface(photos)
        cameras = np.array([view.pose[:3, 3] for view in photos])
        centres, normals = meshes.centroids(fused), sphere.normalized(meshes.area_normals(fused))
        near = _close(np.linalg.norm(centres - cameras[meshes.nearest_camera(fused, cameras)], axis=1)) / 2
        hits = self._caster.cast(centres + near[:, None] * normals, -normals)
        alike = np.abs((self._normals[hits.triangle] * normals).sum(1)) > 0.5
        copies = (hits.triangle >= 0) & (hits.distance < 2 * near) & alike
        return meshes.joined([meshes.part_of(fused, ~copies), self._facing(cameras)])

    def _cast(self, origin: Floats, rays: Floats) -> Hits:
        """Only the rays that point at the proxy's bounding sphere are cast."""
        offset = self._centre - origin
        tangent = offset @ offset - (1.01 * self._radius) ** 2
        aimed = rays @ offset.astype(np.float32) > (np.sqrt(tangent) if tangent > 0 else -np.inf)
        hits = Hits(np.zeros(aimed.shape, np.float32), np.full(aimed.shape, -1, np.int32))
        hits.distance[aimed], hits.triangle[aimed] = self._caster.cast(origin, rays[aimed])
        return hits

    def _facing(self, cameras: Floats) -> Mesh:
        """The proxy with each face turned to the side that `cameras` [N, 3] see, or else as its neighbours are."""
        triangles, rays = self._mesh.triangles, sphere.ray_grid(FACING_WIDTH)
        votes = np.zeros(len(triangles))
        for camera in cameras:
            hits = self._cast(camera, rays)
            met = hits.triangle >= 0
            np.add.at(votes, hits.triangle[met], -(self._normals[hits.triangle[met]] * rays[met]).sum(1))
        # Exporters split vertices at sharp edges.
        welded = np.unique(self._mesh.vertices, axis=0, return_inverse=True)[1].ravel()[triangles]
        pieces = components(len(triangles), meshes.adjacent_pairs(welded))
        backwards = np.where(votes == 0, np.bincount(pieces, votes)[pieces], votes) < 0
        return Mesh(self._mesh.vertices, np.where(backwards[:, None], triangles[:, ::-1], triangles))


@dataclass(frozen=True)
class _ProxyReader:
    read: Callable[[], Pixels]
    identity: bytes  # of the mesh and the pose
    pose: Floats = field(compare=False)
    proxy: _Proxy = field(compare=False)

    def __call__(self) -> Pixels:
        return self.proxy.corrected(recalled("photos", self.read, MAX_LAYERS), self.pose)

    def geometry(self) -> tuple[Floats, Mask | None]:
        """Coarse distances and the mask, for choosing among the photos without decoding each."""
        small = recalled("coarse maps", _CoarseReader(self.read), REMEMBERED)
        distance = self.proxy.corrected(small, self.pose).distance
        assert distance is not None
        return distance, small.mask


@dataclass(frozen=True)
class _CoarseReader:
    read: Callable[[], Pixels]

    def __call__(self) -> Pixels:
        """With a black photo."""
        if geometry := getattr(self.read, "geometry", None):
            distance, mask = geometry()
        else:
            pixels = self.read()
            distance, mask = pixels.distance, pixels.mask
        small = sphere.resize(distance, sight.WIDTH, cv2.INTER_NEAREST_EXACT)
        return Pixels(np.zeros((*small.shape, 3), np.uint8), sphere.resize_mask(mask, sight.WIDTH), small)


def _close(distance: Floats) -> Floats:
    return CLOSE + CLOSE_SHARE * distance


def _remove_fringe(distance: Floats, rays: Floats, replaced: Mask, met: Mask) -> None:
    """Stereo makes things too fat. What sticks out past the proxy's outline goes back to the background."""
    outline = replaced & sphere.dilate(~met, 1)
    if not outline.any():
        return
    points, beside = rays * distance[..., None], ~met & (distance > 0)
    reach = _close(distance[outline]).max()
    beside &= ((points > points[outline].min(0) - reach) & (points < points[outline].max(0) + reach)).all(-1)
    gaps = KDTree(points[outline]).query(points[beside], distance_upper_bound=reach)[0]
    beside[beside.copy()] = gaps < _close(distance[beside])
    if not beside.any() or (met | beside).all():
        return
    small = min(256, distance.shape[1])
    inverse, known = sphere.inverted(distance), (~met & ~beside).astype(np.float32)
    share = sphere.resize(known, small)
    background = inpaint(sphere.resize(inverse * known, small) / share.clip(1e-6), share)
    background = sphere.resize(background, distance.shape[1], cv2.INTER_LINEAR)
    # A floor or a wall that only touches the proxy is its own background.
    fringe = beside & (inverse > STEP * background)
    distance[fringe] = sphere.inverted(background[fringe])
