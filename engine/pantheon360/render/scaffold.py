"""The paper's geometry-only video: the cache's points with gap-free footprints, on black."""

from pantheon360.arrays import Floats
from pantheon360.media.camera import Camera
from pantheon360.render.frame import Frame
from pantheon360.render.renderer import Renderer


class Scaffold(Renderer):
    """The sky has no points, so it is black and unseen, as in the paper."""

    def _draw(self, pose: Floats, camera: Camera) -> Frame:
        return self.warper.draw_held(pose, camera)[0].as_frame(None, self.warper.backend, camera)
