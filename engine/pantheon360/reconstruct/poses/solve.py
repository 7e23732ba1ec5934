"""Poses for a set of panoramas: which pairs to match, and how they join."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pantheon360.arrays import Floats, Ints, Mask
from pantheon360.events import Reporter
from pantheon360.graphs import components
from pantheon360.reconstruct.poses.assembly import SURE, Assembly
from pantheon360.reconstruct.poses.hypotheses import Pair
from pantheon360.reconstruct.poses.pairs import Pairs
from pantheon360.reconstruct.poses.priors import Priors
from pantheon360.reconstruct.poses.refine import refine_links, shared_points

ROUNDS = 2  # of searching on, while some photos are not firmly joined
MORE_PAIRS, FREE_PAIRS = 1.5, 0.35  # for each photo, in each round: new pairs, and pairs matched again at any height


@dataclass(frozen=True)
class Solution:
    poses: Floats  # [N, 4, 4] in camera heights; each cluster has axes of its own
    clusters: Ints  # [N]
    links: dict[Pair, float]  # each one's strength, from 0 to 1
    joins: list[Pair]  # the links that hold each cluster together
    points: list[Floats]  # [P, 3] that each photo shares with others, in its own axes


def solve_poses(
    pairs: Pairs, likeness: Floats, priors: Priors, given: dict[int, Floats], rough: Mask, report: Reporter
) -> Solution:
    """`likeness` [N, N] says which other pairs are worth matching. See `Assembly` for `given` and `rough`."""
    assembly = Assembly(pairs, priors.applied(pairs.hypotheses()), given, rough)
    freed: set[Pair] = set()
    for _ in range(ROUNDS):
        more, free = _worth_another_search(assembly, likeness, priors.neighbours(), freed)
        if not more and not free:
            break
        pairs.relate(more, report)
        pairs.relate(free, report, level=False)
        freed |= set(free)
        assembly = Assembly(pairs, priors.applied(pairs.hypotheses()), given, rough)
    links, joins = assembly.links, list(assembly.joins)
    poses = refine_links(pairs.features, assembly.poses, links, joins, assembly.graph(), report)
    strengths = {pair: assembly.strength(pair) for pair in links}
    return Solution(poses, assembly.clusters, strengths, joins, shared_points(pairs.features, poses, links))


def _worth_another_search(
    assembly: Assembly, likeness: Floats, neighbours: set[Pair], freed: set[Pair]
) -> tuple[list[Pair], list[Pair]]:
    """Among photos that are not firmly joined: pairs not yet tried, and pairs to try again, as on stairs."""
    pairs, count = assembly.pairs, len(likeness)
    firm = [pair for pair in assembly.joins if assembly.leads[pair] > SURE / 2]
    parts = components(count, [*firm, *((min(assembly.given), photo) for photo in assembly.given)])
    apart = [(i, j) for i, j in np.argwhere(np.triu(parts[:, None] != parts)).tolist()]
    # Each part gets its turn, however small.
    turns = np.zeros((count, count))
    for part in np.unique(parts):
        theirs = -likeness[parts == part] * (parts != part)
        turns[parts == part] = np.argsort(np.argsort(theirs, None)).reshape(theirs.shape)
    for pair, steps in ways_back(parts, list(assembly.links)):
        turns[pair] = min(turns[pair], steps / 2)
    turns = np.minimum(turns, turns.T)
    more = sorted((pair for pair in apart if pair not in pairs.matches), key=lambda pair: turns[pair])
    again = [pair for pair in apart if pair in pairs.matches and pair not in freed]
    again.sort(key=lambda pair: (pair not in neighbours, turns[pair]))
    return more[: round(MORE_PAIRS * count)], again[: round(FREE_PAIRS * count)]


def ways_back(parts: Ints, links: list[Pair]) -> Iterator[tuple[Pair, int]]:
    """The first photo of each of the `parts` [N], with each on the way back from the one before it, and how far back.

    From a dead end, people return by the way that they came. Through a doorway, photos are too unlike to be found by
    their likeness.
    """
    came_from = np.arange(len(parts)) - 1
    for earlier, later in sorted(links, reverse=True):
        came_from[later] = earlier
    for first in np.unique(parts, return_index=True)[1].tolist():
        photo, steps = first - 1, 0
        while photo >= 0:
            yield (photo, first), steps
            photo, steps = int(came_from[photo]), steps + 1
