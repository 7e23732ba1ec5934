"""Triangle meshes as PLY files."""

from pathlib import Path

import numpy as np
from plyfile import PlyData, PlyElement

from pantheon360.cache.model import Mesh
from pantheon360.files import reading, replacing


def write_mesh(path: Path, mesh: Mesh) -> None:
    vertices = np.rec.fromarrays(mesh.vertices.T, [(axis, "<f8") for axis in "xyz"])
    faces = np.empty(len(mesh.triangles), [("vertex_indices", "<i4", 3)])
    faces["vertex_indices"] = mesh.triangles
    elements = [PlyElement.describe(vertices, "vertex"), PlyElement.describe(faces, "face")]
    with replacing(path) as partial:
        PlyData(elements, byte_order="<").write(str(partial))


def read_mesh(path: Path) -> Mesh:
    with reading(path, "a PLY mesh"):
        data = PlyData.read(str(path), known_list_len={"face": {"vertex_indices": 3}})
        vertices = np.column_stack([data["vertex"][axis] for axis in "xyz"]).astype(float)
        return Mesh(vertices, np.array(data["face"]["vertex_indices"], np.int32).reshape(-1, 3))
