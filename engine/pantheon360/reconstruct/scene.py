"""What is known of the panoramas while they are being reconstructed."""

from dataclasses import dataclass, field

import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats, Mask
from pantheon360.cache.tone import NEUTRAL

WORK_WIDTH = 2048  # no stage reads a photo larger than this
DEFAULT_CAMERA_HEIGHT = 1.6  # metres


@dataclass
class Panorama:
    """Maps are full spheres of any size."""

    name: str
    photo: Bytes  # [H, W, 3] sRGB, at most WORK_WIDTH wide
    mask: Mask | None  # True where the photo shows the scene, as the input gives it
    pose: Floats | None = None  # [4, 4] camera to world; still None after reconstruction if it could not be placed
    inverse: Floats | None = None  # float32 inverse distance in 1/m; 0 is sky
    confidence: Floats | None = None  # float32 in 0..1, the size of `inverse`
    recorded_up: Floats | None = None  # [3] in the camera's axes, as its tilt sensor had it
    tracked: Floats | None = None  # [4, 4] a first pose, from following a video
    tripod: Mask | None = None  # True on what carries the camera
    exposure: Floats = field(default_factory=NEUTRAL.copy)  # [K, 3] see `cache.tone`

    def usable(self, width: int) -> Mask:
        """True [width/2, width] where neither the mask nor the tripod hides the scene."""
        clear = None if self.tripod is None else ~self.tripod
        return sphere.resize_mask(self.mask, width) & sphere.resize_mask(clear, width)


def poses_of(panoramas: list[Panorama]) -> Floats:
    """[N, 4, 4]"""
    return np.array([panorama.pose for panorama in panoramas])
