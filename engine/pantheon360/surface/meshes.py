"""Small operations on triangle meshes."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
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


def components(count: int, pairs: Ints) -> Ints:
    """A number [count] for each node, the same for those that `pairs` [E, 2] connect."""
    graph = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), (count, count))
    return np.asarray(connected_components(graph, directed=False)[1])
