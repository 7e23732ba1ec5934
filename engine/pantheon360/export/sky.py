"""What lies beyond the mesh, as one panorama and as a dome to carry it."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats, Mask
from pantheon360.cache.model import Mesh, View
from pantheon360.cache.tone import tone_curve
from pantheon360.inpaint import inpaint
from pantheon360.kernels.jit import in_parallel
from pantheon360.surface.depth_maps import depth_map
from pantheon360.surface.local_tones import LEVELS, tone_offsets

WIDTH = 2048
MOST_VIEWS = 32
AT_ONCE = 8  # views, each of which takes 32 MB until it is added
DOME_COLUMNS = 32
LEAST_SEEN = 0.01  # share of a facet of the dome
# The picture's centre looks along +X, as Blender's Environment Texture has it.
TO_WORLD = sphere.LEVEL @ sphere.look(np.pi / 2)


@dataclass(frozen=True)
class Sky:
    picture: Bytes  # [H, W, 3] sRGB, continued smoothly where no photo saw it
    seen: Mask  # [H, W]

    @property
    def share(self) -> float:
        """Of the sphere."""
        return float(np.average(self.seen.mean(1), weights=sphere.solid_angles(self.seen.shape[1])[:, 0]))


def gather_sky(views: Sequence[View]) -> Sky:
    """The mean of the sky in one group's `views`. With none it is their mean colour."""
    cameras = np.array([view.pose[:3, 3] for view in views])
    views = views[:: len(views) // MOST_VIEWS + 1]
    width = min(WIDTH, 2 * (max(view.width for view in views) // 2))
    sums, means = np.zeros((width // 2, width, 4), np.float32), []
    tones = np.mean([tone_curve(view.exposure) for view in views], 0)

    def seen_by(view: View) -> tuple[Sequence[float], Floats | float]:
        """Its mean colour, and its sky's weighted colour and weight [H, W, 4]."""
        pixels = view.read()
        depth = depth_map(pixels, view.pose, width, cameras)
        table = (LEVELS[:, None] + tone_offsets(tone_curve(view.exposure), tones)).round().clip(0, 255).astype(np.uint8)
        photo = cv2.LUT(sphere.resize(sphere.halved_towards(pixels.photo, width), width), table[:, None])
        mean = cv2.mean(photo, sphere.resize_mask(pixels.mask, width).view(np.uint8))[:3]
        # Pixels on the skyline hold some of the roofs' colour.
        if not (clear := sphere.erode((depth.inverse == 0) & (depth.weight > 0), 1)).any():
            return mean, 0.0
        weight = sphere.resize(clear * sphere.blur(clear.astype(np.float32), 2) ** 8, width, cv2.INTER_LINEAR)
        rays = sphere.rotate(sphere.ray_grid(width), view.pose[:3, :3].T @ TO_WORLD)
        return mean, sphere.sample(np.dstack([photo * weight[..., None], weight]), rays)

    for first in range(0, len(views), AT_ONCE):
        for mean, sky in in_parallel(seen_by, views[first : first + AT_ONCE]):
            means.append(mean)
            sums += sky
    seen = sums[..., 3] > 1e-3
    if not seen.any():
        return Sky(np.full((*seen.shape, 3), np.mean(means, 0), np.uint8), seen)
    picture = inpaint(sums[..., :3] / sums[..., 3:].clip(1e-3), seen)
    return Sky(picture.round().clip(0, 255).astype(np.uint8), seen)


def dome(sky: Sky, centre: Floats, radius: float) -> tuple[Mesh, Floats]:
    """The facets of a sphere on and beside which `sky` was seen, facing in, and its vertices' places [V, 2] on it."""
    rows, columns = np.indices((DOME_COLUMNS // 2 + 1, DOME_COLUMNS + 1))
    rays = sphere.rotate(sphere.pixels_to_rays(columns - 0.5, rows - 0.5, DOME_COLUMNS), TO_WORLD).reshape(-1, 3)
    shown = sphere.dilate(sphere.resize(sky.seen.astype(np.float32), DOME_COLUMNS) > LEAST_SEEN, 1)
    row, column = np.nonzero(shown)
    above = row * (DOME_COLUMNS + 1) + column
    below = above + DOME_COLUMNS + 1
    # At a pole one half of each facet has no area.
    upper = np.column_stack([above, below, above + 1])[row > 0]
    lower = np.column_stack([above + 1, below, below + 1])[row < len(shown) - 1]
    places = np.column_stack([columns.ravel(), 2 * rows.ravel()]) / DOME_COLUMNS
    return Mesh(centre + radius * rays, np.vstack([upper, lower]).astype(np.int32)), places
