"""A cache as a model sees it."""

from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Floats, Mask
from pantheon360.cache.model import Cache, View
from pantheon360.diffusion.guides import Guide
from pantheon360.diffusion.settings import KEY_SPACING
from pantheon360.pixels import Pixels
from pantheon360.render.drawing import Drawing
from pantheon360.render.reproject import Reprojector

AT_PHOTO = 0.02  # share of the scene's depth, within which a camera sees what a photo saw
CUT = 10  # a step so many times as long as those beside it is a jump
BARE_DEPTH = 3.0  # metres, for a scene with nothing but sky


class Stage:
    def __init__(self, cache: Cache, width: int) -> None:
        self.photos = cache.photos
        self.positions = np.array([view.pose[:3, 3] for view in self.photos]).reshape(-1, 3)
        self.renderer = Reprojector(cache, width)
        self.draw = self.renderer.warper.draw

    def guide(self, pose: Floats, drawing: Drawing | None = None) -> Guide:
        """The very frame that reprojection gives at `pose` [4, 4], whose `drawing` the caller may have already."""
        drawing = drawing or self.draw(pose)[0]
        return Guide(self.renderer.render(pose).colour, drawing.coverage > 0, drawing.distance > 0)

    def depth_at(self, pose: Floats) -> float:
        """Metres: the typical distance to what the photos show around `pose` [4, 4]."""
        drawing, seen = self.draw(pose)
        distance = drawing.distance * (seen > 0)
        areas = np.broadcast_to(sphere.solid_angles(distance.shape[1]), distance.shape)
        solid = distance > 0
        return float(np.exp(np.average(np.log(distance[solid]), weights=areas[solid]))) if solid.any() else BARE_DEPTH

    def nearest_photo(self, position: Floats) -> Floats:
        """Its position [3]; `position` itself in a cache without photos."""
        return self.positions[self._nearest(position)] if self.photos else position

    def group_at(self, position: Floats) -> int:
        return self.photos[self._nearest(position)].group if self.photos else 0

    def runs(self, poses: Floats) -> list[range]:
        """The stretches of `poses` [N, 4, 4] between cuts, where the camera jumps or enters another group."""
        positions = poses[:, :3, 3]
        steps = np.pad(np.linalg.norm(np.diff(positions, axis=0), axis=1), 1)
        usual = np.maximum(CUT * np.maximum(steps[:-2], steps[2:]), KEY_SPACING * self.depth_at(poses[0]))
        cuts = (steps[1:-1] > usual) | (np.diff([self.group_at(each) for each in positions]) != 0)
        return [range(*ends) for ends in pairwise([0, *(np.flatnonzero(cuts) + 1).tolist(), len(poses)])]

    def at_photos(self, positions: Floats, depth: float) -> list[int]:
        """Which of `positions` [N, 3] are the closest of a pass by a photo, in a scene `depth` metres deep."""
        if not self.photos:
            return []
        gaps = np.array([np.linalg.norm(self.nearest_photo(each) - each) for each in positions])
        around = np.pad(gaps, 1, constant_values=np.inf)
        closest: Mask = (gaps <= np.minimum(around[:-2], around[2:])) & (gaps < AT_PHOTO * depth)
        return np.flatnonzero(closest).tolist()

    def _nearest(self, position: Floats) -> int:
        return int(np.linalg.norm(self.positions - position, axis=1).argmin())


class TracedStage(Stage):
    """A stage that knows which photos have coloured what it drew, whichever way the renderer chooses them."""

    def __init__(self, cache: Cache, width: int) -> None:
        self._names: set[str] = set()
        views = [replace(view, read=partial(self._read, view)) for view in cache.views]
        super().__init__(replace(cache, views=views), width)

    def _read(self, view: View) -> Pixels:
        self._names.update(view.sources if view.invented else [view.name])
        return view.read()

    @property
    def sources(self) -> tuple[str, ...]:
        return tuple(view.name for view in self.photos if view.name in self._names)
