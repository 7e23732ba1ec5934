"""Which views a pose draws, and how much each counts.

A photo counts by its distance and by how much it sees of the camera's surroundings. Those are taken to be what the
near photos with a clear line to the camera see, so a photo behind a wall counts for nothing, however near it is.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from pantheon360.arrays import Floats, Ints
from pantheon360.cache.model import View
from pantheon360.render.sight import Sight
from pantheon360.render.source import MAX_LAYERS

CANDIDATES = 12  # the nearest photos, whose distance maps are consulted
NEARNESS_POWER = 1.5
SCREENING = 0.9  # the share of its weight that a view loses when a much nearer one lies the same way
FADE = 0.25  # a view fades out while it is within this share of the distance of the first view left out
# A photo fades out as its overlap with the surroundings falls through these shares of the best photo's.
LEAST_OVERLAP = (0.1, 0.4)
UNSIGHTED = 1e-4  # the say of a photo without a clear line; where none has one, distance decides
ROUND_A_CORNER = 0.5  # what such a photo counts for, since the photos of one room see much the same
REMEMBERED = 128  # positions, since reading ahead asks for each several times

Selection = tuple[list[int], Floats, Floats]


class ViewSelector:
    def __init__(self, views: Sequence[View], by_sight: bool = True) -> None:
        self.positions = np.array([view.pose[:3, 3] for view in views])
        self.groups = np.array([view.group for view in views])
        self._by_sight = by_sight
        self._sight = sight = cache(lambda index: Sight.of(views[index]))
        self._overlap = cache(lambda own, other: 1.0 if own == other else sight(own).overlap(sight(other)))
        self._remembered: dict[bytes, Selection] = {}

    def group_at(self, position: Floats) -> int:
        """The group of the view nearest to `position` [3]."""
        return int(self.groups[np.linalg.norm(self.positions - position, axis=1).argmin()])

    def select(self, position: Floats) -> Selection:
        """As `choose_views`, among the nearest group."""
        key = position.tobytes()
        if key not in self._remembered:
            if len(self._remembered) == REMEMBERED:
                del self._remembered[next(iter(self._remembered))]
            members: Ints = np.flatnonzero(self.groups == self.group_at(position))
            relevance = None
            if self._by_sight and len(members) > 1:
                members, relevance = self._relevant(members, position)
            chosen, nearness, presence = choose_views(self.positions[members], position, relevance)
            self._remembered[key] = members[chosen].tolist(), nearness, presence
        return self._remembered[key]

    def enclosure(self, chosen: list[int], position: Floats) -> float:
        """From 0 to 1: whether the backs of surfaces are to hide things from `position` [3].

        They do where one of the `chosen` photos sees the camera. Outside the place, it is drawn as a cutaway. So is a
        photo alone, which has no other to show a wall's far side.
        """
        if not self._by_sight or np.count_nonzero(self.groups == self.groups[chosen[0]]) < 2:
            return 0.0
        return max(self._sight(each).reaches(position) for each in chosen)

    def _relevant(self, members: Ints, position: Floats) -> tuple[Ints, Floats]:
        """The nearest of `members`, and how much of the surroundings of `position` [3] each has to offer."""
        gaps = np.linalg.norm(self.positions[members] - position, axis=1) + 1e-9
        nearest, presence = _nearest(gaps, CANDIDATES)
        members = members[nearest]
        clear = np.array([self._sight(each).reaches(position) for each in members])
        says = presence * (clear**2 + UNSIGHTED) / gaps[nearest] ** 2
        overlaps = np.array([[self._overlap(own, other) for other in members] for own in members])
        return members, presence * (says @ overlaps / says.sum() + 1e-9) * np.interp(clear, [0, 1], [ROUND_A_CORNER, 1])


def _nearest(gaps: Floats, count: int) -> tuple[Ints, Floats]:
    """The indices of the `count` least `gaps`, and their presence, which falls to 0 before one is dropped."""
    order = np.argsort(gaps, kind="stable")
    if len(order) <= count:
        return order, np.ones(len(order))
    presence = np.clip((1 - gaps[order[:count]] / gaps[order[count]]) / FADE, 0, 1) + 1e-6
    return order[:count], presence / presence[0]


def choose_views(positions: Floats, position: Floats, relevance: Floats | None = None) -> Selection:
    """Which of `positions` [N, 3] to draw, best first, their blending weights (summing to 1) and presence (0 to 1).

    Both fall to zero before a view is dropped, so nothing pops along a path. A view with half the `relevance` [N] of
    another counts as twice as far.
    """
    distances = np.linalg.norm(positions - position, axis=1)
    distances += 1e-7 * np.sort(distances)[:MAX_LAYERS][-1] + 1e-9
    relevance = np.ones(len(positions)) if relevance is None else relevance / relevance.max()
    chosen, presence = _nearest(distances / relevance, MAX_LAYERS)
    presence = presence * (np.interp(relevance[chosen], LEAST_OVERLAP, [0, 1]) + 1e-6)
    presence /= presence.max()
    gaps = distances[chosen] / relevance[chosen]
    # Gloss changes along the way, so the views on either side know it best.
    ways = (positions[chosen] - position) / distances[chosen, None]
    screened = (ways @ ways.T).clip(0) * (2 - 2 * gaps / gaps[:, None]).clip(0, 1)
    nearness = presence * (gaps[0] / gaps) ** NEARNESS_POWER * np.prod(1 - SCREENING * screened, 1)
    shown = presence > 1e-4
    return chosen[shown].tolist(), nearness[shown] / nearness[shown].sum(), presence[shown]
