"""The paper's geometry-only video: the cache's points with gap-free footprints, on black."""

from pantheon360.arrays import Floats
from pantheon360.cache.model import Cache
from pantheon360.kernels.backend import Backend
from pantheon360.render.frame import Frame
from pantheon360.render.warp import CacheWarper


class Scaffold:
    def __init__(self, cache: Cache, width: int, backend: Backend | None = None) -> None:
        self.warper = CacheWarper(cache, width, backend)

    def render(self, pose: Floats) -> Frame:
        """The scaffold at `pose` [4, 4]. The sky has no points, so it is black and unseen, as in the paper."""
        with self.warper.backend.frame():
            return self.warper.draw_held(pose)[0].as_frame(None, self.warper.backend)
