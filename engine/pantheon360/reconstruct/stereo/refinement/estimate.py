"""What refinement reads of a photo, and the scale on which it compares distances."""

from dataclasses import dataclass

import numpy as np

from pantheon360.arrays import Bytes, Floats, Mask
from pantheon360.reconstruct.layout.single_view import Surfaces

WIDTH = 512
FAR = 0.25  # an inverse distance in camera heights


@dataclass(frozen=True)
class Estimate:
    """Maps are [WIDTH/2, WIDTH], but for the photo. Inverse distances are in 1/m."""

    photo: Bytes  # [H, W, 3]
    usable: Mask
    inverse: Floats
    sureness: Floats  # 0 to 1
    exposure: Floats  # [K, 3] see `cache.tone`
    pose: Floats  # [4, 4]


@dataclass(frozen=True)
class Hunches:
    """What one photo suggests alone."""

    height: float  # metres above its floor
    axes: Floats  # [3, 3] of the room
    skews: Floats  # [h, w] see `layout.skews`
    layout: Floats  # [WIDTH/2, WIDTH] inverse distances in 1/m
    surfaces: Surfaces  # [h, w] see `single_view`
    guessed: Floats  # [WIDTH/2, WIDTH] 0 to 1: the plane sweep found its own choice almost surely wrong


def to_nearness(inverse: Floats, height: float) -> Floats:
    """Its differences are shares of the distance close by, and go with parallax beyond FAR, so the sky is finite."""
    return np.log(inverse * np.float32(height) + np.float32(FAR))


def from_nearness(nearness: Floats, height: float) -> Floats:
    return np.maximum(np.exp(nearness) - np.float32(FAR), 0) / np.float32(height)
