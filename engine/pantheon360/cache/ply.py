"""Point clouds as PLY files."""

import codecs
import io
import re
from pathlib import Path

import numpy as np
from plyfile import PlyData, PlyElement

from pantheon360 import limits, sphere
from pantheon360.arrays import Array, Bytes, Floats, Ints
from pantheon360.cache.model import Points
from pantheon360.cache.points import position_type
from pantheon360.choices import PlyUp
from pantheon360.errors import UserError
from pantheon360.events import SILENT, Reporter
from pantheon360.files import reading, replacing

POSITION, COLOUR = ["x", "y", "z"], ["red", "green", "blue"]
ATTRIBUTES = [(name, "u1") for name in COLOUR] + [("point_radius", "<f4"), ("confidence", "<f4")]
# A Gaussian splat stores colour as spherical harmonics, of which these are the constant term, and opacity as a logit.
SPLAT_COLOUR, HARMONIC_0 = ["f_dc_0", "f_dc_1", "f_dc_2"], 0.5 / np.sqrt(np.pi)
FAINTEST_SPLAT = -3  # 5% opaque
TO_WORLD = {"-y": sphere.LEVEL @ sphere.OPENCV_AXES, "y": sphere.LEVEL, "z": np.eye(3)}
NEIGHBOURS = 4  # on a square grid the fourth nearest point is one step away
GREY = 180
CELL_BITS = 8  # for each axis of the grid by which points are sorted
QUERIED_TOGETHER = 1 << 20  # points


def write_ply(path: Path, points: Points) -> None:
    fields = [(name, points.positions.dtype) for name in POSITION] + ATTRIBUTES
    vertices = np.rec.fromarrays([*points.positions.T, *points.colours.T, points.radii, points.confidence], fields)
    with replacing(path) as partial:
        PlyData([PlyElement.describe(vertices, "vertex")], byte_order="<").write(str(partial))


def is_our_ply(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return b"property float point_radius\nproperty float confidence\nend_header" in file.read(1 << 10)


def with_plain_header(path: Path, header: bytes) -> str | io.BytesIO:
    """The file as plyfile can read it: with only ASCII in its comments, one kind of line end and no stray spaces.

    `header` is all that comes before `end_header`.
    """
    lines = re.sub(rb"[^\0-\x7f]", b"?", header.removeprefix(codecs.BOM_UTF8)).splitlines()
    plain = b"".join(line.strip() + b"\n" for line in lines)
    if plain == header:
        return str(path)
    return io.BytesIO(plain + re.sub(rb"\Aend_header *\r?\n?", b"end_header\n", path.read_bytes()[len(header) :]))


def read_ply(path: Path, up: PlyUp = "auto", report: Reporter = SILENT) -> Points:
    """The file's vertices in world axes. `up` names the file's own upward axis."""
    with reading(path, "a PLY point cloud"):
        with path.open("rb") as file:
            header = file.read(1 << 16).partition(b"end_header")[0]
        for count in re.findall(rb"element\s+\S+\s+\+?([\d_]+)", header):
            limits.check(path, int(count), limits.POINTS, "points")
            if int(count) > path.stat().st_size:
                raise ValueError("it is cut short")
        vertices = PlyData.read(with_plain_header(path, header))["vertex"].data
        names = vertices.dtype.names
        if up == "auto":
            up = "z" if "point_radius" in names or b"Blender" in header else "-y"
            if up == "-y":
                report.note(f"{path.name}: taking -Y as up, as Pi3 and VGGT write it. --ply-up changes that.")
        if {"opacity", *SPLAT_COLOUR} <= set(names):
            vertices = vertices[vertices["opacity"] > FAINTEST_SPLAT]
        usable = np.logical_and.reduce([np.abs(vertices[axis]) < limits.COORDINATE for axis in POSITION])
        if usable.sum() <= NEIGHBOURS:
            raise UserError(f"{path}: holds {usable.sum()} usable points, too few for a scene.")
        if not usable.all():
            report.warning(f"{path.name}: left out {(~usable).sum():,} points that have no finite position.")
            vertices = vertices[usable]
        precision = position_type(_columns(vertices[:: len(vertices) // 10_000 + 1], POSITION))
        positions = sphere.rotate(_columns(vertices, POSITION, precision), TO_WORLD[up])
        radii = _column(vertices, "point_radius", limits.COORDINATE) if "point_radius" in names else _radii(positions)
        confidence = _column(vertices, "confidence", 1) if "confidence" in names else np.ones_like(radii)
        if not radii.any():
            raise UserError(f"{path}: all its points lie on one spot or have no size.")
        return Points(positions, _colours(vertices), radii, confidence)


def _columns(vertices: Array, names: list[str], dtype: type | None = None) -> Array:
    """[N, len(names)], in memory of its own."""
    return np.stack([np.asarray(vertices[name]) for name in names], 1, dtype=dtype, casting="unsafe")


def _column(vertices: Array, name: str, highest: float) -> Floats:
    return np.nan_to_num(np.array(vertices[name], np.float32)).clip(0, highest)


def _colours(vertices: Array) -> Bytes:
    for names in (COLOUR, ["r", "g", "b"], [f"diffuse_{name}" for name in COLOUR]):
        if set(names) <= set(vertices.dtype.names or ()):
            values = _columns(vertices, names)
            if values.dtype == np.uint8:
                return values
            values = np.nan_to_num(values)
            if values.dtype.kind == "f" and values.max() < 2:
                values = values * 255
            elif values.dtype == np.uint16 and values.max() > 255:
                values = values / 257
            return values.clip(0, 255).round().astype(np.uint8)
    if set(SPLAT_COLOUR) <= set(vertices.dtype.names or ()):
        levels = 0.5 + HARMONIC_0 * np.nan_to_num(_columns(vertices, SPLAT_COLOUR))
        return (255 * levels.clip(0, 1)).round().astype(np.uint8)
    return np.full((len(vertices), 3), GREY, np.uint8)


def _radii(positions: Floats) -> Floats:
    """[N] metres that close the gaps between neighbours in `positions` [N, 3]."""
    from scipy.spatial import KDTree  # slow to load, and opening a cache does not need it

    if positions.dtype != np.float32:
        positions = (positions - np.median(positions[:: len(positions) // 10_000 + 1], 0)).astype(np.float32)
    order = _by_place(positions)
    ordered = positions.take(order, 0)
    # Copies of a point would hide its true neighbours, and many of them make the tree quadratic.
    is_new = np.append(True, (ordered[1:] != ordered[:-1]).any(1))
    radii = np.zeros(len(positions), np.float32)
    if is_new.sum() <= NEIGHBOURS:
        return radii
    tree = KDTree(ordered.compress(is_new, 0), leafsize=24, balanced_tree=False, compact_nodes=False)
    del ordered
    spacing = np.empty(tree.n, np.float32)
    for part in np.array_split(tree.indices, tree.n // QUERIED_TOGETHER + 1):
        spacing[part] = tree.query(tree.data.take(part, 0), [NEIGHBOURS + 1], workers=-1)[0][:, 0]
    # A stray point is far from everything, and must not become a ball.
    radii[order] = (0.75 * np.minimum(spacing, 2 * np.percentile(spacing, 95)))[is_new.cumsum() - 1]
    return radii


def _by_place(positions: Floats) -> Ints:
    """An order [N] in which copies follow each other, and near points lie near in memory, where a tree is quicker."""
    lows, highs = np.percentile(positions[:: len(positions) // 10_000 + 1], [1, 99], 0).astype(np.float32)
    cells, hashes = np.zeros((2, len(positions)), np.uint64)
    for values, low, high in zip(positions.T, lows, highs, strict=True):
        share = ((values - low) / max(high - low, 1e-6)).clip(0, 1)
        cells = cells << CELL_BITS | (share * ((1 << CELL_BITS) - 1)).astype(np.uint8)
        hashes = (hashes + (values + 0).view(np.uint32)) * np.uint64(0x9E3779B97F4A7C15)  # adding 0 turns -0 into 0
    return np.argsort(cells << 64 - 3 * CELL_BITS | hashes >> 3 * CELL_BITS)
