"""Omnidirectional stereo from one sphere and its distances, so that both eyes show the same fills.

Each column is seen from an eye on a circle around the camera. A point at the horizontal distance d then turns by
asin(radius / d), and keeps its row but for a term of second order.
"""

import math
from typing import Any

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Array, Floats, Ints
from pantheon360.inpaint import inpaint
from pantheon360.kernels.backend import CPU, Backend
from pantheon360.kernels.jit import HALF, ONE, TINY, ZERO, Lane, clamp, f32, index, inline, kernel, lanes
from pantheon360.media.camera import Camera
from pantheon360.render.drawing import paint, to_byte
from pantheon360.render.fetch import SPAN, cubic, levels_of, with_texel
from pantheon360.render.frame import Frame

EYE_DISTANCE = 0.064  # metres
# Looking up or down, a viewer's eyes may lie either way round, so parallax fades out between these latitudes.
POLE_FADE = np.radians([60, 85])
MOST_PARALLAX = f32(0.25)  # sine of one eye's turn; nobody fuses what is nearer
TEAR = f32(2)  # pixels: neighbours that part by more uncover what lies behind the nearer one
HOLE_WIDTH = 128  # pixels, at which the distance of what no photo saw is guessed
MARGIN = 2  # texels on either side of a row, for the cubic filter
# For each pixel of a span, the integer scratch holds its four texels, in two pairs, and then these.
COLUMN, NEAREST, PACKED, EYE_SCRATCH = range(4 * SPAN, 8 * SPAN, SPAN)


def stereo_pair(frame: Frame, camera: Camera, backend: Backend = CPU) -> Frame:
    """Both eyes of the sphere `frame`, laid out as the stereo `camera` has them. No other thread may use `backend`."""
    height, width = frame.seen.shape
    if (height, width) != camera.mono.shape:  # the kernel indexes unchecked
        raise ValueError(f"A sphere of {width}x{height} does not fit a pair of {camera.width}x{camera.height}.")
    latitudes = sphere.latitudes(np.arange(height, dtype=float), width)
    fade = np.cos(np.pi / 2 * np.interp(np.abs(latitudes), POLE_FADE, [0, 1])) ** 2
    radii = (EYE_DISTANCE / 2 * fade / np.cos(latitudes)).astype(np.float32)
    maps = frame.colour.reshape(height, -1), frame.seen, frame.distance
    bands, shape = min(backend.bands, height), camera.shape
    with backend.frame():
        pair = backend.empty((*shape, 3), np.uint8), backend.empty(shape, np.bool_), backend.empty(shape, np.float32)
        work = (
            backend.empty((bands, width), np.float32),
            backend.empty((bands, width + 2 * MARGIN), np.int32),
            backend.empty((bands, 2, width + SPAN), np.float32),
        )
        backend.run(draw_eyes, bands, pair, maps, _guess_for_holes(frame), radii, work, camera.view == "vr180")
        return Frame(*map(backend.get, pair))


def _guess_for_holes(frame: Frame) -> Array:
    """Inverse distance [h, W], in a few rows. A hole lies as far as its surroundings, or it would be at infinity."""
    width = frame.seen.shape[1]
    distance, seen = (
        sphere.resize(each, min(HOLE_WIDTH, width), cv2.INTER_NEAREST)
        for each in (frame.distance, frame.seen.view(np.uint8))
    )
    # What a move uncovers is background, so the farthest neighbour counts.
    farthest = sphere.erode(np.where((seen > 0) | (distance > 0), sphere.inverted(distance), np.float32(1e9)), 1)
    return cv2.resize(inpaint(farthest * (farthest < 1e9), farthest < 1e9), (width, len(farthest)))


@inline
def read_span(
    lane: Lane, first: int, y: int, frame: Any, guess: Floats, radius: Any, shifts: Floats, texels: Ints
) -> None:
    """How many pixels each eye `shifts` the span's points by, and their `texels`: red, green, blue and seen."""
    (colour, seen, distance), row, width = frame, index(y), len(shifts)
    place = clamp((f32(y) + HALF) * f32(len(guess)) / f32(len(seen)) - HALF, ZERO, f32(len(guess) - 1))
    upper, lower = index(np.int32(place)), index(min(np.int32(place) + 1, len(guess) - 1))
    inside = lanes(lane, min(SPAN, width - first))
    for i in inside:
        x = index(first + i)
        guessed = (guess[upper, x] + (place - f32(upper)) * (guess[lower, x] - guess[upper, x])) * f32(not seen[row, x])
        known = f32(distance[row, x] > 0)
        sine = min(radius * (known / max(distance[row, x], TINY) + (ONE - known) * guessed), MOST_PARALLAX)
        shifts[x] = sine * (ONE + sine * sine * f32(1 / 6)) * (f32(width) * f32(0.5 / math.pi))
    for i in inside:
        x = index(first + i)
        red, green, blue = (
            colour[row, index(3) * x],
            colour[row, index(3) * x + index(1)],
            colour[row, index(3) * x + index(2)],
        )
        packed = np.int32(red) | np.int32(green) << 8 | np.int32(blue) << 16
        texels[x + index(MARGIN)] = packed | np.int32(seen[row, x]) << 24


@inline
def find_sources(eye: int, shifts: Floats, sources: Floats) -> None:
    """For each pixel of an eye's row, the column of the sphere that it shows. It may lie past the seam.

    The row is walked the way that near things move, so the first surface to reach a pixel is the nearest there.
    """
    width = len(shifts)
    way, origin = (1, 0) if eye == 0 else (-1, width - 1)  # to the left eye, near things lie further right
    lead = min(width // 24 + 2, width + SPAN)  # the most that a point moves
    target, last = 0, shifts[index(origin + way * (width - lead))] - f32(lead)
    for step in range(-lead, width):
        beside = step + 1 + width if step < -1 else step + 1 if step + 1 < width else 0
        first, last = last, f32(step + 1) + shifts[index(origin + way * beside)]
        while f32(target) < last and target < width:
            if last - first <= TEAR:
                source = f32(step) + (f32(target) - first) / (last - first)
            else:  # the background is mirrored into the gap, which keeps its texture
                source = f32(step) - (f32(target) - first)
            sources[index(origin + way * target)] = f32(origin) + f32(way) * source
            target += 1
    for spare in range(width, len(sources)):  # where the last span may end
        sources[spare] = ZERO


@inline
def draw_row(
    lane: Lane, y: int, pair: Any, distances: Floats, texels: Ints, sources: Floats, span: Any, side_by_side: bool
) -> None:
    (colour, seen, distance), (fractions, taps), width = pair, span, len(distances)
    start, count = (width // 4, width // 2) if side_by_side else (0, width)
    for eye in range(2):
        row, left = (y, eye * count) if side_by_side else (y + eye * (width // 2), 0)
        for first in range(0, count, SPAN):
            inside = lanes(lane, min(SPAN, count - first))
            for i in lanes(lane, SPAN):
                source = sources[eye, index(start + first + i)]
                source += f32(width) * (f32(source < 0) - f32(source >= f32(width)))
                column = np.int32(source)
                fractions[i], taps[COLUMN + i] = source - f32(column), clamp(column, np.int32(0), np.int32(width - 1))
                taps[NEAREST + i] = clamp(np.int32(source + HALF), np.int32(0), np.int32(width - 1))
            for i in inside:
                at, to = index(taps[index(COLUMN + i)] + MARGIN - 1), index(2 * i)
                taps[to], taps[to + index(1)] = texels[at], texels[at + index(1)]
                to += index(2 * SPAN)
                taps[to], taps[to + index(1)] = texels[at + index(2)], texels[at + index(3)]
                distance[index(row), index(left + first + i)] = distances[index(taps[index(NEAREST + i)])]
            for i in lanes(lane, SPAN):
                a, b, c, d = cubic(fractions[i])
                second, third = taps[2 * i + 1], taps[2 * (SPAN + i)]
                sums = with_texel(with_texel((ZERO, ZERO, ZERO), taps[2 * i], a), second, b)
                red, green, blue = levels_of(with_texel(with_texel(sums, third, c), taps[2 * (SPAN + i) + 1], d))
                nearest = second if fractions[i] < HALF else third
                taps[PACKED + i] = to_byte(red) | to_byte(green) << 8 | to_byte(blue) << 16 | nearest & 1 << 24
            for i in inside:
                paint(colour, left + first + i, row, taps[index(PACKED + i)])
            for i in inside:
                seen[index(row), index(left + first + i)] = taps[index(PACKED + i)] >> 24 > 0


@inline
def wrap_texels(texels: Ints) -> None:
    width = len(texels) - 2 * MARGIN
    for i in range(MARGIN):
        texels[i], texels[MARGIN + width + i] = texels[width + i], texels[MARGIN + i]


@kernel
def draw_eyes(
    start: int, stop: int, pair: Any, frame: Any, guess: Floats, radii: Floats, work: Any, side_by_side: bool
) -> None:
    """`pair` and `frame` are colour, seen and distance; the colour of `frame` is [H, 3 * W], which vectorises.

    `radii` [H] are metres, and `work` has scratch for each band of rows.
    """
    span, height, bands = (np.zeros(SPAN, np.float32), np.zeros(EYE_SCRATCH, np.int32)), len(radii), len(work[0])
    shifts, texels, sources = work[0][start], work[1][start], work[2][start]
    for y in range(start * height // bands, stop * height // bands):
        for first in range(0, len(shifts), SPAN):
            read_span(None, first, y, frame, guess, radii[y], shifts, texels)
        wrap_texels(texels)
        for eye in range(2):
            find_sources(eye, shifts, sources[eye])
        draw_row(None, y, pair, frame[2][y], texels, sources, span, side_by_side)
