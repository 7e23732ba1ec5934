"""The order in which to visit a group's photos, and the open ways between them.

The photos are the nodes of a visibility graph. Where it falls apart no way is known, so each part is its own walk.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import cdist

from pantheon360.arrays import Floats, Ints
from pantheon360.cache.model import Link, View
from pantheon360.paths.routing import route
from pantheon360.paths.surfaces import Surfaces

NEIGHBOURS = 8  # nearest photos to which a way is sought, besides the linked ones and the next in order
DETOUR_COST = 1.5  # of a metre on a way whose ends do not see each other, which is both less sure and less well seen
MOST_SEARCHES = 3  # failed ones from each photo
ZIGZAG = 1.4  # times the length of a short way through all photos

Ways = dict[tuple[int, int], list[Floats]]  # from one photo to another: the corners [3] between them


@dataclass(frozen=True)
class Stop:
    position: Floats  # [3] metres
    photo: View | None = None  # the one taken here, at the first visit only


def plan_walks(photos: list[View], links: tuple[Link, ...], surfaces: Surfaces, clearance: float) -> list[list[Stop]]:
    """Walks that together visit all `photos`, which are of one group and stand apart."""
    spots = np.array([photo.pose[:3, 3] for photo in photos])
    ways, parts = _open_ways(photos, spots, links, surfaces, clearance)
    costs = np.zeros((len(spots), len(spots)))
    for (a, b), corners in ways.items():
        length = sum(np.linalg.norm(end - start) for start, end in pairwise([spots[a], *corners, spots[b]]))
        costs[a, b] = length * (DETOUR_COST if corners else 1)
    gaps, previous = dijkstra(costs, return_predecessors=True)

    walks = []
    for part in parts:
        order = part[_visiting_order(gaps[np.ix_(part, part)])]
        here, visited = order[0], {order[0]}
        walks.append([Stop(spots[here], photos[here])])
        for goal in order:
            while goal not in visited:
                onward = previous[goal, here]
                walks[-1] += map(Stop, ways[here, onward])
                walks[-1].append(Stop(spots[onward], None if onward in visited else photos[onward]))
                visited.add(here := onward)
    return walks


def sections(walk: list[Stop], breaks: Ints) -> list[Floats]:
    """The positions [K, 3] of `walk`, cut at the stops `breaks`, which end one section and begin the next."""
    positions = np.array([stop.position for stop in walk])
    return [positions[start : end + 1] for start, end in pairwise(np.union1d(breaks, [0, len(walk) - 1]))]


def sharp_turns(walk: list[Stop], angle: float) -> Ints:
    """The stops at which `walk` turns by more than `angle` radians."""
    legs = np.diff([stop.position for stop in walk], axis=0)
    legs /= np.linalg.norm(legs, axis=1, keepdims=True)
    return np.flatnonzero((legs[1:] * legs[:-1]).sum(1) < np.cos(angle)) + 1


def _open_ways(
    photos: list[View], spots: Floats, links: tuple[Link, ...], surfaces: Surfaces, clearance: float
) -> tuple[Ways, list[Ints]]:
    """The ways, in both directions, and the sets of photos that they join."""
    gaps, numbers = cdist(spots, spots), {photo.name: number for number, photo in enumerate(photos)}
    named = [(link.first, link.second) for link in links if link.first in numbers and link.second in numbers]
    linked = {(min(pair), max(pair)) for pair in ((numbers[a], numbers[b]) for a, b in named)}
    near = {(min(a, b), max(a, b)) for a, row in enumerate(gaps.argsort()[:, : NEIGHBOURS + 1].tolist()) for b in row}
    pairs = sorted({*near, *linked, *pairwise(range(len(spots)))}, key=lambda pair: (pair not in linked, gaps[pair]))
    pairs = [(a, b) for a, b in pairs if gaps[a, b] > 0]
    sees = np.array([surfaces.seen_by(photo, spots) for photo in photos])
    ways: Ways = {}
    parts, failures = DisjointSet(range(len(spots))), np.zeros(len(spots), int)

    def join(a: int, b: int, corners: list[Floats]) -> None:
        ways[a, b], ways[b, a] = corners, corners[::-1]
        parts.merge(a, b)

    # The surest kinds of way come first. The others only join what is still apart.
    for a, b in pairs:
        # The photographer went from each photo to the next, so there one speck in the line is no reason for a detour.
        if sum([sees[a, b], sees[b, a], b == a + 1 and (a, b) in linked]) > 1:
            join(a, b, [])
    for a, b in pairs:
        if not parts.connected(a, b):
            if (a, b) in linked and (sees[a, b] or sees[b, a]):
                join(a, b, [])
            elif (corner := _corner_seen_by_both(photos[a], photos[b], surfaces, clearance)) is not None:
                join(a, b, _searched(spots[[a, b]], surfaces, clearance) or [corner])
    for a, b in pairs:
        if not parts.connected(a, b) and min(failures[[a, b]]) < MOST_SEARCHES:
            if (corners := _searched(spots[[a, b]], surfaces, clearance)) is not None:
                join(a, b, corners)
            else:
                failures[[a, b]] += 1
    return ways, [np.array(part) for part in sorted(map(sorted, parts.subsets()))]


def _searched(ends: Floats, surfaces: Surfaces, clearance: float) -> list[Floats] | None:
    """The corners of a way between `ends` [2, 3], if there is one that touches nothing and stays in sight."""
    curve = route(ends, surfaces, clearance)
    is_open = surfaces.in_sight(curve.samples).all() and not surfaces.crossings(curve.samples).any()
    return list(curve.knots[1:-1]) if is_open else None


def _corner_seen_by_both(first: View, second: View, surfaces: Surfaces, clearance: float) -> Floats | None:
    """The place [3] in the open, such as a doorway, by which the way between two photos is shortest."""
    start, end = first.pose[:3, 3], second.pose[:3, 3]
    along, across = np.mgrid[-0.5:1.5:61j, -1:1:61j].reshape(2, -1, 1)
    places = start + along * (end - start) + across * np.cross(end - start, [0, 0, 1])
    places[:, 2] = places[:, 2].clip(*sorted((start[2], end[2])))
    places = places[surfaces.seen_by(first, places) & surfaces.seen_by(second, places)]
    room, lengths = surfaces.clearance(places, clearance) / clearance, cdist(places, [start, end])
    fit = (room > 0.5) & (lengths.min(1) > clearance)
    return places[fit][(lengths.sum(1) * (2 - room))[fit].argmin()] if fit.any() else None


def _visiting_order(gaps: Floats) -> Ints:
    """The photos' own order, unless that is plainly not the one they were walked in. `gaps` [K, K] are by open ways."""
    own = np.arange(len(gaps))
    if len(own) < 3:
        return own
    from_first, from_an_end = (_short_order(gaps, start) for start in (0, int(gaps.sum(1).argmax())))
    walked, first, shortest = (gaps[order[:-1], order[1:]] for order in (own, from_first, from_an_end))
    # A walk may go there and back, but then its steps are short.
    if walked.max() <= 1.2 * shortest.max() or walked.sum() <= ZIGZAG * shortest.sum():
        return own
    return from_first if first.sum() < 1.2 * shortest.sum() else from_an_end


def _short_order(gaps: Floats, start: int) -> Ints:
    """Always on to the nearest photo, then improved by 2-opt."""
    order, left = [start], np.delete(np.arange(len(gaps)), start)
    while len(left):
        order.append(left[gaps[order[-1], left].argmin()])
        left = left[left != order[-1]]
    # One more stop, at no distance from any other, leaves the end free.
    path, gaps = np.array([*order, len(gaps)]), np.pad(gaps, (0, 1))
    while True:
        here, onward = path[:-1], path[1:]
        legs = gaps[here, onward]
        savings = np.triu(legs[:, None] + legs - gaps[np.ix_(here, here)] - gaps[np.ix_(onward, onward)], 1)
        first, last = np.unravel_index(savings.argmax(), savings.shape)
        if savings[first, last] <= 1e-9 * legs.max():
            return here
        path[first + 1 : last + 1] = path[last:first:-1].copy()
