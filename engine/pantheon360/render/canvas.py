"""Drawing a few prepared photos into one frame."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Floats, Ints
from pantheon360.kernels.backend import Backend, DeviceArray, padded
from pantheon360.media.camera import Camera
from pantheon360.render.blend import blend_rows
from pantheon360.render.drawing import Drawing
from pantheon360.render.raster import draw_patches, empty_layers
from pantheon360.render.source import MAX_LAYERS, Source

BACKS = 0.97  # of its inverse distance, so that the folds of a rough surface do not hide its own front
NO_OFFSETS = np.zeros((1, 1, 1), np.int32)


@dataclass(frozen=True)
class Placed:
    """The K photos that one pose draws, the strongest first."""

    pose: Floats  # [4, 4] the frame's
    poses: Floats  # [K, 4, 4]
    nearness: Floats  # [K] blending weights that sum to 1
    presence: Floats  # [K] 0 to 1
    curves: Floats  # see `toning`
    enclosure: float  # 0 to 1; see `ViewSelector.enclosure`

    @property
    def to_views(self) -> Floats:
        """[K, 4, 4] from the frame's axes to each photo's."""
        return sphere.relative(self.pose, self.poses)

    @property
    def moves(self) -> Floats:
        """[K] metres from each photo."""
        return np.linalg.norm(self.poses[:, :3, 3] - self.pose[:3, 3], axis=1)

    def only(self, number: int) -> "Placed":
        """One photo alone, in the tones that it has among the others."""
        whole = np.ones(1, np.float32)
        return Placed(self.pose, self.poses[[number]], whole, whole, self.curves[[number]], self.enclosure)


class Canvas:
    """Z-buffers for `count` photos. A `camera` that a method takes differs from the canvas's in its lens alone."""

    def __init__(self, camera: Camera, count: int, backend: Backend) -> None:
        self.camera, self.backend = camera, backend
        self._angles, self._layers = backend.put(camera.ray_table()), empty_layers(count, camera, backend)

    def angles(self, camera: Camera) -> DeviceArray:
        return self._angles if camera == self.camera else camera.ray_table()

    def draw(
        self, sources: Sequence[Source], placed: Placed, camera: Camera | None = None, offsets: Ints = NO_OFFSETS
    ) -> Drawing:
        """The drawing is left with the backend. `offsets` are `levelling.seam_offsets`."""
        camera, backend, layers = camera or self.camera, self.backend, self._layers[: len(sources)]
        angles, backs = self.angles(camera), BACKS * placed.enclosure
        for layer, to_frame in enumerate(sphere.relative(placed.poses, placed.pose)):
            draw_patches(sources[layer].patches, to_frame, angles, layers[layer], backend, camera, backs)
        parallax = placed.moves * [source.mean_inverse for source in sources] * camera.focal  # pixels
        at_home = np.exp(-0.25 * parallax**2)
        settings = np.column_stack([placed.nearness, placed.presence, at_home, placed.moves]).astype(np.float32)
        photos = (
            padded([source.texels for source in sources], MAX_LAYERS),
            padded([source.opacity for source in sources], MAX_LAYERS),
            np.array([source.levels for source in sources]),
            offsets,
        )
        drawing = Drawing.empty(camera.shape, backend)
        blending = placed.to_views, settings, placed.curves
        backend.run(blend_rows, camera.height, layers, photos, *blending, angles, not camera.flat, drawing.maps)
        return drawing
