"""Triangle meshes as PLY files."""

import re
from pathlib import Path

import numpy as np
from mapbox_earcut import triangulate_float64
from plyfile import PlyData, PlyElement, PlyElementParseError

from pantheon360 import limits
from pantheon360.arrays import Array, Floats, Ints
from pantheon360.cache.model import Mesh
from pantheon360.cache.ply import with_plain_header
from pantheon360.errors import UserError
from pantheon360.files import reading, replacing

MOST_ELEMENTS = 20_000_000  # vertices, or faces
MOST_CORNERS = 10_000  # of one face
INDEX_NAMES = ("vertex_indices", "vertex_index")


def write_mesh(path: Path, mesh: Mesh) -> None:
    vertices = np.rec.fromarrays(mesh.vertices.T, [(axis, "<f8") for axis in "xyz"])
    faces = np.empty(len(mesh.triangles), [("count", "u1"), ("corners", "<i4", 3)])
    faces["count"], faces["corners"] = 3, mesh.triangles
    # plyfile writes lists one by one, which takes seconds. It is given only the header to make.
    elements = [
        PlyElement.describe(vertices, "vertex"),
        PlyElement.describe(np.empty(len(faces), [(INDEX_NAMES[0], "<i4", 3)]), "face"),
    ]
    with replacing(path) as partial, partial.open("wb") as file:
        file.writelines([f"{PlyData(elements, byte_order='<').header}\n".encode(), vertices.tobytes(), faces.tobytes()])


def read_mesh(path: Path) -> Mesh:
    """The file's faces as triangles, in the file's own axes. It may be text or binary, with any polygons."""
    with reading(path, "a PLY mesh"):
        data = _read_elements(path)
        names = [name for name in INDEX_NAMES if "face" in data and name in data["face"]]
        if not names:
            raise UserError(f"{path}: has no faces. Export a mesh, not a point cloud.")
        vertices = np.column_stack([data["vertex"][axis] for axis in "xyz"]).astype(float)
        if vertices.shape[1:] != (3,) or not (np.abs(vertices) < limits.COORDINATE).all():
            raise UserError(f"{path}: a vertex is not a finite position within {limits.COORDINATE:,.0f} metres.")
        triangles: list[Ints] = [np.zeros((0, 3), np.int32)]
        for polygons in _by_size(data["face"][names[0]]):
            limits.check(path, polygons.shape[1], MOST_CORNERS, "corners in one face")
            if polygons.dtype.kind not in "iu" or polygons.min() < 0 or polygons.max() >= len(vertices):
                raise UserError(f"{path}: a face names a vertex that is not in the file. Export it again.")
            triangles.append(_triangulated(vertices, polygons.astype(np.int32)))
        return Mesh(vertices, np.concatenate(triangles))


def _read_elements(path: Path) -> PlyData:
    with path.open("rb") as file:
        header, end, _ = file.read(1 << 16).partition(b"end_header")
    if not end:
        raise ValueError("no PLY header")
    for count in map(int, re.findall(rb"element\s+\S+\s+\+?([\d_]+)", header)):
        limits.check(path, count, MOST_ELEMENTS, "vertices or faces")
        if count > path.stat().st_size:
            raise ValueError("early end-of-file")
    try:
        return PlyData.read(with_plain_header(path, header), known_list_len={"face": dict.fromkeys(INDEX_NAMES, 3)})
    except PlyElementParseError:  # not all faces are triangles, so they are read one by one
        return PlyData.read(with_plain_header(path, header))


def _by_size(faces: Array) -> list[Ints]:
    """`faces` as arrays [F, K], one for each number of corners K. Loose edges and points are left out."""
    if faces.ndim == 2:
        return [faces] if len(faces) else []
    if faces.dtype != object:
        raise ValueError("its faces are not lists")
    sizes = np.array([len(face) for face in faces])
    return [np.stack(list(faces[sizes == size])) for size in np.unique(sizes) if size >= 3]


def _triangulated(vertices: Floats, polygons: Ints) -> Ints:
    """Triangles [T, 3] that cover `polygons` [F, K] and turn as they do."""
    if (size := polygons.shape[1]) == 3:
        return polygons
    fan = np.column_stack([np.zeros(size - 2, int), np.arange(1, size - 1), np.arange(2, size)])
    corners = vertices[polygons] - vertices[polygons[:, :1]]
    turns = np.cross(corners[:, 1:-1], corners[:, 2:])
    normals = turns.sum(1)
    # A fan would spill over the notch of a face such as an L-shaped floor.
    spills = ((turns * normals[:, None]).sum(2) < 0).any(1)
    triangles = [polygons[~spills][:, fan].reshape(-1, 3)]
    for polygon, outline, normal in zip(polygons[spills], corners[spills], normals[spills], strict=True):
        flat = np.ascontiguousarray(np.delete(outline, np.abs(normal).argmax(), 1))
        ears = triangulate_float64(flat, np.array([size], np.uint32)).reshape(-1, 3)
        first, second, third = outline[ears.T]
        backwards = np.cross(second - first, third - first) @ normal < 0
        triangles.append(polygon[np.where(backwards[:, None], ears[:, ::-1], ears)])
    return np.concatenate(triangles)
