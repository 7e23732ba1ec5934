"""What the cache shows at one pose, holes and all."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from pantheon360.arrays import Bytes, Floats
from pantheon360.kernels.backend import CPU, Backend, DeviceArray
from pantheon360.kernels.jit import (
    HALF,
    ONE,
    TINY,
    ZERO,
    Lane,
    clamp,
    dot,
    f32,
    index,
    inline,
    kernel,
    lanes,
    pixel_ray,
)
from pantheon360.media.camera import Camera
from pantheon360.render.frame import Frame
from pantheon360.render.patches import SKY

BEYOND = f32(10) * SKY  # 1/m: what is farther is the sky


@dataclass(frozen=True)
class Drawing:
    colour: DeviceArray  # [H, W, 3] uint8 sRGB; black in holes
    inverse: DeviceArray  # [H, W] float32 1/m along the camera's rays; 0 in holes, and tiny in the sky
    coverage: DeviceArray  # [H, W] float32: 0 in holes, 1 where known

    @staticmethod
    def empty(shape: tuple[int, ...], backend: Backend) -> "Drawing":
        return Drawing(backend.empty((*shape, 3), np.uint8), *(backend.empty(shape, np.float32) for _ in range(2)))

    @property
    def maps(self) -> tuple[DeviceArray, DeviceArray, DeviceArray]:
        return self.colour, self.inverse, self.coverage

    @property
    def distance(self) -> Floats:
        """[H, W] metres; 0 in holes and in the sky. For a drawing in main memory."""
        return np.divide(1, self.inverse, out=np.zeros_like(self.inverse), where=self.inverse > BEYOND)

    def fetched(self, backend: Backend) -> "Drawing":
        """This drawing in main memory."""
        return Drawing(*map(backend.get, self.maps))

    def over(self, below: "Drawing", backend: Backend = CPU) -> "Drawing":
        """This drawing, with `below` showing where it is not fully covered."""
        both = Drawing.empty(self.coverage.shape, backend)
        backend.run(stack_rows, len(self.coverage), both.maps, self.maps, below.maps)
        return both

    def as_frame(self, seen: DeviceArray | None, backend: Backend, camera: Camera) -> Frame:
        """Use the drawing up. Without the photos' coverage `seen` [H, W], what has no distance is black."""
        mask = backend.empty(self.coverage.shape, np.bool_)
        coverage = self.coverage if seen is None else seen
        maps = self.colour, self.inverse, coverage
        backend.run(finish_rows, len(mask), mask, maps, seen is None, camera.ray_table())
        return Frame(backend.get(self.colour), backend.get(mask), backend.get(self.inverse))


@inline
def to_byte(level: Any) -> Any:
    return np.int32(clamp(level + HALF, ZERO, f32(255)))


@inline
def paint(colour: Bytes, x: int, y: int, packed: Any) -> None:
    """Give a pixel the low three bytes of `packed`."""
    for channel in range(3):
        colour[index(y), index(x), channel] = packed >> 8 * channel & 255


@inline
def stack_pixel(x: int, y: int, both: Any, above: Any, below: Any) -> None:
    at = index(y), index(x)
    share = (ONE - above[2][at]) * below[2][at]
    both[1][at], both[2][at] = above[1][at] if above[2][at] > 0 else below[1][at], above[2][at] + share
    mix = share / (above[2][at] + share + TINY)
    for channel in range(3):
        level = f32(above[0][at[0], at[1], channel])
        both[0][at[0], at[1], channel] = np.int32(level + mix * (f32(below[0][at[0], at[1], channel]) - level) + HALF)


@kernel
def stack_rows(start: int, stop: int, both: Any, above: Any, below: Any) -> None:
    for y in range(start, stop):
        for x in range(both[0].shape[1]):
            stack_pixel(x, y, both, above, below)


@inline
def finish(lane: Lane, y: int, mask: Any, maps: Any, bare: bool, angles: Floats) -> None:
    """Turn the inverse among `maps` into distance, and fill `mask`."""
    (colour, inverse, coverage), row, width = maps, index(y), mask.shape[1]
    for x in lanes(lane, width):
        near, ray = inverse[row, index(x)], pixel_ray(angles, x, y)
        inverse[row, index(x)] = f32(near > BEYOND) * math.sqrt(dot(ray, ray)) / max(near, BEYOND)
    deciding = inverse if bare else coverage
    for x in lanes(lane, width):
        mask[row, index(x)] = deciding[row, index(x)] > ZERO
    if bare:
        for x in lanes(lane, width):
            if not mask[row, index(x)]:
                colour[row, index(x), 0] = colour[row, index(x), 1] = colour[row, index(x), 2] = 0


@kernel
def finish_rows(start: int, stop: int, mask: Any, maps: Any, bare: bool, angles: Floats) -> None:
    for y in range(start, stop):
        finish(None, y, mask, maps, bare, angles)
