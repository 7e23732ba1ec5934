"""Making thin uprights whole.

Stereo finds a pole only where it stands out from what is behind it. Along a whole stretch, even a faint line adds up,
so each piece is carried on up and down its plumb line as far as the photo shows one there.
"""

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Array, Bytes, Floats

# All in pixels of the distance map.
WIDEST, SHORTEST = 9, 9  # of a piece
HALF_WIDTH = 1.7  # of what is added: the renderer trusts no pixel on a depth edge, so there must be some between
ACROSS = np.arange(-12, 12.1, 0.5, dtype=np.float32)
STRAY = 2  # how far the line may lie from the middle of the piece's end
STANDS_OUT = 0.15  # the share by which a pole is nearer than what is beside it
LONGEST = np.radians(70)  # of one stretch
FAINTEST = 3  # grey levels
CLEARNESS = 2.5  # how many times stronger the line must be than those that chance makes beside it


def with_whole_poles(inverse: Floats, photo: Bytes, up: Floats, pixel: float) -> Floats:
    """`inverse` [H, W] in 1/m. `up` [3] is in the camera's axes; `pixel` is one pixel of parallax, in 1/m."""
    width = inverse.shape[1]
    behind = sphere.seamless(
        lambda image: cv2.morphologyEx(image, cv2.MORPH_OPEN, np.ones((1, WIDEST))), inverse, WIDEST
    )
    thin = (inverse > (1 + STANDS_OUT) * behind + 2 * pixel).view(np.uint8)
    count, pieces, boxes, _ = cv2.connectedComponentsWithStats(
        cv2.morphologyEx(thin, cv2.MORPH_OPEN, np.ones((SHORTEST, 1)))
    )
    grey, whole = cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY), inverse.copy()
    for piece in range(1, count):
        left, top, columns, rows = boxes[piece, :4]
        y, x = np.nonzero(pieces[top : top + rows, left : left + columns] == piece)
        rays, near = sphere.pixels_to_rays(x + left, y + top, width), inverse[y + top, x + left]
        rise = rays @ up
        # A plumb line keeps its distance along the ground.
        nearness = float(np.median(near / np.sqrt(1 - rise**2).clip(0.1)))
        for way, end in ((-1, y > y.max() - SHORTEST // 2), (1, y < SHORTEST // 2)):
            _carry_on(whole, grey, sphere.normalized(rays[end].mean(0)), way * up, nearness)
    return whole


def _carry_on(inverse: Floats, grey: Array, start: Floats, way: Floats, nearness: float) -> None:
    """From the unit ray `start` towards the plumb direction `way`, until the pole meets something as near."""
    width = inverse.shape[1]
    step, side = 2 * np.pi / width, sphere.normalized(np.cross(start, way))
    angles = np.arcsin(np.clip(start @ way, -1, 1)) + np.arange(0, LONGEST, step / 2)
    line = np.cos(angles)[:, None] * np.cross(way, side) + np.sin(angles)[:, None] * way
    own = nearness * np.cos(angles)
    beside = np.minimum(*(sphere.look_up(inverse, line + side * step * offset) for offset in (-WIDEST, WIDEST)))
    length = int(np.argmax(beside > 0.97 * own))
    if length < SHORTEST:
        return
    line, own = line[:length], own[:length]
    strip = sphere.sample(grey, line[:, None] + side * step * ACROSS[:, None]).astype(np.float32)
    missing = sphere.look_up(inverse, line) * (1 + STANDS_OUT) < own
    if not missing.any():
        return
    # Darker or lighter than both sides, which an edge is not. Signs alone keep a few bright spots from deciding.
    middle, sides = strip[missing, 3:-3], (strip[missing, :-6], strip[missing, 6:])
    ridge = np.abs(((middle + FAINTEST < np.minimum(*sides)) * 1.0 - (middle - FAINTEST > np.maximum(*sides))).mean(0))
    offsets = ACROSS[3:-3]
    best = np.argmax(ridge * (np.abs(offsets) <= STRAY))
    chance = np.sqrt(np.mean(ridge[np.abs(offsets) > 2 * STRAY] ** 2))
    # Over a short stretch, any blotch would pass for a line.
    if ridge[best] > max(CLEARNESS * chance, 0.4, 20 / missing.sum()):
        body = offsets[best] + np.linspace(-HALF_WIDTH, HALF_WIDTH, 9)
        columns, rows = sphere.rays_to_pixels(line[:, None] + side * step * body[:, None], width)
        at = np.rint(rows).astype(int).clip(0, len(inverse) - 1), np.rint(columns).astype(int) % width
        inverse[at] = np.maximum(inverse[at], own[:, None])
