"""What is known of the panoramas while they are being reconstructed."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats, Mask
from pantheon360.cache.tone import NEUTRAL
from pantheon360.media.hints import Hints
from pantheon360.pixels import Pixels
from pantheon360.reconstruct.layout import Layout

WORK_WIDTH = 2048  # no stage reads a photo larger than this
DEFAULT_CAMERA_HEIGHT = 1.6  # metres


@dataclass(frozen=True)
class Proposal:
    """What a network makes of a photo, at a scale of its own. It counts as far as the photos bear it out."""

    inverse: Floats  # [h, w] float32 inverse distance; 0 is sky
    pose: Floats | None = None  # [4, 4] in a world that all proposals share
    seen: Mask | None = None  # [h, w] what the network saw, where that is not all; the rest is a guess


@dataclass(eq=False)
class Panorama:
    """Maps are full spheres of any size."""

    name: str
    photo: Bytes  # [H, W, 3] sRGB, at most WORK_WIDTH wide
    mask: Mask | None  # True where the photo shows the scene, as the input gives it
    pose: Floats | None = None  # [4, 4] camera to world
    inverse: Floats | None = None  # float32 inverse distance in 1/m; 0 is sky
    confidence: Floats | None = None  # float32 in 0..1, the size of `inverse`
    recorded_up: Floats | None = None  # [3] in the camera's axes, as its tilt sensor had it
    hints: Hints = field(default_factory=Hints)  # from EXIF; never stored
    tracked: Floats | None = None  # [4, 4] a first pose, from following a video
    tripod: Mask | None = None  # True on what carries the camera
    exposure: Floats = field(default_factory=NEUTRAL.copy)  # [K, 3] see `cache.tone`
    approximate: bool = False  # `pose` is only a starting point
    group: int = 0  # see `View.group`
    width: int = 0  # of the original
    height: float | None = None  # metres above its floor, roughly
    axes: Floats = field(default_factory=sphere.LEVEL.T.copy)  # [3, 3] see `find_axes`
    layout: Layout | None = None
    proposal: Proposal | None = None
    linked: set["Panorama"] = field(default_factory=set)  # the photos that it shares matched features with
    points: Floats = field(default_factory=lambda: np.zeros((0, 3)))  # [P, 3] of matched features, in its own axes
    scan: Floats | None = None  # float32 inverse distances as they were given, at most WORK_WIDTH wide; 0 in holes
    repair: Callable[[Pixels], Pixels] | None = None  # mends the given depth at its own size
    complete: Callable[[Floats], Callable[[Pixels], Pixels]] | None = None  # that repair, from measured distances
    read_photo: Callable[[], Bytes] | None = None  # the original
    brackets: list[tuple["Panorama", Floats]] = field(default_factory=list)  # each with its rotation [3, 3] from this

    @property
    def indoors(self) -> bool:
        return bool(self.layout and self.layout.plan.ceiling)

    @property
    def familiarity(self) -> float:
        """From 0 to 1: how much it is like the rooms that the single-view network knows."""
        return self.layout.single_view.certainty if self.layout and self.layout.single_view else 0.0

    def photo_at(self, width: int) -> Bytes:
        """[width/2, width, 3], from the original if `photo` has been reduced to less."""
        reduced = self.photo.shape[1] < min(width, self.width)
        return sphere.resize(self.read_photo() if reduced and self.read_photo else self.photo, width)

    def usable(self, width: int) -> Mask:
        """True [width/2, width] where neither the mask nor the tripod hides the scene."""
        clear = None if self.tripod is None else ~self.tripod
        return sphere.resize_mask(self.mask, width) & sphere.resize_mask(clear, width)


def poses_of(panoramas: list[Panorama]) -> Floats:
    """[N, 4, 4]"""
    return np.array([panorama.pose for panorama in panoramas])
