"""Omnidirectional stereo from one sphere and its distances, so that both eyes show the same fills.

Each column is seen from an eye on a circle around the camera. A point at the horizontal distance d then turns by
asin(radius / d), and keeps its row but for a term of second order.
"""

import math

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Floats
from pantheon360.inpaint import inpaint
from pantheon360.kernels.jit import kernel, spread
from pantheon360.media.camera import Camera
from pantheon360.render.frame import Frame

EYE_DISTANCE = 0.064  # metres
# Looking up or down, a viewer's eyes may lie either way round, so parallax fades out between these latitudes.
POLE_FADE = np.radians([60, 85])
MOST_PARALLAX = 0.25  # sine of one eye's turn; nobody fuses what is nearer
TEAR = 2.0  # pixels: neighbours that part by more uncover what lies behind the nearer one
HOLE_WIDTH = 256  # pixels, at which the distance of what no photo saw is guessed


def stereo_pair(frame: Frame, camera: Camera) -> Frame:
    """Both eyes of the sphere `frame`, laid out as the stereo `camera` has them."""
    height, width = frame.seen.shape
    latitudes = sphere.latitudes(np.arange(height, dtype=float), width)
    fade = np.cos(np.pi / 2 * np.interp(np.abs(latitudes), POLE_FADE, [0, 1])) ** 2
    radii = (EYE_DISTANCE / 2 * fade / np.cos(latitudes)).astype(np.float32)
    inverse, eyes = _inverse_with_holes(frame), []
    shown = slice(width // 4, width // 4 + width // 2) if camera.view == "vr180" else slice(None)
    for side in (1, -1):  # to the left eye, near things lie further right
        columns = np.empty((height, width), np.float32)
        spread(_find_sources, height, inverse, side * radii, columns)
        columns = np.ascontiguousarray(columns[:, shown])
        rows = np.repeat(np.arange(height, dtype=np.float32)[:, None], columns.shape[1], 1)
        maps = (
            (frame.colour, cv2.INTER_CUBIC),
            (frame.seen.view(np.uint8), cv2.INTER_NEAREST),
            (frame.distance, cv2.INTER_NEAREST),
        )
        eyes.append([cv2.remap(each, columns, rows, how, borderMode=cv2.BORDER_WRAP) for each, how in maps])
    colour, seen, distance = (np.concatenate(pair, int(camera.view == "vr180")) for pair in zip(*eyes, strict=True))
    return Frame(colour, seen.view(bool), distance)


def _inverse_with_holes(frame: Frame) -> Floats:
    """Inverse distance [H, W]. A hole lies as far as its surroundings, or it would be shown at infinity."""
    inverse, known = sphere.inverted(frame.distance), frame.seen | (frame.distance > 0)
    if known.all():
        return inverse
    small = min(HOLE_WIDTH, inverse.shape[1])
    # What a move uncovers is background, so the farthest neighbour counts.
    farthest = sphere.erode(sphere.resize(np.where(known, inverse, np.float32(1e9)), small, cv2.INTER_NEAREST), 2)
    guess = inpaint(farthest * (farthest < 1e9), farthest < 1e9)
    return np.where(known, inverse, sphere.resize(guess, inverse.shape[1], cv2.INTER_LINEAR))


@kernel
def _find_sources(start: int, stop: int, inverse: Floats, radii: Floats, columns: Floats) -> None:
    """For each pixel of an eye, the column of the sphere that it shows. `radii` [H] are signed metres."""
    width = inverse.shape[1]
    places, nearest = np.empty(width + 1), np.empty(width, np.float32)
    for y in range(start, stop):
        for x in range(width):
            sine = min(max(radii[y] * inverse[y, x], -MOST_PARALLAX), MOST_PARALLAX)
            places[x] = x + sine * (1 + sine * sine / 6) * (width / (2 * math.pi))
            columns[y, x], nearest[x] = x, -1
        places[width] = places[0] + width
        for x in range(width):
            first, last = places[x], places[x + 1]
            here, beside = inverse[y, x], inverse[y, x + 1 if x + 1 < width else 0]
            near = min(here, beside)
            for target in range(math.ceil(first), math.ceil(last)):
                at = target + width if target < 0 else target - width if target >= width else target
                if near > nearest[at]:
                    nearest[at] = near
                    if last - first <= TEAR:
                        columns[y, at] = x + (target - first) / (last - first)
                    else:  # the background is mirrored into the gap, which keeps its texture
                        columns[y, at] = x - (target - first) if here < beside else x + 1 + (last - target)
