"""Spreading the nearest small point of each pixel over the pixels that its sphere covers."""

import math
from typing import Any

import numpy as np

from pantheon360.arrays import Array, Bytes, Floats, Ints
from pantheon360.kernels.jit import HALF, ONE, PI, ZERO, f32, index, inline, kernel
from pantheon360.render.drawing import paint
from pantheon360.render.raster import SPARE

SMALL = f32(1.5)  # pixels: the largest radius that the rows above and below take in
WIDEST = 24  # columns to either side that a small point may cover, near a pole
RADIUS_STEPS, PLACE_STEPS = f32(31 / 1.5), f32(16)
SIGN = np.int32(-(2**31))
# Where a point lies from its pixel's centre and its squared radius, in pixels; the inverse distance of its outline,
# and how that grows towards its middle.
Footprint = tuple[Any, Any, Any, Any, Any]


@inline
def halves(front: Any, pixels: Any, colour: Any, across: Any, down: Any) -> tuple[Any, Any]:
    """A point as two int32. The lower is its colour and its place in the pixel, which is 0 to 1 each way.

    The upper is the inverse distance `front`, 0 for no point, with the radius in `pixels` as its last five bits.
    """
    lower = np.int32(colour | np.int32(across * PLACE_STEPS) << 24 | np.int32(down * PLACE_STEPS) << 28)
    return lower, np.int32(f32(front).view(np.int32) & ~31 | np.int32(pixels * RADIUS_STEPS + HALF))


@inline
def word(lower: Any, upper: Any) -> Any:
    """The halves as one int64. It is larger for a nearer point, since a positive float's bits sort as it does."""
    return np.int64(upper) << 32 | np.int64(np.uint32(lower))


@inline
def widest_reach(width: int) -> int:
    """Columns. Further round a pole, a footprint would be no ellipse in the picture."""
    return min(WIDEST, 2 + width // 32)


@inline
def reach_of(radius: Any, cosine: Any, width: int) -> int:
    """How many columns to either side a point of `radius` pixels may cover, at a latitude with this cosine."""
    return int(min(radius / cosine + HALF, f32(widest_reach(width))))


@inline
def footprint_of(lower: Any, upper: Any, width: int) -> Footprint:
    step = ONE / PLACE_STEPS
    across, down = f32(np.int32(lower >> 24 & 15)), f32(np.int32(lower >> 28 & 15))
    radius, front = f32(np.int32(upper & 31)) * (ONE / RADIUS_STEPS), np.int32(upper & ~31).view(np.float32)
    bulge = front * (f32(2) * PI / f32(width))
    middle = HALF * step - HALF
    return (
        across * step + middle,
        down * step + middle,
        radius * radius,
        front - bulge * radius,
        bulge / max(radius, HALF / RADIUS_STEPS),
    )


@inline
def bid(footprint: Footprint, across: int, down: int, cosine: Any, own: bool) -> Any:
    """An int32 for the point `across` columns and `down` rows from a pixel: larger if nearer, negative for a miss.

    It is an inverse distance, with the point's whereabouts as its last byte. A pixel's `own` point cannot miss.
    """
    dx, dy = footprint[0] * cosine + f32(across) * cosine, footprint[1] + f32(down)
    inside = footprint[2] - dx * dx - dy * dy
    inside = max(inside, ZERO) if own else inside
    bits = f32(footprint[3] + footprint[4] * inside).view(np.int32) & ~255
    return np.int32(bits | f32(inside).view(np.int32) & SIGN | np.int32((across + WIDEST) << 2 | down + 1))


@inline
def bidder(best: Any) -> tuple[Any, Any]:
    """The `across` and `down` of a bid."""
    return (best >> 2 & 63) - WIDEST, (best & 3) - 1


@inline
def show_distance(x: int, y: int, best: Any, drawing: Any) -> None:
    at = index(y), index(x)
    drawing[1][at], drawing[2][at] = np.int32(best & ~255).view(np.float32), f32(best > 255)


@inline
def _collect(y: int, buffers: Array, winners: Array) -> None:
    """Fill `winners` [W + 2 WIDEST] with the nearest words of a row, continued across the seam."""
    width = buffers.shape[1] - SPARE
    if not 0 <= y < width // 2:
        winners[:] = 0
        return
    # Four at once, some perhaps the same: raising a stored value compiles to a masked store; see `raised`.
    last = len(buffers) - width // 2 + y
    a, b, c, d = index(y), index(min(y + width // 2, last)), index(min(y + width, last)), index(last)
    for x in range(width):
        winners[WIDEST + x] = max(buffers[a, x], buffers[b, x], buffers[c, x], buffers[d, x])
    for x in range(widest_reach(width)):
        winners[WIDEST - 1 - x], winners[WIDEST + width + x] = winners[WIDEST + width - 1 - x], winners[WIDEST + x]


@inline
def _unpack(pairs: Ints, prints: Floats, width: int) -> Any:
    """Turn the halves of N words into their footprints `prints` [5, N]. Returns the largest radius."""
    largest = np.int32(0)
    for x in range(prints.shape[1]):
        lower, upper = pairs[2 * x], pairs[2 * x + 1]
        prints[0, x], prints[1, x], prints[2, x], prints[3, x], prints[4, x] = footprint_of(lower, upper, width)
        largest = max(largest, np.int32(upper & 31))
    return f32(largest) / RADIUS_STEPS


@inline
def _print_at(prints: Floats, x: int) -> Footprint:
    at = index(x)
    return prints[0, at], prints[1, at], prints[2, at], prints[3, at], prints[4, at]


@kernel
def spread_winners(
    start: int, stop: int, buffers: Array, angles: Floats, drawing: tuple[Bytes, Floats, Floats]
) -> None:
    """`buffers` [K * H, W + SPARE] holds up to four z-buffers of words. Rows in use are kept in a ring."""
    width, padded = drawing[1].shape[1], drawing[1].shape[1] + 2 * WIDEST
    winners, best = np.zeros((4, padded), np.int64), np.empty(width, np.int32)
    prints, radii = np.empty((4, 5, padded), np.float32), np.empty(4, np.float32)
    pairs, every_winner = winners.view(np.int32), winners.reshape(-1)
    for y in range(start - 2, stop):
        _collect(y + 1, buffers, winners[y + 1 & 3])
        radii[y + 1 & 3] = _unpack(pairs[y + 1 & 3], prints[y + 1 & 3], width)
        if y < start:
            continue
        cosine, row = angles[3, y], prints[y & 3]
        for x in range(width):
            best[x] = bid(_print_at(row, WIDEST + x), 0, 0, cosine, True)
        for down in range(-1, 2):
            row, radius = prints[y + down & 3], radii[y + down & 3]
            reach = reach_of(math.sqrt(max(radius * radius - f32(0.25 * down * down), ZERO)), cosine, width)
            for across in range(-reach, reach + 1):
                if across or down:
                    for x in range(width):
                        best[x] = max(best[x], bid(_print_at(row, WIDEST + across + x), across, down, cosine, False))
        for x in range(width):
            show_distance(x, y, best[x], drawing)
        for x in range(width):
            across, down = bidder(best[x])
            best[x] = (y + down & 3) * padded + WIDEST + across + x
        for x in range(width):
            paint(drawing[0], x, y, every_winner[np.uint32(best[x])])
