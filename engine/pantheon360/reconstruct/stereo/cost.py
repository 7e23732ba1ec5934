"""How well a small window of one panorama, laid on a plane, matches another panorama.

A plane is a vector m in the reference camera's axes: along the unit ray r its inverse distance is m·r, in 1/m.
The sky is m = 0.
"""

import math
from typing import Any

import numpy as np

from pantheon360.arrays import Array, Floats, Ints
from pantheon360.kernels.jit import HALF, ONE, TINY, ZERO, Motion, Vector, byte, clamp, dot, f32, index, inline, move
from pantheon360.reconstruct.stereo.cube import (
    COLOUR,
    SHARP,
    SOFT,
    colour_gap,
    depth_gap,
    face_axes,
    face_pixel,
    hue_gap,
    look_up,
    pick_face,
)

SAMPLES = 32
# Rows of the float scratch array; the first two come from `new_scratch`.
EAST, NORTH, WEIGHT, CENTRED, FRACTION_X, FRACTION_Y, GREY = range(0, 7 * SAMPLES, SAMPLES)
SCRATCH = 7 * SAMPLES

NOISE = f32(6.0)  # variance of grey levels that counts as no texture
COLOUR_SPREAD = f32(55.0)  # a sample this many levels from the centre's colour counts a quarter
WORST = f32(0.7)  # the most that unlike texture costs
BLANK = f32(0.4)  # the cost under which a blank window is borne out; lower, since blank matches almost anywhere
VIOLATION, AGREEMENT = f32(0.5), f32(0.2)  # for standing in front of the other photo's surface, and for lying on it
UNSEEN_BACK = f32(0.3)
LIKE_CONTRAST = f32(0.4)  # 0 lets any contrast match, as correlation does; 1 asks for the same
BRIGHTNESS_COST, HUE_COST = f32(0.1), f32(0.35)

Window = tuple[Vector, Vector, Vector, Any, Any, int, int, Any]


def spiral(count: int, radius: float, power: float) -> Floats:
    """Offsets [2, count] on a sunflower spiral that starts at 0. Above a `power` of 0.5 it is denser at its centre."""
    steps = np.arange(count)
    offsets = radius * (steps / (count - 1)) ** power * np.exp(1j * steps * np.pi * (3 - 5**0.5))
    return np.array([offsets.real, offsets.imag], np.float32)


def new_scratch(radius: float) -> Floats:
    """A scratch array that holds the offsets of a window of `radius` radians."""
    return np.pad(spiral(SAMPLES, radius, 0.6).ravel(), (0, SCRATCH - 2 * SAMPLES))


@inline
def copy_offsets(offsets: Floats, scratch: Floats) -> None:
    for i in range(WEIGHT):
        scratch[i] = offsets[i]


@inline
def fetch_greys(cube: Array, layer: int, face: int, frame: Any, scratch: Floats, cells: Ints) -> None:
    """Bilinear grey at each sample of the window (centre, east, north), given in the face's axes."""
    centre, east, north = frame
    size = cube.shape[3]
    for i in range(SAMPLES):
        u, v = scratch[EAST + i], scratch[NORTH + i]
        outward = centre[0] + u * east[0] + v * north[0]
        x, y = face_pixel(
            (outward, centre[1] + u * east[1] + v * north[1], centre[2] + u * east[2] + v * north[2]), size
        )
        column, row = np.int32(x), np.int32(y)
        scratch[FRACTION_X + i], scratch[FRACTION_Y + i] = x - f32(column), y - f32(row)
        cells[i] = np.int32(np.int32(row * np.int32(size)) + column)
    quads = cube[index(layer), index(face)].flat
    for i in range(SAMPLES):
        cells[SAMPLES + i] = quads[cells[i]]
    for i in range(SAMPLES):
        quad, across = cells[SAMPLES + i], scratch[FRACTION_X + i]
        upper = byte(quad, 0) + across * (byte(quad, 1) - byte(quad, 0))
        lower = byte(quad, 2) + across * (byte(quad, 3) - byte(quad, 2))
        scratch[GREY + i] = upper + scratch[FRACTION_Y + i] * (lower - upper)


@inline
def open_window(cube: Array, angles: Floats, x: int, y: int, scratch: Floats, cells: Ints) -> Window:
    """Read the window around pixel (x, y): its ray, east, north, mean grey, variance, colour, tint and bound."""
    sin_lon, cos_lon, sin_lat, cos_lat = angles[0, x], angles[1, x], angles[2, y], angles[3, y]
    ray = cos_lat * sin_lon, sin_lat, -cos_lat * cos_lon
    east, north = (cos_lon, ZERO, sin_lon), (-sin_lat * sin_lon, cos_lat, sin_lat * cos_lon)
    face = pick_face(ray)
    fetch_greys(
        cube, SHARP, face, (face_axes(ray, face), face_axes(east, face), face_axes(north, face)), scratch, cells
    )
    size, colours = cube.shape[3], cube[COLOUR, index(face)].flat
    for i in range(SAMPLES):
        nearest = cells[i] + np.int32(scratch[FRACTION_X + i] + HALF) + size * np.int32(scratch[FRACTION_Y + i] + HALF)
        cells[SAMPLES + i] = colours[nearest]
    colour, tint, bound, _ = look_up(cube, face, face_axes(ray, face))
    total, mean = ZERO, ZERO
    for i in range(SAMPLES):
        gap = colour_gap(cells[SAMPLES + i], colour) * (ONE / COLOUR_SPREAD)
        weight = byte(cells[SAMPLES + i], 3) / ((ONE + gap * gap) * (ONE + gap * gap)) + TINY
        scratch[WEIGHT + i] = weight
        total += weight
        mean += weight * scratch[GREY + i]
    mean /= total
    variance = ZERO
    for i in range(SAMPLES):
        weight, offset = scratch[WEIGHT + i] / total, scratch[GREY + i] - mean
        scratch[WEIGHT + i], scratch[CENTRED + i] = weight, weight * offset
        variance += weight * offset * offset
    return ray, east, north, mean, variance, colour, tint, bound


@inline
def view_cost(
    window: Window, plane: Vector, cube: Array, motion: Motion, scratch: Floats, cells: Ints
) -> tuple[Any, Any]:
    """What the panorama `cube`, which `motion` leads to, says of `window` lying on `plane`.

    The first number is a negative log-likelihood ratio: 0 if it cannot tell. The second is 0 for a perfect match.
    """
    ray, east, north, mean, variance, colour, tint, _ = window
    inverse = dot(plane, ray)
    point = move(motion, ray, inverse)
    face = pick_face(point)
    centre = face_axes(point, face)
    other_colour, other_tint, seen, belief = look_up(cube, face, centre)
    if byte(other_colour, 3) == 0:
        return ZERO, ONE
    gap = depth_gap(seen, inverse, point, math.sqrt(dot(motion[3], motion[3])), cube, belief)
    behind, before = clamp(-gap - ONE, ZERO, ONE), clamp(gap * HALF - HALF, ZERO, ONE)
    facing = ONE + dot(plane, (camera_offset(motion, 0), camera_offset(motion, 1), camera_offset(motion, 2)))
    if facing <= f32(0.02):
        # The other camera is behind the plane, so it must see some back in the way.
        return before * (UNSEEN_BACK + belief * VIOLATION), ONE
    across = face_axes(move(motion, east, dot(plane, east)), face)
    frame = centre, across, face_axes(move(motion, north, dot(plane, north)), face)
    fetch_greys(cube, SOFT if dot(point, point) < f32(0.4) else SHARP, face, frame, scratch, cells)
    shift, energy, covariance = ZERO, ZERO, ZERO
    for i in range(SAMPLES):
        offset = scratch[GREY + i] - mean
        shift += scratch[WEIGHT + i] * offset
        energy += scratch[WEIGHT + i] * offset * offset
        covariance += scratch[CENTRED + i] * offset
    other_variance = max(energy - shift * shift, ZERO)
    # Correlation, eased so that two blank windows match and a softer copy of a texture still does.
    scale = LIKE_CONTRAST * (variance + other_variance) + f32(2) * (ONE - LIKE_CONTRAST) * math.sqrt(
        variance * other_variance
    )
    cost = (scale - f32(2) * covariance) / (scale + NOISE)
    cost = min(cost, WORST)
    cost += BRIGHTNESS_COST * min(abs(shift) / (f32(12) + f32(0.1) * mean), ONE)
    # Foliage matches only in its overall colour, and a pixel beside an edge only in its own.
    hue = min(hue_gap(colour, other_colour), hue_gap(tint, other_tint))
    cost += HUE_COST * min(hue / (f32(12) + f32(0.08) * mean), ONE)
    textured = variance / (variance + f32(3) * NOISE)
    evidence = cost - (BLANK + (WORST - BLANK) * textured)
    shrink = facing / (dot(point, point) * math.sqrt(dot(point, point)))
    clarity = min(f32(0.3) + f32(2) * shrink, ONE)
    if evidence > 0:
        evidence *= (ONE - behind * min(f32(4) * belief, ONE)) * (HALF + HALF * clarity)
    else:
        evidence *= (ONE - behind * belief) * clarity
    # Texture that matches overrules what the other photo only inferred, and texture that does not gains nothing by it.
    fits = clamp(f32(2) - cost * f32(3), ZERO, ONE)
    violation = VIOLATION * before * (ONE - textured * fits * (ONE - belief))
    return evidence + belief * (violation - AGREEMENT * fits * clamp(ONE - abs(gap) * HALF, ZERO, ONE)), cost


@inline
def camera_offset(motion: Motion, axis: int) -> Any:
    """One coordinate of minus the other camera's position, in the reference's axes."""
    return motion[0][axis] * motion[3][0] + motion[1][axis] * motion[3][1] + motion[2][axis] * motion[3][2]
