"""Z-buffering loose points into a panorama, each as a sphere of its own radius.

Most points are about a pixel wide. Each of those is dropped on the one pixel under its centre, and only the winners are
then spread to their `footprints`. Larger ones are drawn ray by ray.
"""

import math
from typing import Any

import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Array, Floats, Ints
from pantheon360.cache.model import Points
from pantheon360.kernels.backend import Backend
from pantheon360.kernels.jit import (
    HALF,
    ONE,
    PI,
    TINY,
    ZERO,
    Motion,
    Vector,
    clamp,
    dot,
    f32,
    index,
    inline,
    kernel,
    move,
    project,
    read_motion,
)
from pantheon360.render.drawing import Drawing
from pantheon360.render.fetch import ALMOST_ONE
from pantheon360.render.footprints import SMALL, halves, spread_winners, widest_reach, word
from pantheon360.render.raster import SPARE, clear_rows

BATCH = 128
X, Y, Z, FRONT, PIXELS, U, V, SCRATCH = range(0, 8 * BATCH, BATCH)  # rows of a batch's scratch array
MISS = np.int32(-1)  # an upper half that beats nothing
CELLS = 40  # along each axis; their number fits 16 bits, which NumPy sorts by radix


class PointSplatter:
    def __init__(self, points: Points, width: int, backend: Backend) -> None:
        self.backend, self.shape = backend, (width // 2, width)
        self.angles = backend.put(sphere.angle_table(width))
        # Map coordinates are too large for float32, so they are measured from one of the points.
        centre = points.positions[0] if points.positions.dtype == np.float64 else np.zeros(3)
        self.origin = sphere.make_pose(np.eye(3), centre)
        positions = (points.positions - centre).astype(np.float32) if centre.any() else points.positions
        order = _by_place(positions)
        spheres = np.vstack([positions.T, points.radii]).astype(np.float32, copy=False).take(order, 1)
        self.points = backend.put((spheres, np.pad(points.colours, [(0, 0), (0, 1)]).view(np.int32)[order, 0]))
        self.buffers = backend.empty((backend.buffers * self.shape[0], width + SPARE), np.int64)

    def draw(self, pose: Floats) -> Drawing:
        run, drawing = self.backend.run, Drawing.empty(self.shape, self.backend)
        parts, to_frame = self.backend.buffers, sphere.relative(self.origin, pose)
        run(clear_rows, len(self.buffers), self.buffers, pieces=parts)
        run(drop_points, parts, self.points, to_frame, self.angles, self.buffers)
        run(spread_winners, self.shape[0], self.buffers, self.angles, drawing.maps)
        return drawing


def _by_place(positions: Floats) -> Ints:
    """An order [N] that keeps neighbours together, so that they touch the same memory and take the same branches."""
    low, high = np.quantile(positions[:: len(positions) // 10_000 + 1], [0.01, 0.99], axis=0).astype(np.float32)
    cells = ((positions - low) * (CELLS / (high - low + TINY))).clip(0, CELLS - 1).astype(np.uint16)
    return np.argsort((cells[:, 2] * CELLS + cells[:, 1]) * CELLS + cells[:, 0], kind="stable")


@inline
def sphere_at(spheres: Floats, motion: Motion, point: Any) -> tuple[Vector, Any]:
    return move(motion, (spheres[0, point], spheres[1, point], spheres[2, point]), ONE), spheres[3, point]


@inline
def small_size(centre: Vector, radius: Any, width: int) -> tuple[Any, Any]:
    """The inverse distance of a sphere's front, or 0 if it is not small; and its radius in pixels."""
    level = centre[0] * centre[0] + centre[2] * centre[2]
    inverse, size = ONE / math.sqrt(level + centre[1] * centre[1] + TINY), radius * (f32(width) * (HALF / PI))
    small = (size * inverse <= SMALL) & (size * size <= f32(widest_reach(width) ** 2) * level)
    return inverse * (ONE + radius * inverse) * f32(small), min(size * inverse, SMALL)


@inline
def dropped(at: Any, front: Any, pixels: Any, colour: Any, width: int) -> tuple[Any, Any, Any]:
    """The flat index of the pixel at the image shares `at`, and the halves of a small sphere's word there."""
    x, y = clamp(at[0], ZERO, ALMOST_ONE) * f32(width), clamp(at[1], ZERO, ALMOST_ONE) * f32(width // 2)
    column, row = np.int32(x), np.int32(y)
    lower, upper = halves(front, pixels, colour, x - f32(column), y - f32(row))
    return np.int32(row * np.int32(width + SPARE) + column), lower, upper if front > 0 else MISS


@inline
def sphere_box(centre: Vector, radius: Any, at: Any, width: int) -> tuple[Any, Any, Any, Any]:
    """First and past-last row, then column, around the image shares `at`. It is empty if the camera is inside.

    The columns may pass the seam.
    """
    x, y, height = at[0] * f32(width), at[1] * f32(width // 2), np.int32(width // 2)
    # Tangents bound the half-angles from above, and grow past any bound as the sphere takes in a pole.
    level = centre[0] * centre[0] + centre[2] * centre[2] - radius * radius
    outside, pixels = level + centre[1] * centre[1], radius * f32(height) / PI
    across = min(pixels / math.sqrt(max(level, TINY)), f32(width // 2))
    down = min(pixels / math.sqrt(max(outside, TINY)), f32(height))
    left = np.int32(x + f32(width) - across + HALF)
    columns = min(np.int32(np.int32(x + f32(width) + across + HALF) - left), np.int32(width)) * (outside > 0)
    left = np.int32(left - width) if left >= np.int32(width) else left
    return np.int32(max(y - down + HALF, ZERO)), min(np.int32(y + down + HALF), height), left, left + columns


@inline
def bulge_of(centre: Vector, radius: Any) -> tuple[Any, Any]:
    """A sphere's inverse distance at its outline, and how that grows towards its middle, as in a `Footprint`."""
    squared = dot(centre, centre)
    outline = ONE / math.sqrt(max(squared - radius * radius, TINY))
    front = ONE / max(math.sqrt(squared) - radius, f32(1e-10))
    return outline, (front - outline) / (radius * radius + TINY)


@inline
def section_of(centre: Vector, radius: Any, angles: Floats, column: int) -> Vector:
    """The circle in which a column's plane cuts a sphere: how far out and up it lies, and its squared radius."""
    sine, cosine = angles[0, index(column)], angles[1, index(column)]
    aside = cosine * centre[0] + sine * centre[2]
    return sine * centre[0] - cosine * centre[2], centre[1], radius * radius - aside * aside


@inline
def large_word(section: Vector, bulge: Any, colour: Any, angles: Floats, row: int) -> Any:
    """The word for where a row's ray meets the circle. It is negative, which beats nothing, for a miss."""
    sine, cosine = angles[2, index(row)], angles[3, index(row)]
    miss, ahead = sine * section[0] - cosine * section[1], cosine * section[0] + sine * section[1]
    inside = section[2] - miss * miss
    return word(*halves(math.copysign(bulge[0] + bulge[1] * inside, min(inside, ahead)), ZERO, colour, ZERO, ZERO))


@inline
def _draw_large(centre: Vector, radius: Any, colour: Any, box: Any, angles: Floats, buffer: Array) -> None:
    width, bulge = angles.shape[1] // 2, bulge_of(centre, radius)
    for column in range(box[2], box[3]):
        section = section_of(centre, radius, angles, column)
        for row in range(box[0], box[1]):
            at = index(row * (width + SPARE) + (column - width if column >= width else column))
            buffer[at] = max(buffer[at], large_word(section, bulge, colour, angles, row))


@kernel
def drop_points(start: int, stop: int, points: Any, to_target: Floats, angles: Floats, buffers: Array) -> None:
    """Each buffer from `start` to `stop` takes its share of the points."""
    (spheres, colours), motion, width = points, read_motion(to_target), buffers.shape[1] - SPARE
    parts = buffers.reshape(-1, width // 2 * (width + SPARE))
    scratch, places, words = np.empty(SCRATCH, np.float32), np.empty(BATCH, np.uint32), np.empty(BATCH, np.int64)
    boxes = np.empty(4 * BATCH, np.int32)
    pairs = words.view(np.int32)  # 64-bit steps would halve the vectors
    for part in range(start, stop):
        buffer, end = parts[part], len(colours) * (part + 1) // len(parts)
        for first in range(len(colours) * part // len(parts), end, BATCH):
            count, large = min(BATCH, end - first), np.int32(0)
            # Short loops, so that a core can overlap their rounds.
            for i in range(count):
                centre, radius = sphere_at(spheres, motion, index(first + i))
                scratch[X + i], scratch[Y + i], scratch[Z + i] = centre
                scratch[FRONT + i], scratch[PIXELS + i] = small_size(centre, radius, width)
                large = np.int32(large | (scratch[FRONT + i] == 0))
            for i in range(count):
                scratch[U + i], scratch[V + i] = project((scratch[X + i], scratch[Y + i], scratch[Z + i]))
            for i in range(count):
                at, colour = (scratch[U + i], scratch[V + i]), colours[index(first + i)]
                places[i], pairs[2 * i], pairs[2 * i + 1] = dropped(
                    at, scratch[FRONT + i], scratch[PIXELS + i], colour, width
                )
            for i in range(count):
                buffer[places[i]] = max(buffer[places[i]], words[i])
            for i in range(count * large):
                centre, at = (scratch[X + i], scratch[Y + i], scratch[Z + i]), (scratch[U + i], scratch[V + i])
                box = sphere_box(centre, spheres[3, index(first + i)], at, width)
                boxes[i], boxes[BATCH + i], boxes[2 * BATCH + i], boxes[3 * BATCH + i] = box
            for i in range(count * large):
                if scratch[FRONT + i] == 0:
                    centre, point = (scratch[X + i], scratch[Y + i], scratch[Z + i]), index(first + i)
                    box = boxes[i], boxes[BATCH + i], boxes[2 * BATCH + i], boxes[3 * BATCH + i]
                    _draw_large(centre, spheres[3, point], colours[point], box, angles, buffer)
