"""The paper's geometry-only video: the cache's points with gap-free footprints, on black."""

import cv2
import numpy as np

from pantheon360.arrays import Floats
from pantheon360.cache.model import Cache
from pantheon360.render.frame import Frame
from pantheon360.render.warp import CacheWarper


class Scaffold:
    def __init__(self, cache: Cache, width: int) -> None:
        self.warper = CacheWarper(cache, width)

    def render(self, pose: Floats) -> Frame:
        """The scaffold at `pose` [4, 4]. The sky has no points, so it is black and unseen, as in the paper."""
        drawing, _ = self.warper.draw(pose)
        distance = drawing.distance
        known = distance > 0
        return Frame(np.asarray(cv2.copyTo(drawing.colour, known.view(np.uint8)), np.uint8), known, distance)
