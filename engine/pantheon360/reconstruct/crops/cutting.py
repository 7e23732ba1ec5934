"""Cutting a panorama into 90° pinhole views, and blending maps of those views back onto the sphere."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Array, Bytes, Floats

FIELD_OF_VIEW = np.pi / 2
STEP = 0.1  # the share by which inverse distance must change within five pixels to be a depth edge


@dataclass(frozen=True)
class Crops:
    size: int  # pixels along a side
    rings: tuple[tuple[float, int], ...]  # each ring's pitch in degrees, and its number of evenly spaced yaws

    @cached_property
    def rotations(self) -> Floats:
        """[K, 3, 3] from each crop's axes to the panorama's."""
        return np.array(
            [sphere.look(2 * np.pi * k / yaws, np.radians(pitch)) for pitch, yaws in self.rings for k in range(yaws)]
        )

    @cached_property
    def rays(self) -> Floats:
        """[S, S, 3] with z = -1, in a crop's axes."""
        return sphere.perspective_rays(self.size, FIELD_OF_VIEW)

    @property
    def width(self) -> int:
        """Of a panorama about as fine as the crops, in which every yaw is a whole number of columns."""
        return 8 * (self.size // 2)

    def cut(self, panorama: Array, interpolation: int = cv2.INTER_LINEAR) -> Array:
        """The crops [K, S, S, ...] of `panorama` [H, W, ...]."""
        width, crops = panorama.shape[1], []
        for pitch, yaws in self.rings:
            columns, rows = sphere.rays_to_pixels(sphere.rotate(self.rays, sphere.look(0, np.radians(pitch))), width)
            for k in range(yaws):
                # A yaw only shifts the columns. OpenCV would wrap them too, but pixel by pixel.
                shifted = columns + np.float32(k * width / yaws)
                np.subtract(shifted, width, out=shifted, where=shifted >= width - 0.5)
                crops.append(sphere.fetch(panorama, shifted, rows, interpolation))
        return np.stack(crops)

    def cut_photo(self, photo: Bytes) -> Bytes:
        """`cut`, without aliasing from a photo that is much finer than the crops."""
        return self.cut(sphere.resize(photo, min(photo.shape[1], self.width + 64)), cv2.INTER_CUBIC)

    def spread(self, maps: Floats, width: int) -> Iterator[tuple[Floats, Floats, Floats]]:
        """For each of the float32 `maps` [K, S, S], three maps [width/2, width] over the sphere.

        They are its values; the cosine to the crop's axis, which turns inverse depth into inverse distance; and a
        weight that falls to 0 at the crop's border.
        """
        remaining = iter(maps)
        for pitch, yaws in self.rings:
            columns, rows, cosine, feather = _footprint(self.size, pitch, width)
            for k in range(yaws):
                values = cv2.remap(next(remaining), columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
                shift = k * width // yaws
                yield np.roll(values, shift, 1), np.roll(cosine, shift, 1), np.roll(feather, shift, 1)

    def share(self, flags: Array) -> Floats:
        """[H, W]: the weighted share of the crops that set `flags` [K, S, S]; 0 where no crop reaches."""
        votes, total = np.zeros((2, self.width // 2, self.width), np.float32)
        for flagged, _, feather in self.spread(flags.astype(np.float32), self.width):
            votes += flagged * feather
            total += feather
        return votes / np.maximum(total, 1e-20)

    def blend(self, inverse_depths: Floats, weights: Floats) -> Floats:
        """One inverse distance map [H, W] from `inverse_depths` [K, S, S]; 0 where `weights` [K, S, S] leave none."""
        sums, total = np.zeros((2, self.width // 2, self.width), np.float32)
        weighted = self.spread((inverse_depths * weights).astype(np.float32), self.width)
        for (values, cosine, feather), (weight, _, _) in zip(
            weighted, self.spread(weights.astype(np.float32), self.width), strict=True
        ):
            sums += values * cosine * feather
            total += weight * feather
        return sums / np.maximum(total, 1e-20)


@lru_cache(maxsize=6)
def _footprint(size: int, pitch: float, width: int) -> tuple[Floats, Floats, Floats, Floats]:
    rays = sphere.rotate(sphere.ray_grid(width), sphere.look(0, np.radians(pitch)).T)
    cosine = np.maximum(-rays[..., 2], 1e-3)
    across, down = (rays[..., 0] / cosine).clip(-1, 1), (-rays[..., 1] / cosine).clip(-1, 1)
    feather = ((1 - across**2) * (1 - down**2)) ** 2
    return (across + 1) * (size / 2) - 0.5, (down + 1) * (size / 2) - 0.5, cosine, feather


def sharpened(inverse: Floats) -> Floats:
    """`inverse` [H, W] with the pixels that hang between the two sides of a depth edge moved to the closer side."""
    near, far = sphere.dilate(inverse, 2), sphere.erode(inverse, 2)
    wider = sphere.dilate(inverse, 5) - sphere.erode(inverse, 5)
    # A slope goes on changing further out, and a step does not.
    step = (near - far > STEP * near) & (near - far > 0.6 * wider)
    return np.where(step, np.where(2 * inverse > near + far, near, far), inverse)
