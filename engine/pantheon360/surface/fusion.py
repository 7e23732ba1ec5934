"""One triangle mesh from the depth maps of posed views."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Floats, Mask
from pantheon360.cache.model import Cache, Mesh, View
from pantheon360.events import SILENT, Reporter
from pantheon360.graphs import components
from pantheon360.kernels.jit import in_parallel
from pantheon360.surface import meshes
from pantheon360.surface.denoise import denoised
from pantheon360.surface.depth_maps import PackedMaps, depth_map, pack, shifted
from pantheon360.surface.graph_cut import cut_surface
from pantheon360.surface.rays import RayCaster
from pantheon360.surface.samples import Samples, reconcile, sample_view

# These bound the memory and the time, however many views a group has.
MAP_WIDTH = 1024
MAP_PIXELS = 32_000_000
VIEW_SAMPLES = 16_000
GROUP_SAMPLES = 250_000

LEAST_SAMPLES = 16
SPECK = 0.001  # steradians: a loose piece with less surface is noise
SHELL = 0.25  # steradians: unseen backs up to this size close furniture; larger ones wrap the place
WEB = 0.6  # share of its distance: a longer triangle that no view meets only spans a gap
SIGHT_WIDTH = 256
GRAZING = 0.1  # a cosine
GRAZING_MISMATCH = 0.2  # share of the distance; a pixel of far ground spans about as much
LEEWAY = 0.006  # share of its distance by which denoising may move a vertex


def surface_of(cache: Cache, report: Reporter = SILENT) -> Mesh:
    """The cache's mesh, which is fused now if it has none."""
    return cache.read_surface() if cache.read_surface else fuse_surface(cache.photos, report)


def fuse_surface(views: Sequence[View], report: Reporter = SILENT) -> Mesh:
    """The surface that `views` see. Sky and what is masked give none. Each group is fused on its own."""
    groups = [[view for view in views if view.group == group] for group in sorted({view.group for view in views})]
    return meshes.joined([_fuse_group(group) for group in report.track("Building the surface", groups)])


def _fuse_group(views: list[View]) -> Mesh:
    cameras = np.array([view.pose[:3, 3] for view in views])
    origin = cameras.mean(0)
    width = min(MAP_WIDTH, int(math.sqrt(2 * MAP_PIXELS / len(views))))
    depths = in_parallel(
        lambda view: depth_map(view.read(), shifted(view.pose, origin), width, cameras - origin), views
    )
    # Other views take over about half of a view's samples.
    budget = min(VIEW_SAMPLES, 2 * GROUP_SAMPLES // len(views))
    sampled = in_parallel(lambda number: sample_view(depths[number], number, budget), range(len(views)))
    maps = pack(depths)
    depths.clear()
    samples = reconcile(Samples(*map(np.concatenate, zip(*sampled, strict=True))), maps)
    if len(samples.views) < LEAST_SAMPLES:
        return meshes.NO_MESH
    if len(samples.views) > GROUP_SAMPLES:
        chosen = np.sort(np.random.default_rng(0).permutation(len(samples.views))[:GROUP_SAMPLES])
        samples = Samples._make(part[chosen] for part in samples)
    mesh = Mesh(samples.positions.astype(float), cut_surface(samples, maps))
    if not len(mesh.triangles):
        return meshes.NO_MESH
    mesh = Mesh(mesh.vertices, mesh.triangles[_worth_keeping(mesh, samples, maps)])
    mesh = meshes.part_of(denoised(mesh, LEEWAY * np.linalg.norm(mesh.vertices - maps.centres[samples.views], axis=1)))
    return Mesh(mesh.vertices + origin, mesh.triangles)


def _worth_keeping(mesh: Mesh, samples: Samples, maps: PackedMaps) -> Mask:
    """[T]: all but specks, webs, and the outer shell that closes the cut and would hide the rooms."""
    normals, views = meshes.area_normals(mesh), samples.views[mesh.triangles]
    corners = mesh.vertices[mesh.triangles]
    offsets = maps.centres[views] - corners
    ranges = np.linalg.norm(offsets, axis=2)
    angles = np.linalg.norm(normals, axis=1) / ranges.mean(1) ** 2
    pairs = meshes.adjacent_pairs(mesh.triangles)

    def angle_of_piece(among: Mask) -> Floats:
        pieces = components(len(among), pairs[among[pairs].all(1)])
        return np.bincount(pieces, angles * among).astype(float)[pieces]

    seen = _in_view(mesh, maps)
    backs = ~seen & ((offsets * normals[:, None]).sum(2) < 0).all(1)
    edges = np.linalg.norm(corners - np.roll(corners, 1, 1), axis=2)
    webs = ~seen & (edges.max(1) > WEB * ranges.min(1))
    return angle_of_piece((angle_of_piece(backs) < SHELL) & ~webs) > SPECK


def _in_view(mesh: Mesh, maps: PackedMaps) -> Mask:
    """[T]: the triangles that a view meets first where it sees no sky. Without one of them it would see a hole."""
    caster, rays, seen = RayCaster(mesh), sphere.ray_grid(SIGHT_WIDTH), np.zeros(len(mesh.triangles), bool)
    normals = sphere.normalized(meshes.area_normals(mesh))
    for start, width, to_camera, centre in zip(maps.starts, maps.widths, maps.to_camera, maps.centres, strict=True):
        inverse, weight = (
            sphere.resize(layer[start : start + width**2 // 2].reshape(-1, width), SIGHT_WIDTH, cv2.INTER_NEAREST_EXACT)
            for layer in (maps.inverse, maps.weight)
        )
        directions = sphere.rotate(rays, to_camera[:3, :3].T)
        distance, triangle = caster.cast(centre, directions)
        # A web along the line of sight covers next to nothing.
        covers = np.abs((normals[triangle] * directions).sum(-1)) > GRAZING
        confirmed = np.abs(distance * inverse - 1) < GRAZING_MISMATCH
        seen[triangle[(triangle >= 0) & ((inverse > 0) | (weight == 0)) & (covers | confirmed)]] = True
    return seen
