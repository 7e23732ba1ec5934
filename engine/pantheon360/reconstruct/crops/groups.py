"""Many panoramas in groups that fit in memory. Each group has a world of its own, and shares one with the last."""

from collections.abc import Callable

import numpy as np

from pantheon360.events import Reporter
from pantheon360.reconstruct.crops.pointmaps import Fused

MOST_SCATTER = np.radians(10)
LEAST_KEPT = 0.05  # share of a panorama's pixels


def is_sound(fused: Fused) -> bool:
    """Whether the network found one consistent place in the panorama."""
    return fused.scatter < MOST_SCATTER and fused.kept.mean() > LEAST_KEPT


def fuse_in_groups(
    count: int, most: int, fuse: Callable[[list[int]], list[Fused]], report: Reporter
) -> dict[int, Fused]:
    """The sound ones of `count` panoramas, in one world. `fuse` is given the indices of at most `most` at a time."""
    placed: dict[int, Fused] = {}
    done = 0
    report.progress("Running Pi3", 0, count)
    while done < count:
        links = list(placed)[-1:]
        fresh = list(range(done, min(count, done + most - len(links))))
        group = dict(zip(links + fresh, fuse(links + fresh), strict=True))
        group = {index: fused for index, fused in group.items() if is_sound(fused)}
        if not links:
            placed = group
        elif links[0] in group:
            placed |= _attached(group, links[0], placed[links[0]])
        done += len(fresh)
        report.progress("Running Pi3", done, count)
    return placed


def _attached(group: dict[int, Fused], link: int, target: Fused) -> dict[int, Fused]:
    """The rest of `group`, moved so that its panorama `link` lies on `target`. That one's distances give the scale."""
    source = group[link]
    both = source.kept & target.kept
    if not both.any():
        return {}
    scale = float(np.median(source.inverse[both] / target.inverse[both]))
    turn = target.pose[:3, :3] @ source.pose[:3, :3].T
    offset = target.pose[:3, 3] - scale * turn @ source.pose[:3, 3]
    return {index: fused.moved(turn, scale, offset) for index, fused in group.items() if index != link}
