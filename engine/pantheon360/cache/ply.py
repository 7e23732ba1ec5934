"""Point clouds as PLY files."""

import re
from pathlib import Path

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured
from plyfile import PlyData, PlyElement

from pantheon360 import limits, sphere
from pantheon360.arrays import Array, Bytes, Floats
from pantheon360.cache.model import Points
from pantheon360.choices import PlyUp
from pantheon360.errors import UserError
from pantheon360.events import SILENT, Reporter
from pantheon360.media.files import reading, replacing

POSITION, COLOUR = ["x", "y", "z"], ["red", "green", "blue"]
VERTEX = np.dtype(
    [(name, "<f4") for name in POSITION]
    + [(name, "u1") for name in COLOUR]
    + [("point_radius", "<f4"), ("confidence", "<f4")]
)
TO_WORLD = {"-y": sphere.LEVEL @ sphere.OPENCV_AXES, "y": sphere.LEVEL, "z": np.eye(3)}
NEIGHBOURS = 4  # on a square grid the fourth nearest point is one step away
GREY = 180


def write_ply(path: Path, points: Points) -> None:
    vertices = np.rec.fromarrays([*points.positions.T, *points.colours.T, points.radii, points.confidence], VERTEX)
    with replacing(path) as partial:
        PlyData([PlyElement.describe(vertices, "vertex")], byte_order="<").write(str(partial))


def read_ply(path: Path, up: PlyUp = "auto", report: Reporter = SILENT) -> Points:
    """The file's vertices in world axes. `up` names the file's own upward axis."""
    with reading(path, "a PLY point cloud"), path.open("rb") as file:
        header = file.read(1 << 16).partition(b"end_header")[0]
        for count in re.findall(rb"element\s+\S+\s+(\d+)", header):
            limits.check(path, int(count), limits.POINTS, "points")
        file.seek(0)
        vertices = PlyData.read(file)["vertex"].data
        names = vertices.dtype.names
        if up == "auto":
            up = "z" if "point_radius" in names or b"Blender" in header else "-y"
            if up == "-y":
                report.note(f"{path.name}: taking -Y as up, as Pi3 and VGGT write it. --ply-up changes that.")
        positions = structured_to_unstructured(vertices[POSITION])
        usable = (np.abs(positions) < limits.COORDINATE).all(1)
        if usable.sum() <= NEIGHBOURS:
            raise UserError(f"{path}: holds {usable.sum()} usable points, too few for a scene.")
        if not usable.all():
            report.warning(f"{path.name}: left out {(~usable).sum():,} points that have no finite position.")
        vertices, positions = vertices[usable], sphere.rotate(np.array(positions[usable], np.float32), TO_WORLD[up])
        radii = _column(vertices, "point_radius", limits.COORDINATE) if "point_radius" in names else _radii(positions)
        confidence = _column(vertices, "confidence", 1) if "confidence" in names else np.ones_like(radii)
        if not radii.any():
            raise UserError(f"{path}: all its points lie on one spot or have no size.")
        return Points(positions, _colours(vertices), radii, confidence)


def _column(vertices: Array, name: str, highest: float) -> Floats:
    return np.nan_to_num(np.array(vertices[name], np.float32)).clip(0, highest)


def _colours(vertices: Array) -> Bytes:
    for names in (COLOUR, ["r", "g", "b"], [f"diffuse_{name}" for name in COLOUR]):
        if set(names) <= set(vertices.dtype.names or ()):
            values = np.nan_to_num(np.array(structured_to_unstructured(vertices[names])))
            if values.dtype.kind == "f" and values.max() < 2:
                values = values * 255
            elif values.dtype == np.uint16 and values.max() > 255:
                values = values / 257
            return values.clip(0, 255).round().astype(np.uint8)
    return np.full((len(vertices), 3), GREY, np.uint8)


def _radii(positions: Floats) -> Floats:
    """[N] metres that close the gaps between neighbours in `positions` [N, 3]."""
    from scipy.spatial import KDTree  # slow to load, and opening a cache does not need it

    # Copies of a point would hide its true neighbours, and many of them make the tree quadratic.
    rows = np.ascontiguousarray(positions).view("V12").ravel()
    _, first, original = np.unique(rows, return_index=True, return_inverse=True)
    distinct = positions[first]
    if len(distinct) <= NEIGHBOURS:
        return np.zeros(len(positions), np.float32)
    spacing = KDTree(distinct, balanced_tree=False).query(distinct, [NEIGHBOURS + 1], workers=-1)[0][:, 0]
    # A stray point is far from everything, and must not become a ball.
    return (0.75 * np.minimum(spacing, 2 * np.percentile(spacing, 95))).astype(np.float32)[original]
