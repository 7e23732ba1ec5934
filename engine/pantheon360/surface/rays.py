"""A mesh as a panorama sees it, cast with Embree."""

from typing import NamedTuple

import numpy as np
from embreex.mesh_construction import TriangleMesh
from embreex.rtcore_scene import EmbreeScene

from pantheon360.arrays import Floats, Ints
from pantheon360.cache.model import Mesh


class Hits(NamedTuple):
    distance: Floats  # [...] float32 metres to the first triangle, from either side; 0 where there is none
    triangle: Ints  # [...] -1 where there is none


class RayCaster:
    def __init__(self, mesh: Mesh) -> None:
        """`mesh` has at least one triangle."""
        self._origin = np.median(mesh.vertices, 0)  # Embree works in float32
        self._scene = EmbreeScene(robust=True)
        TriangleMesh(self._scene, (mesh.vertices - self._origin).astype(np.float32), mesh.triangles.astype(np.int32))
        self.cast(self._origin, np.eye(3))  # the first cast builds the tree, which two threads must not do at once

    def cast(self, origins: Floats, directions: Floats) -> Hits:
        """Along unit `directions` [..., 3] from `origins` [..., 3] or [3], in world axes."""
        origins = np.broadcast_to((origins - self._origin).astype(np.float32), directions.shape)
        rays = (np.array(part, np.float32, order="C").reshape(-1, 3) for part in (origins, directions))
        found = self._scene.run(*rays, output=1)
        triangle = np.where(found["geomID"] >= 0, found["primID"], -1).reshape(directions.shape[:-1])
        return Hits(np.where(triangle >= 0, found["tfar"].reshape(triangle.shape), 0), triangle)
