"""Which views a pose draws, and how much each counts."""

from collections.abc import Sequence

import numpy as np

from pantheon360.arrays import Floats
from pantheon360.cache.model import View
from pantheon360.render.source import MAX_LAYERS

NEARNESS_POWER = 1.5
SCREENING = 0.9  # the share of its weight that a view loses when a much nearer one lies the same way
FADE = 0.15  # a view fades out while it is within this share of the distance of the first view left out


class ViewSelector:
    def __init__(self, views: Sequence[View]) -> None:
        self.views = views
        self.positions = np.array([view.pose[:3, 3] for view in views])
        self.groups = np.array([view.group for view in views])

    def group_at(self, position: Floats) -> int:
        """The group of the view nearest to `position` [3]."""
        return int(self.groups[np.linalg.norm(self.positions - position, axis=1).argmin()])

    def select(self, position: Floats) -> tuple[list[int], Floats, Floats]:
        """As `choose_views`, among the nearest group."""
        members = np.flatnonzero(self.groups == self.group_at(position))
        chosen, nearness, presence = choose_views(self.positions[members], position)
        return members[chosen].tolist(), nearness, presence


def choose_views(positions: Floats, position: Floats) -> tuple[list[int], Floats, Floats]:
    """Which of `positions` [N, 3] to draw, nearest first, their blending weights (summing to 1) and presence (0 to 1).

    Both fall to zero before a view is dropped, so nothing pops along a path.
    """
    gaps = np.linalg.norm(positions - position, axis=1)
    order = np.argsort(gaps, kind="stable")
    chosen = order[:MAX_LAYERS]
    gaps = gaps + 1e-7 * gaps[chosen[-1]] + 1e-9
    presence = np.ones(len(chosen))
    if len(order) > MAX_LAYERS:
        presence = np.clip((1 - gaps[chosen] / gaps[order[MAX_LAYERS]]) / FADE, 0, 1) + 1e-6
        presence /= presence[0]
    gaps = gaps[chosen]
    # Gloss changes along the way, so the views on either side know it best.
    ways = (positions[chosen] - position) / gaps[:, None]
    screened = (ways @ ways.T).clip(0) * (2 - 2 * gaps / gaps[:, None]).clip(0, 1)
    nearness = presence * (gaps[0] / gaps) ** NEARNESS_POWER * np.prod(1 - SCREENING * screened, 1)
    return chosen.tolist(), nearness / nearness.sum(), presence
