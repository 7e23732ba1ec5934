"""What another photo says of each plane in a sweep, as the features that a network scores.

A segment's window has half of its samples on the segment and half in a ring around it. Superpixels are of one colour,
so most of their texture is their outline.
"""

import math
from typing import Any

import numpy as np

from pantheon360.arrays import Floats, Ints
from pantheon360.kernels.jit import (
    HALF,
    ONE,
    TINY,
    ZERO,
    along,
    byte,
    dot,
    f32,
    index,
    inline,
    kernel,
    move,
    read_motion,
    scaled,
)
from pantheon360.reconstruct.stereo.cost import (
    CENTRED,
    EAST,
    FRACTION_X,
    FRACTION_Y,
    GREY,
    NOISE,
    NORTH,
    SAMPLES,
    SCRATCH,
    camera_offset,
    fetch_greys,
)
from pantheon360.reconstruct.stereo.cube import COLOUR, SOFT, colour_gap, face_axes, look_up, pick_face

INSIDE = SAMPLES // 2
FEATURES = 24
OWN_COLOURS = 2 * SAMPLES  # where the integer scratch array keeps the segment's
INTEGER_SCRATCH = OWN_COLOURS + INSIDE
DISTANT = f32(0.04)  # 1/m: beyond this, all distances are much alike
CROSSING = f32(0.12)  # the most that a gap changes from bin to bin along one surface


@inline
def _soft_sign(value: Any, scale: Any) -> Any:
    return value / (abs(value) + f32(scale))


@inline
def _moments(scratch: Floats, count: int) -> tuple[Any, Any, Any]:
    """The mean and the variance of fetched greys, and their covariance with the segment's own."""
    total, squares, products, own = ZERO, ZERO, ZERO, ZERO
    for i in range(count):
        grey = scratch[GREY + i] - scratch[GREY]
        total, squares = total + grey, squares + grey * grey
        products, own = products + grey * scratch[CENTRED + i], own + scratch[CENTRED + i]
    share = ONE / f32(count)
    mean = total * share
    return mean + scratch[GREY], max(squares * share - mean * mean, ZERO), (products - mean * own) * share


@inline
def _colours(cube: Any, face: int, scratch: Floats, cells: Ints) -> tuple[Any, Any, Any, Any]:
    """The mean red, green and blue on the segment after a fetch, and how unlike its own its samples are."""
    size, colours = np.int32(cube.shape[3]), cube[COLOUR, index(face)].flat
    for i in range(INSIDE):
        cells[i] += np.int32(scratch[FRACTION_X + i] + HALF) + size * np.int32(scratch[FRACTION_Y + i] + HALF)
    for i in range(INSIDE):
        cells[SAMPLES + i] = colours[cells[i]]
    red, green, blue, unlike = ZERO, ZERO, ZERO, ZERO
    for i in range(INSIDE):
        colour = cells[SAMPLES + i]
        red, green, blue = red + byte(colour, 0), green + byte(colour, 1), blue + byte(colour, 2)
        unlike += _soft_sign(colour_gap(colour, cells[OWN_COLOURS + i]), 15)
    share = f32(1 / INSIDE)
    return red * share, green * share, blue * share, unlike * share


@inline
def describe_row(item: int, work: Any, views: Any, features: Floats, scratch: Floats, cells: Ints) -> None:
    """Fill in `features` [K, C, FEATURES] for all planes of one orientation of one segment.

    `work` holds, for each of S segments: its ray, east and north [S, 3, 3]; its window's offsets [S, 2 * SAMPLES] in
    radians; how rare its colour is in each source [S, K]; its planes' normals [S, 3, 3]; and for each of its rows the
    first cell [3 * S + 1]. Last come the planes' inverse offsets [C] in 1/m.
    """
    (frames, offsets, rarities, normals, starts, inverses), (cube, sources, to_sources) = work, views
    segment, axis = item // 3, item % 3
    ray = frames[segment, 0, 0], frames[segment, 0, 1], frames[segment, 0, 2]
    east = frames[segment, 1, 0], frames[segment, 1, 1], frames[segment, 1, 2]
    north = frames[segment, 2, 0], frames[segment, 2, 1], frames[segment, 2, 2]
    for i in range(SAMPLES):
        scratch[EAST + i], scratch[NORTH + i] = offsets[segment, i], offsets[segment, SAMPLES + i]
    face = pick_face(ray)
    own_frame = face_axes(ray, face), face_axes(east, face), face_axes(north, face)
    fetch_greys(cube, SOFT, face, own_frame, scratch, cells)
    for i in range(SAMPLES):
        scratch[CENTRED + i] = scratch[GREY + i] - scratch[GREY]
    own_inner, own_outer = _moments(scratch, INSIDE)[1], _moments(scratch, SAMPLES)[1]
    own_red, own_green, own_blue, _ = _colours(cube, face, scratch, cells)
    for i in range(INSIDE):
        cells[OWN_COLOURS + i] = cells[SAMPLES + i]
    own_grey = (own_red + own_green + own_blue) * f32(1 / 3)
    usable = byte(look_up(cube, face, own_frame[0])[0], 3)
    for k in range(len(to_sources)):
        source, motion = sources[k], read_motion(to_sources[k])
        away = camera_offset(motion, 0), camera_offset(motion, 1), camera_offset(motion, 2)
        turned, across, upward = move(motion, ray, ZERO), move(motion, east, ZERO), move(motion, north, ZERO)
        normal = normals[segment, axis, 0], normals[segment, axis, 1], normals[segment, axis, 2]
        slant = dot(normal, ray)
        last, before_last, crossed, crossed_surely, crossing, crossing_surely = ONE, ONE, ZERO, ZERO, ZERO, ZERO
        for cell in range(starts[item], starts[item + 1]):
            plane = scaled(normal, inverses[cell])
            inverse = dot(plane, ray)
            point = along(turned, motion[3], inverse)
            length, face = math.sqrt(dot(point, point)) + TINY, pick_face(point)
            centre = face_axes(point, face)
            colour, _, seen, belief = look_up(source, face, centre)
            gap = (inverse - seen * length) / (inverse + seen * length + DISTANT) * f32(2)
            facing = (ONE + dot(plane, away)) * slant / length
            # No photo sees through another's surface. A crossing counts from two bins on, as it may be this surface.
            crossed, crossed_surely = max(crossed, crossing), max(crossed_surely, crossing_surely)
            crossing = f32(last * before_last < 0 and abs(last - before_last) < CROSSING)
            crossing_surely, before_last, last = crossing * belief, last, gap
            shown = usable * byte(colour, 3)
            for feature in range(FEATURES):
                features[k, cell, feature] = ZERO
            features[k, cell, 0], features[k, cell, 1] = _soft_sign(gap, 0.04), _soft_sign(gap, 0.3)
            features[k, cell, 2], features[k, cell, 3] = ONE / (ONE + gap * gap * f32(1000)), belief
            features[k, cell, 4], features[k, cell, 5] = crossed, crossed_surely
            features[k, cell, 6], features[k, cell, 7] = _soft_sign(facing, 0.2), slant
            features[k, cell, 8], features[k, cell, 9] = (length - ONE) / (length + ONE), dot(point, turned) / length
            features[k, cell, 10], features[k, cell, 11] = _soft_sign(own_inner, 10), _soft_sign(own_outer, 100)
            features[k, cell, 12], features[k, cell, 13] = own_grey * f32(1 / 255), rarities[segment, k]
            features[k, cell, 14] = shown
            if shown > 0 and facing > 0:
                frame = (
                    centre,
                    face_axes(along(across, motion[3], dot(plane, east)), face),
                    face_axes(along(upward, motion[3], dot(plane, north)), face),
                )
                fetch_greys(source, SOFT, face, frame, scratch, cells)
                _, inner, inner_covariance = _moments(scratch, INSIDE)
                _, outer, outer_covariance = _moments(scratch, SAMPLES)
                red, green, blue, unlike = _colours(source, face, scratch, cells)
                grey = (red + green + blue) * f32(1 / 3)
                gain = (own_grey + f32(20)) / (grey + f32(20))
                warmth = (red - green) * gain - own_red + own_green
                hue = abs(warmth) + abs((blue - green) * gain - own_blue + own_green)
                features[k, cell, 15] = inner_covariance / math.sqrt((inner + ONE) * (own_inner + ONE))
                features[k, cell, 16] = outer_covariance / math.sqrt((outer + ONE) * (own_outer + ONE))
                features[k, cell, 17] = (inner - own_inner) / (inner + own_inner + NOISE)
                features[k, cell, 18] = (outer - own_outer) / (outer + own_outer + NOISE)
                features[k, cell, 19] = (f32(2) * outer_covariance + NOISE) / (outer + own_outer + NOISE)
                features[k, cell, 20] = ONE - _soft_sign(abs(gain - ONE) / (gain + ONE), 0.08)
                features[k, cell, 21], features[k, cell, 22] = ONE - _soft_sign(hue, 12), ONE - unlike
                features[k, cell, 23] = ONE


@kernel
def describe_rows(start: int, stop: int, work: Any, views: Any, features: Floats) -> None:
    scratch, cells = np.empty(SCRATCH, np.float32), np.empty(INTEGER_SCRATCH, np.int32)
    for item in range(start, stop):
        describe_row(item, work, views, features, scratch, cells)
