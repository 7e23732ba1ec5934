"""Z-buffering loose points into a panorama, each as a sphere of its own radius."""

import math
from typing import Any

import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Array, Bytes, Floats, Ints
from pantheon360.cache.model import Points
from pantheon360.compiled import (
    CORES,
    HALF,
    ONE,
    PI,
    TINY,
    Vector,
    along,
    dot,
    f32,
    in_parallel,
    index,
    inline,
    kernel,
    move,
    pixel_ray,
    project,
    read_motion,
)

BATCH = 256
CELLS = 40  # along each axis; their number fits 16 bits, which NumPy sorts by radix
MAX_BUFFERS = 4  # each thread draws into a buffer of its own, and they are merged
U, V, DISTANCE, REACH_U, REACH_V = (n * BATCH for n in range(5))


class PointSplatter:
    def __init__(self, points: Points, width: int) -> None:
        self.angles = sphere.angle_table(width)
        self.shape = width // 2, width
        order = _by_place(points.positions)
        spheres = np.vstack([points.positions.T, points.radii]).astype(np.float32).take(order, 1)
        colours = np.pad(points.colours, [(0, 0), (0, 1)]).view(np.uint32)[order, 0]
        parts = min(CORES, MAX_BUFFERS)
        self.parts = [
            (np.ascontiguousarray(some), np.ascontiguousarray(tints))
            for some, tints in zip(np.array_split(spheres, parts, 1), np.array_split(colours, parts), strict=True)
        ]

    def draw(self, pose: Floats) -> tuple[Bytes, Floats]:
        """Colour [H, W, 3], and inverse distance [H, W] in 1/m, which is 0 where no point lies."""
        to_target = sphere.relative(np.eye(4), pose)

        def draw_part(part: tuple[Floats, Array]) -> Array:
            buffer = np.zeros(self.shape, np.uint64)
            _draw(*part, to_target, self.angles, buffer)
            return buffer

        nearest, *others = in_parallel(draw_part, self.parts)
        for other in others:
            np.maximum(nearest, other, out=nearest)
        colour = nearest.view(np.uint8).reshape(*self.shape, 8)[..., :3]
        return np.ascontiguousarray(colour), np.ascontiguousarray(nearest.view(np.float32)[:, 1::2])


def _by_place(positions: Floats) -> Ints:
    """An order [N] that keeps neighbours together, so that they touch the same memory and take the same branches."""
    low, high = np.quantile(positions[:: len(positions) // 10_000 + 1], [0.01, 0.99], axis=0).astype(np.float32)
    cells = ((positions - low) * (CELLS / (high - low + TINY))).clip(0, CELLS - 1).astype(np.uint16)
    return np.argsort((cells[:, 2] * CELLS + cells[:, 1]) * CELLS + cells[:, 0], kind="stable")


@inline
def _keep_nearer(buffer: Array, row: Any, column: Any, distance: Any, colour: Any) -> None:
    """A positive float's bits sort as it does, so inverse distance above colour makes one comparison do."""
    packed = index(f32(ONE / distance).view(np.uint32)) << index(32) | index(colour)
    buffer[index(row), index(column)] = max(buffer[index(row), index(column)], packed)


@inline
def _draw_sphere(centre: Vector, radius: Any, box: Any, colour: Any, angles: Floats, buffer: Array) -> None:
    width = buffer.shape[1]
    for row in range(box[0], box[1]):
        for column in range(box[2], box[3]):
            ray = pixel_ray(angles, column, row)
            reach = dot(ray, centre)
            miss = along(centre, ray, -reach)
            inside = radius * radius - dot(miss, miss)
            if inside >= 0 and reach > 0:
                _keep_nearer(
                    buffer, row, column - width if column >= width else column, reach - math.sqrt(inside), colour
                )


@kernel
def _draw(spheres: Floats, colours: Array, to_target: Floats, angles: Floats, buffer: Array) -> None:
    motion = read_motion(to_target)
    height, width = buffer.shape
    scratch = np.empty(5 * BATCH, np.float32)
    for first in range(0, len(colours), BATCH):
        count = min(BATCH, len(colours) - first)
        for i in range(count):
            at = index(first + i)
            centre, radius = move(motion, (spheres[0, at], spheres[1, at], spheres[2, at]), ONE), spheres[3, at]
            u, v = project(centre)
            scratch[U + i], scratch[V + i] = u * f32(width), v * f32(height)
            scratch[DISTANCE + i] = math.sqrt(dot(centre, centre)) - radius
            # Tangents bound the half-angles from above, and grow past any bound as the sphere takes in a pole.
            level = centre[0] * centre[0] + centre[2] * centre[2] - radius * radius
            pixels = radius * f32(height) / PI
            scratch[REACH_U + i] = min(pixels / math.sqrt(max(level, TINY)), f32(width))
            scratch[REACH_V + i] = min(pixels / math.sqrt(max(level + centre[1] * centre[1], TINY)), f32(height))
        for i in range(count):
            if scratch[DISTANCE + i] <= 0:
                continue  # the camera is inside it
            at = index(first + i)
            u, v, reach_u, reach_v = scratch[U + i], scratch[V + i], scratch[REACH_U + i], scratch[REACH_V + i]
            if reach_v < f32(0.71):
                # It may slip between the pixel centres.
                row, column = min(np.int32(v), height - 1), min(np.int32(u), width - 1)
                _keep_nearer(buffer, row, column, scratch[DISTANCE + i], colours[at])
            if reach_u > HALF:
                left = np.int32(np.ceil(u - reach_u - HALF))
                columns = min(np.int32(u + reach_u + HALF) - left, width)
                left = left + width if left < 0 else left
                top, bottom = max(np.int32(np.ceil(v - reach_v - HALF)), 0), min(np.int32(v + reach_v + HALF), height)
                centre = move(motion, (spheres[0, at], spheres[1, at], spheres[2, at]), ONE)
                _draw_sphere(centre, spheres[3, at], (top, bottom, left, left + columns), colours[at], angles, buffer)
