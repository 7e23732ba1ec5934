"""Flattening the bumps that depth noise leaves, without rounding creases.

After Sun, Rosin, Martin and Langbein, "Fast and effective feature-preserving mesh denoising" (2007): each face's normal
is averaged with those nearby that are like it, and the vertices then follow the normals.
"""

import numpy as np
from scipy.sparse import coo_array

from pantheon360 import sphere
from pantheon360.arrays import Floats, Ints
from pantheon360.cache.model import Mesh
from pantheon360.kernels.jit import ZERO, along, dot, f32, kernel, spread, unit
from pantheon360.surface import meshes
from pantheon360.surface.depth_maps import row

NORMAL_ROUNDS, VERTEX_ROUNDS = 8, 10
ALIKE = f32(0.6)  # the cosine between two normals, under which they lie across a crease


def denoised(mesh: Mesh, leeway: Floats) -> Mesh:
    """`mesh` with no vertex moved by more than its `leeway` [V] metres."""
    count = len(mesh.triangles)
    faces = np.arange(count).repeat(3)
    touching = coo_array((np.ones(3 * count), (mesh.triangles.ravel(), faces)), (len(mesh.vertices), count)).tocsr()
    near = (touching.T @ touching).tocsr()
    normals = meshes.area_normals(mesh)
    # Large faces lie where the depth was flat, and so are more reliable.
    sizes = np.sqrt(np.linalg.norm(normals, axis=1)).astype(np.float32)
    normals = sphere.normalized(normals).astype(np.float32)
    for _ in range(NORMAL_ROUNDS):
        spread(_average_normals, count, near.indptr, near.indices, sizes, normals.copy(), normals)
    vertices, valences = mesh.vertices, touching.sum(1).clip(1)[:, None]
    projectors = (touching @ (normals[:, :, None] * normals[:, None]).reshape(-1, 9)).reshape(-1, 3, 3)
    for _ in range(VERTEX_ROUNDS):
        heights = (meshes.centroids(Mesh(vertices, mesh.triangles)) * normals).sum(1, keepdims=True)
        steps = (touching @ (normals * heights) - np.einsum("vij,vj->vi", projectors, vertices)) / valences
        moves = vertices + steps - mesh.vertices
        vertices = mesh.vertices + moves * np.minimum(leeway / (np.linalg.norm(moves, axis=1) + 1e-12), 1)[:, None]
    return Mesh(vertices, mesh.triangles)


@kernel
def _average_normals(
    start: int, stop: int, firsts: Ints, near: Ints, sizes: Floats, normals: Floats, averaged: Floats
) -> None:
    """`firsts` and `near` are the compressed rows of the faces that touch each face."""
    for face in range(start, stop):
        own, total = row(normals, face), (ZERO, ZERO, ZERO)
        for other in near[firsts[face] : firsts[face + 1]]:
            likeness = max(dot(own, row(normals, other)) - ALIKE, ZERO)
            total = along(total, row(normals, other), likeness * likeness * sizes[other])
        averaged[face, 0], averaged[face, 1], averaged[face, 2] = unit(total)
