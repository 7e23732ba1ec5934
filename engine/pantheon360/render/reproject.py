"""The `reproject` generator: finished frames whose colour comes from the photos."""

from pantheon360.arrays import Floats
from pantheon360.cache.model import Cache
from pantheon360.kernels.backend import Backend
from pantheon360.render.fill import fill_image
from pantheon360.render.frame import Frame
from pantheon360.render.warp import CacheWarper


class Reprojector:
    def __init__(self, cache: Cache, width: int, backend: Backend | None = None) -> None:
        self.warper = CacheWarper(cache, width, backend, backdrops=True)

    def render(self, pose: Floats) -> Frame:
        """The frame at `pose` [4, 4]. It depends on no other frame."""
        photos, backend = self.warper.photos, self.warper.backend
        paint_hidden = photos.paint_hidden if photos else None
        with backend.frame():
            drawing, seen = self.warper.draw_held(pose)
            fill_image(drawing.colour, drawing.coverage, drawing.inverse, paint_hidden, backend)
            return drawing.as_frame(seen, backend)
