"""What a photo can see, judged by a coarse copy of its own distances."""

from dataclasses import dataclass

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Floats, Mask
from pantheon360.cache.model import View

WIDTH = 128  # pixels
SKY_DISTANCE = 1e4  # metres
# A point is hidden if the photo's surface lies at the first share of its distance, and in sight from the second on.
HIDDEN, IN_SIGHT = 0.7, 0.9
BLUR = 0.2  # share of its distance from the photo over which a camera passes out of sight


def _even_directions(count: int) -> Floats:
    """[count, 3] on a Fibonacci spiral."""
    heights = 1 - (2 * np.arange(count) + 1) / count
    turns, radii = np.arange(count) * np.pi * (3 - np.sqrt(5)), np.sqrt(1 - heights**2)
    return np.column_stack([radii * np.cos(turns), heights, radii * np.sin(turns)])


DIRECTIONS = _even_directions(400)


@dataclass(frozen=True)
class Sight:
    pose: Floats  # [4, 4] camera to world
    distance: Floats  # [h, w] metres; SKY_DISTANCE in the sky and where masked
    usable: Mask  # [h, w]

    @staticmethod
    def of(view: View) -> "Sight":
        # A stored view can spare us decoding its photo.
        if geometry := getattr(view.read, "geometry", None):
            distance, mask = geometry()
        else:
            pixels = view.read()
            distance, mask = pixels.distance, pixels.mask
        distance, usable = sphere.resize(distance, WIDTH, cv2.INTER_NEAREST_EXACT), sphere.resize_mask(mask, WIDTH)
        return Sight(view.pose, np.where(usable & (distance > 0), distance, SKY_DISTANCE), usable)

    def reaches(self, position: Floats) -> float:
        """How clear the line to `position` [3] is, 0 to 1. It changes gradually as the position moves."""
        local = sphere.to_camera(position[None], self.pose)
        return float(self._clear(local + DIRECTIONS * BLUR * np.linalg.norm(local)).mean())

    def overlap(self, other: "Sight") -> float:
        """The share of this photo's surfaces that `other` sees too."""
        rays = DIRECTIONS[sphere.look_up(self.usable, DIRECTIONS)]
        points = sphere.to_world(rays * sphere.look_up(self.distance, rays)[:, None], self.pose)
        local = sphere.to_camera(points, other.pose)
        return float((other._clear(local) * sphere.look_up(other.usable, local)).sum() / max(len(rays), 1))

    def _clear(self, points: Floats) -> Floats:
        shares = sphere.look_up(self.distance, points) / (np.linalg.norm(points, axis=1) + 1e-9)
        return np.interp(shares, [HIDDEN, IN_SIGHT], [0, 1])
