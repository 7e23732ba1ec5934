"""Which parts of a frame are likely to look wrong, judged without the true view.

Wrong means over 20 levels off after a blur of 0.7°, which forgives small shifts but not shards, ghosts or smears.
The chance of that is a logistic regression on seven maps of evidence; `benchmarks/path_check.py` fits and scores it.
"""

from dataclasses import replace
from functools import lru_cache

import cv2
import numpy as np
from scipy.special import expit

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats
from pantheon360.cache.model import Cache, View
from pantheon360.cache.tone import to_common
from pantheon360.render.frame import Frame
from pantheon360.render.reproject import Reprojector
from pantheon360.render.selection import ViewSelector

WIDTH = 256  # pixels: the errors that a viewer notices still show at this size
KEPT_PHOTOS = 16
SAME_SURFACE = 0.1  # the share by which a point may lie behind a photo's surface and still be seen by it
FAR = 1e4  # metres, for the sky
WEIGHTS = np.array([2.4, 0.22, 0.52, 0.42, 0.18, 0.77, 0.6, -3.07], np.float32)  # of the maps of `Doubt.evidence`


class Doubt:
    def __init__(self, cache: Cache) -> None:
        self._photos, self._renderer = cache.photos, Reprojector(replace(cache, views=cache.photos), WIDTH)
        self._selector, self._rays = ViewSelector(cache.photos), sphere.ray_grid(WIDTH)
        self._maps = lru_cache(KEPT_PHOTOS)(lambda number: _small_maps(cache.photos[number]))

    def at(self, pose: Floats) -> tuple[Frame, Floats]:
        """The sphere at `pose` [4, 4], and each pixel's chance [WIDTH/2, WIDTH] of looking wrong."""
        frame = self._renderer.render(pose)
        if not self._photos:  # bare points have nothing to be checked against
            return frame, np.where(frame.seen, np.float32(0), np.float32(1))
        return frame, expit(self.evidence(pose, frame) @ WEIGHTS)

    def evidence(self, pose: Floats, frame: Frame) -> Floats:
        """[WIDTH/2, WIDTH, 8]: the maps, of which the first is what no photo saw, and ones for the intercept."""
        colour, rays = frame.colour.astype(np.float32), sphere.rotate(self._rays, pose[:3, :3])
        points = pose[:3, 3].astype(np.float32) + rays * np.where(frame.distance > 0, frame.distance, FAR)[..., None]
        observations, disagreement = np.zeros((2, *frame.seen.shape), np.float32)
        # Radians, from the photo that is best placed: the parallax, and that times the uncertainty of the depth.
        least_parallax, shift = np.ones((2, *frame.seen.shape), np.float32)
        for number in self._selector.select(pose[:3, 3])[0]:
            (photo, inverse, confidence), photo_pose = self._maps(number), self._photos[number].pose
            local = sphere.to_camera(points, photo_pose)
            reach, trust = np.linalg.norm(local, axis=-1), sphere.sample(confidence, local, cv2.INTER_NEAREST)
            sees = (sphere.sample(inverse, local, cv2.INTER_NEAREST) * reach < 1 + SAME_SURFACE) & (trust > 0)
            parallax = np.linalg.norm(sphere.rotate(sphere.normalized(local), photo_pose[:3, :3]) - rays, axis=-1)
            least_parallax = np.where(sees, np.minimum(least_parallax, parallax), least_parallax)
            shift = np.where(sees, np.minimum(shift, parallax * (1 - trust)), shift)
            shown = sphere.sample(photo, local).astype(np.float32)
            gain = (colour[sees].sum(0) + 1) / (shown[sees].sum(0) + 1)
            disagreement = np.maximum(disagreement, sees * np.abs(sphere.blur(shown * gain - colour, 0.7)).mean(-1))
            observations += sees
        contrast = np.sqrt(sphere.blur(np.square(colour - sphere.blur(colour, 2)).mean(-1), 2))
        maps = (
            sphere.blur((~frame.seen).astype(np.float32), 1),
            sphere.blur((observations < 2).astype(np.float32), 3),
            np.log(sphere.blur(shift, 3) + 0.01),
            np.full_like(shift, np.log(sphere_share(shift) + 0.01)),  # poses err where much of the depth is unsure
            np.log(sphere.blur(least_parallax, 16) + 0.02),  # gloss and light change even where the depth is right
            np.log(sphere.blur(disagreement, 1.5) + 2),
            np.log(contrast + 2),
            np.ones_like(contrast),
        )
        return np.stack(maps, -1)


def sphere_share(chances: Floats) -> float:
    """The mean of `chances` [H, W] by solid angle."""
    return float(np.average(chances.mean(1), weights=sphere.solid_angles(chances.shape[1])[:, 0]))


def _small_maps(view: View) -> tuple[Bytes, Floats, Floats]:
    """The photo in the common tones, its inverse distances, and its confidence, which is 0 only where it is masked."""
    pixels = view.read()
    assert pixels.distance is not None
    confidence = np.float32(1) if pixels.confidence is None else sphere.resize(pixels.confidence, WIDTH).clip(1e-3)
    return (
        to_common(sphere.resize(pixels.photo, WIDTH), view.exposure),
        sphere.inverted(sphere.resize(pixels.distance, WIDTH, cv2.INTER_NEAREST_EXACT)),
        confidence * sphere.resize_mask(pixels.mask, WIDTH),
    )
