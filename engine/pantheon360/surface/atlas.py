"""Laying a mesh out in one texture.

A chart is a connected piece that faces one of six axes, and is projected along it. Charts are cut by an octree that
is finer near the cameras, and each gets about as many texels as a photo has pixels on it.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.spatial import KDTree

from pantheon360 import sphere
from pantheon360.arrays import Floats, Ints, Mask
from pantheon360.cache.model import Mesh
from pantheon360.graphs import components
from pantheon360.kernels.jit import kernel, spread
from pantheon360.surface import meshes

GUTTER = 3  # texels round a chart that continue it, so that filters and the first mipmap find no seam
LEAST_FACING = 0.2  # the cosine between a triangle's normal and its chart's axis
NEAREST = 1.0  # metres: what is nearer to a camera gets no more texels for it
SMOOTHING_ROUNDS = 6
SMALLEST_CELL = 1.0  # metres
FOLDED = 2e-4  # share of the surface that may be left overlapping, since each try takes as long as the first
# For each axis: the chart's right, its down, and the way that it faces.
_UPRIGHT = [[[-y, x, 0], [0, 0, -1], [x, y, 0]] for x, y in ((1, 0), (0, 1), (-1, 0), (0, -1))]
FRAMES = np.array([*_UPRIGHT, [[1, 0, 0], [0, -1, 0], [0, 0, 1]], [[1, 0, 0], [0, 1, 0], [0, 0, -1]]], float)


@dataclass(frozen=True)
class Atlas:
    corners: Floats  # [T, 3, 2] float64 texels from the top left; a texel's centre lies at a half
    charts: Ints  # [T] each triangle's chart
    boxes: Ints  # [C, 4] left, top, right and bottom texel of each chart with its gutter; the last two exclusive
    owners: Ints  # [H, W] int32: the triangle whose plane each texel shows, or -1
    photo_width: float  # of a photo whose pixels would be as large as the texels


class TooSmall(Exception):
    """The charts' gutters alone fill the texture."""


def lay_out(mesh: Mesh, cameras: Floats, photo_width: float, largest: int) -> Atlas:
    """An atlas as fine as photos `photo_width` wide at `cameras` [N, 3], but at most `largest` texels on a side."""
    normals, centres, tree = meshes.area_normals(mesh), meshes.centroids(mesh), KDTree(cameras)
    pairs = meshes.adjacent_pairs(mesh.triangles)
    frames = FRAMES @ _wall_axes(normals).T
    axes = _choose_axes(normals, pairs, frames[:, 2])
    flat = mesh.vertices[mesh.triangles] @ frames[axes, :2].swapaxes(1, 2)
    keys = np.column_stack([axes, _octree_cells(centres @ frames[4].T, KDTree(cameras @ frames[4].T))])
    pairs = pairs[(keys[pairs[:, 0]] == keys[pairs[:, 1]]).all(1)]
    areas, ranges = np.linalg.norm(normals, axis=1) + 1e-12, np.maximum(tree.query(centres)[0], NEAREST)
    while True:
        charts = components(len(axes), pairs)
        sharpness = np.sqrt(np.bincount(charts, areas / ranges**2) / np.bincount(charts, areas)) / (2 * np.pi)
        atlas, covered = _pack(flat * sharpness[charts, None, None], charts, photo_width, largest)
        # A chart may fold over itself. The triangles that lie on others become charts of their own.
        if np.average(covered, weights=areas / ranges**2) < FOLDED or not covered[pairs].any():
            return atlas
        pairs = pairs[~covered[pairs].any(1)]


def _wall_axes(normals: Floats) -> Floats:
    """The rotation [3, 3] about Z that turns the world's axes onto the main walls."""
    level = normals[:, 0] + 1j * normals[:, 1]
    angle = np.angle((np.abs(level) * np.exp(4j * np.angle(level))).sum()) / 4
    return np.array([[np.cos(angle), -np.sin(angle), 0], [np.sin(angle), np.cos(angle), 0], [0, 0, 1]])


def _choose_axes(normals: Floats, pairs: Ints, directions: Floats) -> Ints:
    """[T]: of the `directions` [6, 3] that a triangle faces, the one that its surroundings face best."""
    links = coo_array((np.ones(len(pairs)), tuple(pairs.T)), (len(normals),) * 2).tocsr()
    around = normals
    for _ in range(SMOOTHING_ROUNDS):
        around = around + links @ around + links.T @ around
    faces = sphere.normalized(normals) @ directions.T > LEAST_FACING
    return np.argmax(np.where(faces, around @ directions.T, -np.inf), 1)


def _octree_cells(centres: Floats, cameras: KDTree) -> Ints:
    """The level and index [T, 4] of the largest cell round each of `centres` that is as far away as it is large."""
    cells, undecided = np.zeros((len(centres), 4), np.int64), np.arange(len(centres))
    for level in range(math.ceil(math.log2(1 + cameras.query(centres)[0].max() / SMALLEST_CELL)), -1, -1):
        side = SMALLEST_CELL * 2**level
        # The shift keeps floors and walls at round coordinates off the cells' borders.
        index = np.floor((centres[undecided] - 0.37) / side)
        cells[undecided] = np.column_stack([np.full(len(index), level), index])
        undecided = undecided[cameras.query((index + 0.5) * side + 0.37)[0] < side]
    return cells


def _pack(flat: Floats, charts: Ints, photo_width: float, largest: int) -> tuple[Atlas, Mask]:
    """`flat` [T, 3, 2] is in turns round the sphere. Also returns which triangles cover others."""
    order = np.argsort(charts, kind="stable")
    starts = np.searchsorted(charts[order], np.arange(charts.max() + 2))
    lows = np.minimum.reduceat(flat[order].min(1), starts[:-1])
    extents = np.maximum.reduceat(flat[order].max(1), starts[:-1]) - lows
    flat = flat - lows[charts, None]
    tall = extents[:, 1] > extents[:, 0]
    extents[tall], flat[tall[charts]] = extents[tall, ::-1], flat[tall[charts], :, ::-1]
    while True:
        sizes = np.ceil(extents * photo_width).astype(np.int64) + 2 * GUTTER
        needed = max(math.sqrt(1.05 * sizes.prod(1).sum()), sizes.max())
        width = min(largest, 16 * math.ceil(needed / 16))
        places = _shelves(sizes, width)
        if (reach := (places + sizes).max()) <= largest:
            break
        if photo_width < 16:
            raise TooSmall
        photo_width *= min(0.99, max(largest / needed, 0.5) if needed > largest else math.sqrt(largest / reach))
    corners, boxes = flat * photo_width + (places[charts, None] + GUTTER), np.hstack([places, places + sizes])
    owners = np.full((min(largest, 16 * math.ceil(boxes[:, 3].max() / 16)), width), -1, np.int32)
    covered = np.zeros(len(charts), bool)
    spread(_rasterize, len(boxes), starts, order, corners, boxes, owners, covered, pieces=64)
    return Atlas(corners, charts, boxes, owners, photo_width), covered


def _shelves(sizes: Ints, width: int) -> Ints:
    """Top-left corners [C, 2] for rectangles of `sizes` [C, 2], in rows by falling height."""
    order = np.argsort(-sizes[:, 1], kind="stable")
    lefts = np.append(0, sizes[order, 0].cumsum())
    places, first, top = np.zeros_like(sizes), 0, 0
    while first < len(order):
        last = max(int(np.searchsorted(lefts, lefts[first] + width, "right")) - 1, first + 1)
        places[order[first:last], 0], places[order[first:last], 1] = lefts[first:last] - lefts[first], top
        first, top = last, top + sizes[order[first], 1]
    return places


@kernel
def _rasterize(
    start: int, stop: int, starts: Ints, order: Ints, corners: Floats, boxes: Ints, owners: Ints, covered: Mask
) -> None:
    """Give each texel of a chart to the triangle that it lies in, or in the gutter to the nearest one."""
    lines = np.empty((3, 3))
    for chart in range(start, stop):
        left, top, right, bottom = boxes[chart]
        outside = np.full((bottom - top, right - left), np.float32(GUTTER))
        for triangle in order[starts[chart] : starts[chart + 1]]:
            xs, ys = corners[triangle, :, 0], corners[triangle, :, 1]
            turn = 1.0 if (xs[1] - xs[0]) * (ys[2] - ys[0]) > (ys[1] - ys[0]) * (xs[2] - xs[0]) else -1.0
            for i in range(3):
                dx, dy = xs[(i + 1) % 3] - xs[i], ys[(i + 1) % 3] - ys[i]
                scale = turn / (math.hypot(dx, dy) + 1e-12)
                lines[i, 0], lines[i, 1], lines[i, 2] = dy * scale, -dx * scale, (dx * ys[i] - dy * xs[i]) * scale
            x0, x1, y0, y1 = xs.min(), xs.max(), ys.min(), ys.max()
            for y in range(max(int(y0) - GUTTER, top), min(int(y1) + GUTTER + 1, bottom)):
                for x in range(max(int(x0) - GUTTER, left), min(int(x1) + GUTTER + 1, right)):
                    gap = max(x0 - x - 0.5, x + 0.5 - x1, y0 - y - 0.5, y + 0.5 - y1)
                    for i in range(3):
                        gap = max(gap, lines[i, 0] * (x + 0.5) + lines[i, 1] * (y + 0.5) + lines[i, 2])
                    if max(gap, outside[y - top, x - left]) < -0.25:
                        covered[triangle] = True
                    elif gap < outside[y - top, x - left]:
                        outside[y - top, x - left], owners[y, x] = gap, triangle
