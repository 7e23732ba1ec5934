"""Z-buffering loose points into a panorama, each as a sphere of its own radius.

Most points are about a pixel wide. Each of those is dropped on the one pixel under its centre, and only the winners are
then spread to their footprints. Larger ones are drawn ray by ray.
"""

import math
from typing import Any

import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Array, Bytes, Floats, Ints
from pantheon360.cache.model import Points
from pantheon360.compiled import (
    HALF,
    ONE,
    PI,
    TINY,
    ZERO,
    Lane,
    Motion,
    Vector,
    along,
    dot,
    f32,
    index,
    inline,
    kernel,
    lanes,
    move,
    pixel_ray,
    project,
    read_motion,
)
from pantheon360.processors import Cores
from pantheon360.render.drawing import Drawing
from pantheon360.render.fetch import ALMOST_ONE

BATCH = 256
CELLS = 40  # along each axis; their number fits 16 bits, which NumPy sorts by radix
SMALL = f32(1.5)  # pixels: the largest radius that the rows above and below take in
WIDEST = 8  # columns to either side that a small point may cover, near a pole
# A positive float's bits sort as it does, so one comparison of 64-bit words keeps the nearer point. The upper half is
# its front's inverse distance, with its radius in the last five bits. The lower is its colour and place in the pixel.
RADIUS_STEPS, PLACE_STEPS = f32(31 / 1.5), 16


class PointSplatter:
    def __init__(self, points: Points, width: int, processor: Cores) -> None:
        self.processor, self.shape = processor, (width // 2, width)
        self.angles = processor.put(sphere.angle_table(width))
        order = _by_place(points.positions)
        spheres = np.vstack([points.positions.T, points.radii]).astype(np.float32, copy=False).take(order, 1)
        self.points = processor.put((spheres, np.pad(points.colours, [(0, 0), (0, 1)]).view(np.int32)[order, 0]))
        self.buffers = processor.put(np.zeros((processor.buffers, *self.shape), np.uint64))
        self.winners = processor.put(np.zeros((2, width // 2 + 2, width + 2 * WIDEST), np.int32))

    def draw(self, pose: Floats) -> Drawing:
        run, drawing = self.processor.run, Drawing.empty(self.shape, self.processor)
        run(drop_points, len(self.buffers), self.points, sphere.relative(np.eye(4), pose), self.angles, self.buffers)
        run(collect_winners, self.shape[0], self.buffers, self.winners, pieces=len(self.buffers))
        run(spread_winners, self.shape[0], self.winners, self.angles, drawing.maps)
        return drawing


def _by_place(positions: Floats) -> Ints:
    """An order [N] that keeps neighbours together, so that they touch the same memory and take the same branches."""
    low, high = np.quantile(positions[:: len(positions) // 10_000 + 1], [0.01, 0.99], axis=0).astype(np.float32)
    cells = ((positions - low) * (CELLS / (high - low + TINY))).clip(0, CELLS - 1).astype(np.uint16)
    return np.argsort((cells[:, 2] * CELLS + cells[:, 1]) * CELLS + cells[:, 0], kind="stable")


@inline
def word(upper: Any, lower: Any) -> Any:
    return index(np.uint32(upper)) << index(32) | index(np.uint32(lower))


@inline
def _columns_reached(secant: Any) -> Any:
    """How many columns to either side small points are spread over, at a latitude with this secant."""
    return np.int32(min(secant + HALF, f32(WIDEST)))


@inline
def sphere_at(spheres: Floats, motion: Motion, point: Any) -> tuple[Vector, Any]:
    return move(motion, (spheres[0, point], spheres[1, point], spheres[2, point]), ONE), spheres[3, point]


@inline
def dropped(centre: Vector, radius: Any, colour: Any, width: int) -> tuple[Any, Any, Any]:
    """The flat index of the pixel under a sphere, and the halves of its word. The upper is 0 if it is not small."""
    u, v = project(centre)
    x, y = min(u, ALMOST_ONE) * f32(width), max(min(v, ALMOST_ONE), ZERO) * f32(width // 2)
    column, row = np.int32(x), np.int32(y)
    inverse = ONE / math.sqrt(dot(centre, centre) + TINY)
    secant = ONE / (inverse * math.sqrt(centre[0] * centre[0] + centre[2] * centre[2] + TINY))
    pixels = radius * inverse * f32(width) * (HALF / PI)
    small = (pixels <= SMALL) & (pixels * secant <= f32(_columns_reached(secant)) + HALF)
    upper = f32(inverse * (ONE + radius * inverse)).view(np.int32) & ~31 | np.int32(
        min(pixels, SMALL) * RADIUS_STEPS + HALF
    )
    across, down = np.int32((x - f32(column)) * f32(PLACE_STEPS)), np.int32((y - f32(row)) * f32(PLACE_STEPS))
    return (
        np.int32(row * np.int32(width) + column),
        np.int32(upper * small),
        np.int32(colour | across << 24 | down << 28),
    )


@inline
def sphere_box(centre: Vector, radius: Any, width: int) -> tuple[Any, Any, Any, Any]:
    """First and past-last row, then column; the columns may pass the seam. It is empty if the camera is inside."""
    u, v = project(centre)
    x, y, height = u * f32(width), v * f32(width // 2), width // 2
    # Tangents bound the half-angles from above, and grow past any bound as the sphere takes in a pole.
    level = centre[0] * centre[0] + centre[2] * centre[2] - radius * radius
    outside, pixels = level + centre[1] * centre[1], radius * f32(height) / PI
    across = min(pixels / math.sqrt(max(level, TINY)), f32(width // 2))
    down = min(pixels / math.sqrt(max(outside, TINY)), f32(height))
    left = np.int32(x + f32(width) - across + HALF)
    columns: Any = min(np.int32(x + f32(width) + across + HALF) - left, width) if outside > 0 else 0
    left = left - width if left >= width else left
    return np.int32(max(y - down + HALF, ZERO)), min(np.int32(y + down + HALF), height), left, left + columns


@inline
def sphere_word(centre: Vector, radius: Any, colour: Any, ray: Vector) -> Any:
    """The word for where `ray` meets a large sphere, or 0."""
    reach = dot(ray, centre)
    miss = along(centre, ray, -reach)
    inside = radius * radius - dot(miss, miss)
    inverse = ONE / max(reach - math.sqrt(max(inside, ZERO)), TINY)
    return word(f32(inverse).view(np.int32) & ~31, colour) if (inside >= 0) & (reach > 0) else index(0)


@kernel
def drop_points(start: int, stop: int, points: Any, to_target: Floats, angles: Floats, buffers: Array) -> None:
    """Each buffer from `start` to `stop` takes its share of the points."""
    (spheres, colours), motion, width = points, read_motion(to_target), buffers.shape[2]
    scratch = np.empty(3 * BATCH, np.int32)
    for part in range(start, stop):
        buffer, end = buffers[part].reshape(-1), len(colours) * (part + 1) // len(buffers)
        for first in range(len(colours) * part // len(buffers), end, BATCH):
            count = min(BATCH, end - first)
            for i in range(count):
                centre, radius = sphere_at(spheres, motion, index(first + i))
                scratch[i], scratch[BATCH + i], scratch[2 * BATCH + i] = dropped(
                    centre, radius, colours[index(first + i)], width
                )
            for i in range(count):
                at = index(np.uint32(scratch[i]))
                buffer[at] = max(buffer[at], word(scratch[BATCH + i], scratch[2 * BATCH + i]))
            for i in range(count):
                if scratch[BATCH + i]:
                    continue
                centre, radius = sphere_at(spheres, motion, index(first + i))
                top, bottom, left, right = sphere_box(centre, radius, width)
                for row in range(top, bottom):
                    for column in range(left, right):
                        at = index(row * width + (column - width if column >= width else column))
                        met = sphere_word(centre, radius, colours[index(first + i)], pixel_ray(angles, column, row))
                        buffer[at] = max(buffer[at], met)


@inline
def collect(lane: Lane, y: int, buffers: Array, winners: Ints) -> None:
    """Move the nearest word of each pixel to the padded halves `winners`, and clear the buffers."""
    row, width = index(y), buffers.shape[2]
    for other in range(1, len(buffers)):
        for x in lanes(lane, width):
            buffers[0, row, index(x)] = max(buffers[0, row, index(x)], buffers[other, row, index(x)])
            buffers[other, row, index(x)] = 0
    for x in lanes(lane, width):
        nearest, at = buffers[0, row, index(x)], index(x + WIDEST)
        winners[0, row + index(1), at] = np.int32(nearest >> index(32))
        winners[1, row + index(1), at] = np.int32(nearest)
        buffers[0, row, index(x)] = 0
    for half in range(2):
        for x in lanes(lane, WIDEST):
            winners[half, y + 1, x + WIDEST + width] = winners[half, y + 1, x + WIDEST]
        for x in lanes(lane, width, width - WIDEST):
            winners[half, y + 1, x + WIDEST - width] = winners[half, y + 1, x + WIDEST]


@kernel
def collect_winners(start: int, stop: int, buffers: Array, winners: Ints) -> None:
    for y in range(start, stop):
        collect(None, y, buffers, winners)


@inline
def cover(first: int, y: int, keys: Ints, winners: Ints, angles: Floats, drawing: Any) -> None:
    """Give as many pixels as `keys` has room for, from column `first`, the nearest winner that covers each."""
    (colour, inverse, coverage), row, cosine = drawing, index(y), angles[3, y]
    pixel, reached = f32(2) * PI / f32(coverage.shape[1]), _columns_reached(ONE / cosine)
    for i in range(len(keys)):
        keys[i] = 0
    for down in range(3):
        for across in range(WIDEST - reached, WIDEST + reached + 1):
            # Distances run from the pixel's centre to the middle of a step.
            left, top = (
                f32(across - WIDEST) - HALF + HALF / f32(PLACE_STEPS),
                f32(down - 1) - HALF + HALF / f32(PLACE_STEPS),
            )
            least, neighbour = f32(-1 if across == WIDEST and down == 1 else 0), np.int32(3 * across + down)
            for i in range(len(keys)):
                upper, lower = (
                    winners[0, index(y + down), index(first + i + across)],
                    winners[1, index(y + down), index(first + i + across)],
                )
                dx = (left + f32(np.int32(lower >> 24 & 15)) * (ONE / f32(PLACE_STEPS))) * cosine
                dy = top + f32(np.int32(lower >> 28 & 15)) * (ONE / f32(PLACE_STEPS))
                radius = f32(np.int32(upper & 31)) * (ONE / RADIUS_STEPS)
                inside = radius * radius - dx * dx - dy * dy
                front = np.int32(upper).view(np.float32) * (ONE + pixel * (math.sqrt(max(inside, ZERO)) - radius))
                key = np.int32(f32(front).view(np.int32) & ~63 | neighbour)
                keys[i] = max(keys[i], key if inside > least else np.int32(0))
    for i in range(len(keys)):
        key, x = keys[i], index(first + i)
        inverse[row, x], coverage[row, x] = np.int32(key & ~63).view(np.float32), f32(key > 63)
    for i in range(len(keys)):
        neighbour, x = index(keys[i] & 63), index(first + i)
        packed = winners[1, row + neighbour % index(3), x + neighbour // index(3)] * (keys[i] > 63)
        colour[row, x, 0], colour[row, x, 1], colour[row, x, 2] = packed & 255, packed >> 8 & 255, packed >> 16 & 255


@kernel
def spread_winners(start: int, stop: int, winners: Ints, angles: Floats, drawing: tuple[Bytes, Floats, Floats]) -> None:
    keys = np.empty(drawing[0].shape[1], np.int32)
    for y in range(start, stop):
        cover(0, y, keys, winners, angles, drawing)
