"""A distance map as a list of small flat patches: the footprints of its points.

Each pixel of the map is a quadrilateral that meets its neighbours on the same surface and parts from them at a depth
edge. Squares of pixels that lie in one plane merge, so a wall costs a few hundred patches, whatever the resolution.
"""

import math
from typing import Any

import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Floats, Ints, Mask
from pantheon360.kernels.jit import HALF, ONE, TINY, ZERO, clamp, f32, inline, kernel

SKY = f32(1e-6)  # 1/m: the sky is drawn this far away
SAME_SURFACE = f32(0.06)  # neighbours whose inverse distances differ by a larger share lie across a depth edge
# Merging may shift a point by this many map pixels, seen from as far to the side as the point is distant.
FLATNESS = 0.5
# Patch sides are straight and a map's rows are not; up to this share of the width they part by under half a pixel.
LARGEST_SHARE = 1 / 64
GROWTH = 0.2  # map pixels
CORNERS = ((0, 0), (1, 0), (1, 1), (0, 1))  # right, down


def make_patches(distance: Floats, usable: Mask) -> Floats:
    """Corners [4, 3, N], float32 metres in the camera's axes, clockwise as it sees them. Maps are [h, w]."""
    width = distance.shape[1]
    inverse = sphere.pad(np.maximum(sphere.inverted(distance), SKY), 2)
    largest = 2 ** int(math.log2(max(1, min(32, width * LARGEST_SHARE))))
    tolerance = f32(FLATNESS * 2 * np.pi / width)
    squares, corner_inverse = _split(
        inverse, np.ascontiguousarray(usable), sphere.angle_table(width), largest, tolerance
    )
    left, top, size = squares.T.astype(np.float32)
    right, low = np.array(CORNERS, np.float32).T[..., None]
    corners = (
        sphere.pixels_to_rays(left + size * right - 0.5, top + size * low - 0.5, width) / corner_inverse.T[..., None]
    )
    # A merged square's straight sides miss its small neighbours' corners by a little, so it overlaps them.
    corners += (corners - corners.mean(0)) * (2 * GROWTH / size * (size > 1))[:, None]
    return np.ascontiguousarray(corners.transpose(0, 2, 1), np.float32)


@inline
def _gentler(before: Any, after: Any) -> Any:
    """Of the slopes on a pixel's two sides, the one that does not cross a depth edge."""
    if before * after <= 0:
        return ZERO
    return before if abs(before) < abs(after) else after


@inline
def _toward_corner(inverse: Floats, x: int, y: int, right: Any, down: Any) -> Any:
    """Pixel (x, y)'s inverse distance carried along its own slope to the corner (right, down) pixels away."""
    here = inverse[y, x]
    across = _gentler(here - inverse[y, x - 1], inverse[y, x + 1] - here)
    below = _gentler(here - inverse[y - 1, x], inverse[y + 1, x] - here)
    return clamp(here + across * right + below * down, here * HALF, here * f32(1.5))


@inline
def _shared_corner(inverse: Floats, x: int, y: int, right: int, down: int) -> Any:
    """The inverse distance of a corner of pixel (x, y), agreed with the pixels that meet there on its surface."""
    own = _toward_corner(inverse, x, y, f32(right) - HALF, f32(down) - HALF)
    total, count = ZERO, ZERO
    joined = max(SAME_SURFACE, f32(40) / f32(inverse.shape[1]))  # a coarse map steps further at a crease
    for j in range(2):
        for i in range(2):
            other = _toward_corner(inverse, x + right - 1 + i, y + down - 1 + j, HALF - f32(i), HALF - f32(j))
            if abs(other - own) <= joined * max(other, own):
                total += other
                count += ONE
    return total / count


@inline
def _fit_square(
    inverse: Floats, usable: Mask, angles: Floats, left: int, top: int, size: int, tolerance: Any, corners: Floats
) -> bool:
    """Whether the square is flat. If so, `corners` [4] receives the inverse distances of its plane."""
    height, width = usable.shape
    if left + size > width or top + size > height:
        return False
    middle = f32(size - 1) * HALF
    mean, across, down = ZERO, ZERO, ZERO
    for y in range(size):
        for x in range(size):
            if not usable[top + y, left + x]:
                return False
            value = inverse[top + y + 2, left + x + 2]
            mean += value
            across += value * (f32(x) - middle)
            down += value * (f32(y) - middle)
    area = f32(size * size)
    spread = area * (area - ONE) / f32(12) + TINY
    mean, across, down = mean / area, across / spread, down / spread
    # A plane's inverse distance is linear in the ray, so along rows and columns it bends as the sphere does.
    step = f32(2 * math.pi / width)
    sin_lat = HALF * (angles[2, top] + angles[2, top + size - 1])
    cos_lat = HALF * (angles[3, top] + angles[3, top + size - 1])
    bend_down = -HALF * mean * step * step
    bend_across = -HALF * step * cos_lat * (mean * step * cos_lat + down * sin_lat)
    twist = across * step * sin_lat / cos_lat
    level = mean - (bend_down + bend_across) * (area - ONE) / f32(12)
    for y in range(size):
        for x in range(size):
            u, v = f32(x) - middle, f32(y) - middle
            fitted = level + u * (across + u * bend_across + v * twist) + v * (down + v * bend_down)
            if abs(inverse[top + y + 2, left + x + 2] - fitted) > tolerance * mean:
                return False
    for corner in range(4):
        right, low = CORNERS[corner]
        u, v = f32(size) * (f32(right) - HALF), f32(size) * (f32(low) - HALF)
        corners[corner] = level + u * (across + u * bend_across + v * twist) + v * (down + v * bend_down)
        # Any step fits a plane when there is one pixel on each side of it; its corners give it away.
        shared = _shared_corner(inverse, left + 2 + right * (size - 1), top + 2 + low * (size - 1), right, low)
        if corners[corner] <= 0 or abs(corners[corner] - shared) > f32(2) * tolerance * mean:
            return False
    return True


@kernel
def _split(inverse: Floats, usable: Mask, angles: Floats, largest: int, tolerance: Any) -> tuple[Ints, Floats]:
    """Squares [N, 3] (left, top, size) that tile the usable pixels, and their corners' inverse distances [N, 4]."""
    height, width = usable.shape
    squares = np.empty((height * width, 3), np.int32)
    corners = np.empty((height * width + 1, 4), np.float32)
    count = 0
    for block_top in range(0, height, largest):
        for block_left in range(0, width, largest):
            pending = [(block_left, block_top, largest)]
            while pending:
                left, top, size = pending.pop()
                if left >= width or top >= height:
                    continue
                if size == 1:
                    if not usable[top, left]:
                        continue
                    for corner in range(4):
                        right, low = CORNERS[corner]
                        corners[count, corner] = _shared_corner(inverse, left + 2, top + 2, right, low)
                elif not _fit_square(inverse, usable, angles, left, top, size, tolerance, corners[count]):
                    half = size // 2
                    for quarter in range(4):
                        pending.append((left + quarter % 2 * half, top + quarter // 2 * half, half))
                    continue
                squares[count] = left, top, size
                count += 1
    return squares[:count], corners[:count]
