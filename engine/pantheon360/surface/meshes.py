"""Small operations on triangle meshes."""

import numpy as np
from scipy.sparse import coo_array, diags_array
from scipy.sparse.csgraph import laplacian
from scipy.sparse.linalg import splu
from scipy.spatial import KDTree

from pantheon360.arrays import Floats, Ints, Mask
from pantheon360.cache.model import Mesh

NO_MESH = Mesh(np.zeros((0, 3)), np.zeros((0, 3), np.int32))


def area_normals(mesh: Mesh) -> Floats:
    """Each triangle's normal [T, 3], as long as its area in square metres."""
    first, second, third = mesh.vertices[mesh.triangles.T]
    return np.cross(second - first, third - first) / 2


def centroids(mesh: Mesh) -> Floats:
    return mesh.vertices[mesh.triangles.T].mean(0)


def nearest_camera(mesh: Mesh, cameras: Floats) -> Ints:
    """For each triangle [T], the index of the nearest of `cameras` [N, 3]."""
    return np.asarray(KDTree(cameras).query(centroids(mesh))[1])


def part_of(mesh: Mesh, chosen: Mask | slice = slice(None)) -> Mesh:
    """The `chosen` triangles, and only the vertices that they use."""
    used, triangles = np.unique(mesh.triangles[chosen], return_inverse=True)
    return Mesh(mesh.vertices[used], triangles.reshape(-1, 3).astype(np.int32))


def joined(meshes: list[Mesh]) -> Mesh:
    meshes = [NO_MESH, *meshes]
    starts = np.cumsum([0] + [len(mesh.vertices) for mesh in meshes[:-1]])
    triangles = np.concatenate([mesh.triangles + start for mesh, start in zip(meshes, starts, strict=True)])
    return Mesh(np.concatenate([mesh.vertices for mesh in meshes]), triangles.astype(np.int32))


def adjacent_pairs(triangles: Ints) -> Ints:
    """Pairs [E, 2] of `triangles` [T, 3] that share an edge."""
    ends = np.sort(np.stack([triangles, np.roll(triangles, 1, 1)], -1), -1).reshape(-1, 2).astype(np.int64)
    edges = ends[:, 0] << 32 | ends[:, 1]
    order = np.argsort(edges, kind="stable")
    shared = np.diff(edges[order]) == 0
    return np.column_stack([order[:-1][shared], order[1:][shared]]) // 3


def diffused(mesh: Mesh, values: Floats, weights: Floats) -> Floats:
    """Smooth values [V, C] that follow the triangles' `values` [T, C] by `weights` [T]. An edge weighs 1."""
    count, ends = len(mesh.vertices), (mesh.triangles.ravel(), np.roll(mesh.triangles, 1, 1).ravel())
    mean = weights @ values / weights.sum()
    links = coo_array((np.full(len(ends[0]), 0.5), ends), (count, count))
    sums = np.column_stack([np.bincount(ends[0], (weights * part).repeat(3), count) for part in (values - mean).T])
    # The slight pull to the mean settles pieces that have no weight.
    system = laplacian(links + links.T) + diags_array(np.bincount(ends[0], weights.repeat(3), count) + 1e-7)
    factors = splu(system.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    return mean + factors.solve(sums)
