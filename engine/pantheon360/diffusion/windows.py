"""Cutting a path of any length into windows, each of which starts on the frame that ended the last."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol

import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats, Mask
from pantheon360.cache.model import Cache
from pantheon360.diffusion.guides import Guide
from pantheon360.diffusion.settings import Settings
from pantheon360.render.warp import CacheWarper

AT_PHOTO = 0.02  # share of the scene's depth, within which a camera sees what a photo saw
BARE_DEPTH = 3.0  # metres, for a scene with nothing but sky


class Paints(Protocol):
    """What the two modes need of `painter.Painter`."""

    settings: Settings

    def announce(self, ends_on_anchor: Sequence[bool]) -> None: ...

    def paint(self, guides: Sequence[Guide], ends_on_anchor: bool, number: int) -> Bytes: ...


@dataclass(frozen=True)
class Window:
    first: int
    last: int  # included
    ends_on_anchor: bool

    @property
    def frames(self) -> range:
        return range(self.first, self.last + 1)


def plan_windows(count: int, length: int, anchors: Sequence[int]) -> list[Window]:
    """Windows of at most `length` over `count` frames. They end on those of `anchors` that leave none very short."""
    stride, last = length - 1, count - 1
    stops = [0]
    for anchor in sorted(anchors):
        if min(anchor - stops[-1], last - anchor) >= stride / 2:
            stops.append(anchor)
    windows = []
    for start, stop in pairwise([*stops, last]):
        bounds = np.linspace(start, stop, max(1, -(-(stop - start) // stride)) + 1).round().astype(int).tolist()
        windows += [Window(first, end, end in anchors and end > first) for first, end in pairwise(bounds)]
    return windows


class Stage:
    """A cache as a model sees it."""

    def __init__(self, cache: Cache, width: int) -> None:
        self.draw = CacheWarper(cache, width).draw
        self.photos = np.array([view.pose[:3, 3] for view in cache.photos]).reshape(-1, 3)

    def guide(self, pose: Floats) -> Guide:
        return Guide.drawn(self.draw(pose)[0])

    def depth_at(self, pose: Floats) -> float:
        """Metres: the typical distance to what the photos show around `pose` [4, 4]."""
        drawing, seen = self.draw(pose)
        distance = drawing.distance * (seen > 0)
        areas = np.broadcast_to(sphere.solid_angles(distance.shape[1]), distance.shape)
        solid = distance > 0
        return float(np.exp(np.average(np.log(distance[solid]), weights=areas[solid]))) if solid.any() else BARE_DEPTH

    def nearest_photo(self, position: Floats) -> Floats:
        """Its position [3]; `position` itself in a cache without photos."""
        if not len(self.photos):
            return position
        return self.photos[np.linalg.norm(self.photos - position, axis=1).argmin()]

    def at_photos(self, positions: Floats, depth: float) -> list[int]:
        """Which of `positions` [N, 3] are the closest of a pass by a photo, in a scene `depth` metres deep."""
        if not len(self.photos):
            return []
        gaps = np.array([np.linalg.norm(self.nearest_photo(each) - each) for each in positions])
        around = np.pad(gaps, 1, constant_values=np.inf)
        closest: Mask = (gaps <= np.minimum(around[:-2], around[2:])) & (gaps < AT_PHOTO * depth)
        return np.flatnonzero(closest).tolist()
