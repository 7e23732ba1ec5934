"""Fewer triangles, by quadric edge collapse (Garland and Heckbert, 1997)."""

import threading

import fast_simplification
import numpy as np
from scipy.spatial import KDTree

from pantheon360.arrays import Floats
from pantheon360.cache.model import Mesh
from pantheon360.surface import meshes

_simplifying = threading.Lock()  # the library holds its one mesh in global variables


def simplified(mesh: Mesh, cameras: Floats, most: int) -> Mesh:
    """`mesh` with at most `most` triangles. It is seen from `cameras` [N, 3]."""
    if len(mesh.triangles) <= most:
        return mesh
    origin = np.median(mesh.vertices, 0)
    with _simplifying:
        vertices, triangles = fast_simplification.simplify(
            mesh.vertices - origin, mesh.triangles, target_count=most, agg=5
        )
    mesh = Mesh(vertices + origin, triangles)
    # Collapses stall where they would flip a triangle. Then the triangles that look smallest have to go.
    angles = np.linalg.norm(meshes.area_normals(mesh), axis=1) / KDTree(cameras).query(meshes.centroids(mesh))[0] ** 2
    return meshes.part_of(mesh, (np.argsort(np.argsort(-angles)) < most) & (angles > 0))
