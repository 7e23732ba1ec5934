"""What the reprojection and the scaffold share: one frame for a pose, for any number of threads."""

import threading
from abc import ABC, abstractmethod

from pantheon360.arrays import Floats
from pantheon360.cache.model import Cache
from pantheon360.kernels.backend import Backend
from pantheon360.media.camera import Camera
from pantheon360.render.eyes import stereo_pair
from pantheon360.render.frame import Frame
from pantheon360.render.warp import CacheWarper


class Renderer(ABC):
    needs_backdrops = False

    def __init__(self, cache: Cache, camera: Camera | int, backend: Backend | None = None) -> None:
        """A bare width stands for a sphere."""
        self.camera = Camera.of(camera)
        self.warper = CacheWarper(cache, self.camera.mono, backend, self.needs_backdrops)
        self._eyes_backend = type(self.warper.backend)()  # with arrays of its own to take over
        # Frames share z-buffers and prepared views, and each keeps all cores busy anyway.
        self._lock = threading.Lock()

    def render(self, pose: Floats, camera: Camera | None = None) -> Frame:
        """The frame at `pose` [4, 4]. It depends on no other frame. `camera` gives it a lens of its own."""
        camera = camera or self.camera
        if (camera.view, camera.shape) != (self.camera.view, self.camera.shape):
            raise ValueError("A frame's camera may differ from the renderer's only in its field of view and shift.")
        with self._lock:
            with self.warper.backend.frame():
                frame = self._draw(pose, camera.mono)
            return stereo_pair(frame, camera, self._eyes_backend) if camera.stereo else frame

    @abstractmethod
    def _draw(self, pose: Floats, camera: Camera) -> Frame: ...
