"""The `reproject` generator: finished frames whose colour comes from the photos."""

from pantheon360.arrays import Floats
from pantheon360.cache.model import Cache
from pantheon360.render.fill import fill_image
from pantheon360.render.frame import Frame
from pantheon360.render.warp import CacheWarper


class Reprojector:
    def __init__(self, cache: Cache, width: int) -> None:
        self.warper = CacheWarper(cache, width)

    def render(self, pose: Floats) -> Frame:
        """The frame at `pose` [4, 4]. It depends on no other frame."""
        drawing, seen = self.warper.draw(pose)
        fill_image(drawing.colour, drawing.coverage, drawing.inverse)
        return Frame(drawing.colour, seen > 0, drawing.distance)
