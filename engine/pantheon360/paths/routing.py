"""A smooth way from photo to photo that goes round what stands between them."""

from itertools import pairwise

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from pantheon360.arrays import Floats
from pantheon360.paths.curves import SAMPLES_PER_LEG, Curve
from pantheon360.paths.surfaces import Surfaces

GRID_CELLS = 140  # along each side of the square that is searched
CROWDING_COST = 60  # a metre that touches a surface costs as much as this many metres in the open
HIDDEN_COST = 3  # the same for a metre that no photo looks through
SLACK = 0.8  # the share of the wanted clearance that a rounded corner must keep
TIGHTENINGS = 3


def route(stops: Floats, surfaces: Surfaces, clearance: float) -> Curve:
    """A curve through `stops` [K, 3] in order, `clearance` metres from surfaces where there is room."""
    corners = [stops[0]]
    for start, end in pairwise(stops):
        # Where a photo was taken close to a wall, the path has to come that close too.
        wanted = max(0.9 * surfaces.clearance(np.array([start, end]), clearance / 0.9).min(), 0.25 * clearance)
        clear = surfaces.clearance(np.linspace(start, end, SAMPLES_PER_LEG), wanted).min() >= SLACK * wanted
        corners += [end] if clear else _straightened(_search(start, end, surfaces, wanted), surfaces, wanted)
    return _tightened(np.array(corners), surfaces, clearance)


def _search(start: Floats, end: Floats, surfaces: Surfaces, clearance: float) -> Floats:
    """The cheapest walk [N, 3] over a grid that lies level across the leg and rises with it."""
    leg = end - start
    length = float(np.linalg.norm(leg))
    side = np.cross(leg, [0, 0, 1]) if np.hypot(*leg[:2]) > 1e-6 * length else np.array([length, 0, 0])
    cells_along_leg = GRID_CELLS // 3
    first = (GRID_CELLS - cells_along_leg) // 2
    along, across = np.indices((GRID_CELLS, GRID_CELLS)).reshape(2, -1, 1)
    places = start + ((along - first) * leg + (across - GRID_CELLS // 2) * side) / cells_along_leg
    places[:, 2] = places[:, 2].clip(*sorted((start[2], end[2])))
    # Cells wider than the clearance could step over a wall.
    margin = 1.3 * max(clearance, length / cells_along_leg)
    crowding = 1 - surfaces.clearance(places, margin) / margin
    cost = 1 + CROWDING_COST * crowding**2 + HIDDEN_COST * ~surfaces.in_sight(places)

    cells = np.arange(len(places)).reshape(GRID_CELLS, GRID_CELLS)
    pairs = [
        (cells[:-1], cells[1:]),
        (cells[:, :-1], cells[:, 1:]),
        (cells[:-1, :-1], cells[1:, 1:]),
        (cells[:-1, 1:], cells[1:, :-1]),
    ]
    here, there = (np.concatenate([pair[which].ravel() for pair in pairs]) for which in (0, 1))
    weights = np.linalg.norm(places[here] - places[there], axis=1) * (cost[here] + cost[there]) + 1e-9
    source, goal = cells[first, GRID_CELLS // 2], cells[first + cells_along_leg, GRID_CELLS // 2]
    graph = coo_array((weights, (here, there)), shape=(len(places), len(places)))
    _, onwards = dijkstra(graph, directed=False, indices=goal, return_predecessors=True)
    walk = [source]
    while walk[-1] != goal:
        walk.append(onwards[walk[-1]])
    return places[walk]


def _straightened(walk: Floats, surfaces: Surfaces, clearance: float) -> list[Floats]:
    """The fewest corners of `walk` [N, 3], after its start, whose straight legs keep as clear as it does."""
    kept = surfaces.clearance(walk, clearance)
    corners, start = [], 0
    while start < len(walk) - 1:
        for end in range(len(walk) - 1, start, -1):
            shortcut = np.linspace(walk[start], walk[end], 2 * (end - start) + 1)
            if surfaces.clearance(shortcut, clearance).min() >= 0.95 * kept[start : end + 1].min():
                break
        corners.append(walk[end])
        start = end
    return corners


def _tightened(knots: Floats, surfaces: Surfaces, clearance: float) -> Curve:
    """The curve through `knots` [K, 3], pinned to the straight leg wherever it would bulge towards a surface."""
    for _ in range(TIGHTENINGS):
        curved = Curve(knots).samples[:-1].reshape(-1, SAMPLES_PER_LEG, 3)[:, ::8]
        straight = np.linspace(knots[:-1], knots[1:], curved.shape[1], endpoint=False, axis=1)
        on_curve, on_line = (
            surfaces.clearance(legs.reshape(-1, 3), clearance).reshape(len(legs), -1).min(1)
            for legs in (curved, straight)
        )
        (bulging,) = np.nonzero(on_curve < SLACK * on_line)
        if not len(bulging):
            break
        knots = np.insert(knots, bulging + 1, (knots[bulging] + knots[bulging + 1]) / 2, axis=0)
    return Curve(knots)
