"""Keeping straight what a photo shows straight.

Noise in the distances along a door frame makes it wavy from anywhere else. A line that runs along one of the room's
axes keeps its distance from that axis, so each pixel beside it can take its own from the others along it.
"""

import math
from typing import Any

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats, Ints
from pantheon360.kernels.jit import (
    ONE,
    TINY,
    ZERO,
    Vector,
    along,
    byte,
    clamp,
    dot,
    f32,
    in_parallel,
    inline,
    kernel,
    minus,
    pixel_ray,
    project,
    scaled,
    spread,
)
from pantheon360.reconstruct.stereo.cube import colour_gap
from pantheon360.reconstruct.stereo.orientation import axis_at, edge_directions, local_axes
from pantheon360.reconstruct.stereo.pyramid import Level

TAPS = 16
REACHES = (64, 30, 21, 14)  # pixels to each side, in turn: the long one closes gaps, and the short ones smooth
BESIDE = 3  # pixels to each side of a line that go with it
COLOUR_SPREAD = f32(25)  # levels
# The share of the taps that lie on a line of the pixel's colour, from which it starts to follow them, and does fully.
FAINT, CLEAR = f32(0.1), f32(0.3)
# The shares of its distance within which taps are of the pixel's own surface, if it is a guess and if it is measured.
LOOSE, TIGHT = f32(0.14), f32(0.03)
LEAST_TRUST = f32(0.1)
# A pixel's surface lies across an axis if that fits so many more taps, within this share, than the line does.
CROSSING, EXACT = 3, f32(0.02)
END_ON = f32(0.15)  # the sine of the angle from an axis, within which lines run together
# Rows of the scratch array.
COSINES, SINES, TENT, VALUES, WEIGHTS = range(0, 5 * TAPS, TAPS)


def straighten_lines(level: Level) -> None:
    def straighten(view: int) -> None:
        state, panorama = level.states[view], level.panoramas[view]
        assert panorama.layout
        inverse = level.inverse_of(state.planes)
        straight = straightened(inverse, state.photo, state.belief, panorama.axes, panorama.layout.skews)
        factors = np.divide(straight, inverse, out=np.ones_like(inverse), where=inverse > 0)
        state.planes = state.planes * factors[..., None]

    in_parallel(straighten, level.active)


def straightened(inverse: Floats, photo: Bytes, trust: Floats, axes: Floats, skews: Floats) -> Floats:
    """`inverse` [H, W] in 1/m, evened out along the lines of `photo`. `trust` [H, W] in it runs from 0 to 1.

    `axes` [3, 3] are the room's, and `skews` [h, w] turn them; see `layout.skews`.
    """
    width = inverse.shape[1]
    lines = sphere.dilate(cv2.convertScaleAbs(edge_directions(photo, axes, skews), alpha=255), BESIDE)
    # For each axis, the colour with a fourth byte that says whether a line runs that way.
    guides = np.array([cv2.merge([photo, each]) for each in cv2.split(lines)]).view(np.int32)[..., 0]
    ways = local_axes(axes, skews)
    steps = (np.arange(TAPS) + 0.5) / TAPS * 2 - 1
    for reach in REACHES:
        turns = steps * reach * 2 * np.pi / width
        scratch = np.concatenate([np.cos(turns), np.sin(turns), 1 - np.abs(steps) / 1.5, np.zeros(2 * TAPS)])
        maps = inverse, trust.astype(np.float32, copy=False), guides
        inverse = np.empty_like(inverse)
        spread(_follow_lines, len(inverse), maps, ways, sphere.angle_table(width), scratch.astype(np.float32), inverse)
    return inverse


@inline
def _read_line(maps: Any, axis: int, way: Vector, ray: Vector, pixel: Any, scratch: Floats, cells: Ints) -> Any:
    """What each tap along the line makes of the inverse distance along `ray`, and its weight.

    `pixel` is its own inverse distance and its colour. Returns how clear the line is, from 0 to 1.
    """
    inverses, trusts, guides = maps[0].flat, maps[1].flat, maps[2][axis].flat
    (height, width), (own, colour), cosine = maps[0].shape, pixel, dot(ray, way) + TINY
    sine = math.sqrt(max(ONE - cosine * cosine, ZERO))
    if sine < END_ON:
        return ZERO
    onward, clarity, crossing = scaled(minus(way, scaled(ray, cosine)), ONE / sine), ZERO, ZERO
    for i in range(TAPS):
        u, v = project(along(scaled(ray, scratch[COSINES + i]), onward, scratch[SINES + i]))
        row = min(np.int32(v * f32(height)), np.int32(height - 1))
        cells[i] = np.int32(row * np.int32(width)) + min(np.int32(u * f32(width)), np.int32(width - 1))
    for i in range(TAPS):
        at = cells[i]
        scratch[VALUES + i], scratch[WEIGHTS + i], cells[TAPS + i] = inverses[at], trusts[at], guides[at]
    for i in range(TAPS):
        there = sine * scratch[COSINES + i] - cosine * scratch[SINES + i]
        unlike = colour_gap(cells[TAPS + i], colour) / COLOUR_SPREAD
        on_line = byte(cells[TAPS + i], 3) * f32(there > END_ON) / (f32(255) + f32(255) * unlike * unlike)
        across = own * (cosine * scratch[COSINES + i] + sine * scratch[SINES + i]) / cosine
        crossing += f32(abs(scratch[VALUES + i] - across) < EXACT * own)
        scratch[VALUES + i] *= sine / max(there, END_ON)
        crossing -= f32(abs(scratch[VALUES + i] - own) < EXACT * own)
        scratch[WEIGHTS + i] = (scratch[WEIGHTS + i] + LEAST_TRUST) * scratch[TENT + i] * on_line
        clarity += on_line
    # A floor beside a pillar, or with the pillar's reflection in it, is no part of the pillar.
    return clarity / f32(TAPS) if crossing < CROSSING else ZERO


@inline
def _backing(scratch: Floats, inverse: Any, leeway: Any) -> Any:
    """The weight of the taps that agree with `inverse`, less that of the others."""
    total = ZERO
    for i in range(TAPS):
        total += math.copysign(scratch[WEIGHTS + i], leeway * inverse - abs(scratch[VALUES + i] - inverse))
    return total


@inline
def _median(scratch: Floats) -> Any:
    least, median = f32(1e9), ZERO
    for k in range(TAPS):
        total = ZERO
        for i in range(TAPS):
            total += scratch[WEIGHTS + i] * abs(scratch[VALUES + i] - scratch[VALUES + k])
        least, median = (total, scratch[VALUES + k]) if total < least else (least, median)
    return median


@inline
def _mean_near(scratch: Floats, inverse: Any, leeway: Any) -> Any:
    shift, total = ZERO, TINY
    for i in range(TAPS):
        gap = scratch[VALUES + i] - inverse
        weight = scratch[WEIGHTS + i] * max(ONE - (gap / (leeway * inverse)) ** 2, ZERO)
        shift, total = shift + weight * gap, total + weight
    return inverse + shift / total


@kernel
def _follow_lines(
    start: int, stop: int, maps: Any, ways: Floats, angles: Floats, taps: Floats, followed: Floats
) -> None:
    """`ways` [h, w, 3, 3] are the `local_axes`."""
    (inverses, trusts, guides), width = maps, followed.shape[1]
    scratch, cells = taps.copy(), np.empty(2 * TAPS, np.int32)
    for y in range(start, stop):
        for x in range(width):
            own, leeway = inverses[y, x], LOOSE + (TIGHT - LOOSE) * trusts[y, x]
            shift, say, clearest, outvoted = ZERO, ZERO, CLEAR, ZERO
            for axis in range(3):
                if own <= 0 or byte(guides[axis, y, x], 3) < f32(255) * FAINT:
                    continue
                way, ray = axis_at(ways, x, y, width, axis), pixel_ray(angles, x, y)
                clarity = _read_line(maps, axis, way, ray, (own, guides[axis, y, x]), scratch, cells)
                if clarity < FAINT:
                    continue
                # A notch in a straight outline goes over to the side that most of the line is on.
                if clarity > clearest and _backing(scratch, own, leeway) < 0:
                    median = _median(scratch)
                    if median > 0 and _backing(scratch, median, leeway) > 0:
                        clearest, outvoted = clarity, _mean_near(scratch, median, leeway)
                weight = clamp((clarity - FAINT) / (CLEAR - FAINT), ZERO, ONE) * max(clarity / CLEAR, ONE) ** 2
                mean = _mean_near(scratch, _mean_near(scratch, own, leeway), leeway)
                shift, say = shift + weight * (mean - own), say + weight
            followed[y, x] = outvoted if outvoted else own + shift / max(say, ONE)
