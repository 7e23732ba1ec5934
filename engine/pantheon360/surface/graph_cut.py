"""The surface between empty and solid space.

The samples' Delaunay tetrahedra are labelled by one graph cut, after Labatut, Pons and Keriven, "Efficient
multi-view reconstruction of large-scale scenes using interest points, Delaunay triangulation and graph cuts" (2007).
The data term is the depth maps' truncated signed distance just inside each facet, and the smoothness term is area.
Both are measured as solid angles, so the result does not depend on the scene's size.
"""

import math
from itertools import product
from typing import Any, NamedTuple

import maxflow
import numpy as np
from scipy.spatial import Delaunay

from pantheon360.arrays import Floats, Ints
from pantheon360.kernels.jit import (
    HALF,
    ONE,
    TINY,
    ZERO,
    Vector,
    along,
    cross,
    dot,
    f32,
    inline,
    kernel,
    minus,
    spread,
)
from pantheon360.surface.depth_maps import PackedMaps, observe, row
from pantheon360.surface.samples import Samples

SMOOTHNESS = 0.15  # the cost of area, where contradicting a certain depth map costs 1
# Shares of the distance from the camera.
INSET = f32(0.015)  # of a probe from its facet
NOISE = f32(0.004)  # of depth, within which a probe is neither in front nor behind
BAND = f32(0.06)  # behind a surface, which is likely to be solid
REACH = f32(4) * BAND  # behind a surface, past which its view has no say
JITTER = 2e-5  # points on a plane or a circle slow Qhull down
# Without the checks for near points (Q5, Q8), and depth first (Q7), which keeps to the processor's cache.
QHULL_OPTIONS = "Qbb Qz Q12 Q5 Q7 Q8"

PROBE_ANGLE = f32(0.002)  # steradians of a facet for each further probe
MOST_PROBES = 12
DOUBT = f32(0.05)  # the confidence at which a lone view's vote counts half
# Anticlockwise from outside a positively oriented tetrahedron. Facet k lies opposite corner k.
FACETS = np.array([[1, 2, 3], [0, 3, 2], [0, 1, 3], [0, 2, 1]])


class Cells(NamedTuple):
    corners: Ints  # [C, 4] int32 indices of points
    points: Floats  # [N, 3] float32 metres
    ranges: Floats  # [N] float32 metres from each point to its view
    views: Ints  # [N] int64
    watchers: Ints  # [N] int64: the bit of each view that may see the point


def cut_surface(samples: Samples, maps: PackedMaps) -> Ints:
    """Triangles [T, 3] over `samples`, anticlockwise as seen from empty space."""
    count = len(samples.views)
    ranges = np.linalg.norm(samples.positions - maps.centres[samples.views], axis=1)
    # With a box around everything, each facet between samples has a cell on both sides.
    reach = 3 * max(np.abs(samples.positions).max(), np.abs(maps.centres).max())
    points = np.vstack([samples.positions, reach * np.array(list(product((-1.0, 1.0), repeat=3)))])
    ranges, views = np.append(ranges, [reach] * 8), np.append(samples.views, [0] * 8)
    points += JITTER * ranges[:, None] * np.random.default_rng(0).uniform(-1, 1, points.shape)
    delaunay = Delaunay(points, qhull_options=QHULL_OPTIONS)
    corners, neighbours = delaunay.simplices, delaunay.neighbors

    emptiness, angles = np.empty(len(corners), np.float32), np.empty(corners.shape, np.float32)
    cells = Cells(corners, points.astype(np.float32), ranges.astype(np.float32), views, np.zeros_like(views))
    spread(_find_watchers, len(points), cells, maps)
    spread(_weigh_cells, len(corners), cells, maps, emptiness, angles)

    graph = maxflow.Graph[float](len(corners), 2 * len(corners))
    nodes = graph.add_grid_nodes(len(corners))
    first, facet = np.nonzero(neighbours > nodes[:, None])
    costs = SMOOTHNESS * angles[first, facet].astype(float)
    graph.add_edges(first, neighbours[first, facet], costs, costs)
    graph.add_grid_tedges(nodes, (-emptiness).clip(0), emptiness.clip(0))
    graph.maxflow()
    empty = graph.get_grid_segments(nodes)

    solid, facet = np.nonzero(~empty[:, None] & empty[neighbours] & (neighbours >= 0))
    triangles = np.take_along_axis(corners[solid], FACETS[facet], 1)
    inverted = np.linalg.det(points[corners[solid, 1:]] - points[corners[solid, :1]]) < 0
    triangles[inverted] = triangles[inverted, ::-1]
    return triangles[(triangles < count).all(1)]


@inline
def _bit(view: int) -> int:
    """In a large group, views share a bit, and some are then asked in vain."""
    return 1 << view % 63


@kernel
def _find_watchers(start: int, stop: int, cells: Cells, maps: PackedMaps) -> None:
    for number in range(start, stop):
        for view in maps.neighbours[cells.views[number]]:
            inverse, least, _, _, _ = observe(maps, view, row(cells.points, number))
            if least < inverse * (ONE + REACH):
                cells.watchers[number] |= _bit(view)


@inline
def _vote(maps: PackedMaps, asked: int, watchers: int, point: Vector, distance: Any) -> Any:
    """From -1, surely just behind a surface, to 1, surely in front of one. 0 is unseen."""
    votes, weights = ZERO, DOUBT / (distance * distance)
    for view in maps.neighbours[asked]:
        if not watchers & _bit(view):
            continue
        inverse, least, _, greatest, weight = observe(maps, view, point)
        weight *= inverse * inverse
        if inverse > greatest:
            votes += weight * min((ONE - greatest / inverse) / NOISE, ONE)
        elif inverse < least:
            behind = least / inverse - ONE
            weight *= max(ONE - behind / REACH, ZERO) / (ONE + behind * behind / (BAND * BAND))
            votes -= weight * min(behind / NOISE, ONE)
        elif greatest > least * (ONE + BAND):
            continue  # on an outline
        weights += weight
    return votes / weights


@kernel
def _weigh_cells(start: int, stop: int, cells: Cells, maps: PackedMaps, emptiness: Floats, angles: Floats) -> None:
    """Each cell's evidence of being empty, and the solid angle [C, 4] of each of its facets."""
    for cell in range(start, stop):
        total = ZERO
        for facet in range(4):
            i, j, k = (
                cells.corners[cell, (facet + 1) % 4],
                cells.corners[cell, (facet + 2) % 4],
                cells.corners[cell, (facet + 3) % 4],
            )
            origin = row(cells.points, i)
            first, second = minus(row(cells.points, j), origin), minus(row(cells.points, k), origin)
            normal = cross(first, second)
            distance = (cells.ranges[i] + cells.ranges[j] + cells.ranges[k]) / f32(3) + TINY
            twice_area = math.sqrt(dot(normal, normal))
            angle = HALF * twice_area / (distance * distance)
            apex = row(cells.points, cells.corners[cell, facet])
            height = abs(dot(minus(apex, origin), normal)) / (twice_area + TINY)
            inset = min(INSET * distance / (height + TINY), f32(0.25))
            probes = min(1 + int(angle / PROBE_ANGLE), MOST_PROBES)
            # In a tour most views are behind a wall, and asking them would be most of the work.
            asked, watchers = cells.views[min(i, j, k)], cells.watchers[i] | cells.watchers[j] | cells.watchers[k]
            for probe in range(probes):
                # A low-discrepancy sequence that starts at the centroid, folded into the triangle.
                u, v = f32((1 / 3 + 0.7548777 * probe) % 1), f32((1 / 3 + 0.5698403 * probe) % 1)
                u, v = (ONE - u, ONE - v) if u + v > ONE else (u, v)
                place = along(along(origin, first, u), second, v)
                place = along(place, minus(apex, place), inset)
                total += angle / f32(probes) * _vote(maps, asked, watchers, place, distance)
            angles[cell, facet] = angle
        emptiness[cell] = total
