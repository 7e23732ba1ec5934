"""What a photo can see, judged by a coarse copy of its own distances."""

from dataclasses import dataclass

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Floats, Mask
from pantheon360.cache.model import View

WIDTH = 128  # pixels
SKY_DISTANCE = 1e4  # metres
# A point comes into sight as the photo's surface recedes through these shares of its distance. Another photo's surface
# gets more room than the camera, since two distance maps disagree.
SURFACE_IN_SIGHT, CAMERA_IN_SIGHT = (0.7, 0.9), (0.9, 1.0)
BEFORE = 0.75  # share of the way to a surface; seeing that point too tells the sides of a wall apart
# A camera passes out of sight over this share of its distance from the photo, but at most over that many metres.
BLUR, MOST_BLUR = 0.2, 0.3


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
        radius = min(BLUR * float(np.linalg.norm(local)), MOST_BLUR)
        return float(self._clear(local + DIRECTIONS * radius, CAMERA_IN_SIGHT).mean())

    def overlap(self, other: "Sight") -> float:
        """The share of this photo's surfaces that `other` sees too, and from the same side."""
        rays = DIRECTIONS[sphere.look_up(self.usable, DIRECTIONS)]
        points = rays * sphere.look_up(self.distance, rays)[:, None]
        on, before = (sphere.to_camera(sphere.to_world(points * share, self.pose), other.pose) for share in (1, BEFORE))
        seen = np.minimum(other._clear(on), other._clear(before)) * sphere.look_up(other.usable, on)
        return float(seen.sum() / max(len(rays), 1))

    def _clear(self, points: Floats, ramp: tuple[float, float] = SURFACE_IN_SIGHT) -> Floats:
        shares = sphere.look_up(self.distance, points) / (np.linalg.norm(points, axis=1) + 1e-9)
        return np.interp(shares, ramp, [0, 1])
