"""A panorama as six padded pinhole faces, the form in which stereo reads it.

On a pinhole face a window on a plane maps to the image by one division, with no seam, pole or arctangent.
"""

import math
from functools import lru_cache
from typing import Any

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Array, Bytes, Floats, Mask
from pantheon360.kernels.jit import HALF, ONE, ZERO, Vector, byte, clamp, f32, index, inline

MARGIN = 18  # pixels by which each face reaches past its own quarter turn, so that windows fit inside
# Layers of a cube [5, 6, S, S] of int32. The grey ones hold the four bytes that a bilinear fetch needs.
SHARP, SOFT, COLOUR, TINT, INVERSE = range(5)


@lru_cache(maxsize=2)
def _maps(width: int) -> tuple[Floats, Floats]:
    focal = round(width / (2 * np.pi))
    size = 2 * (focal + MARGIN)
    steps = ((np.arange(size) + 0.5 - size / 2) / focal).astype(np.float32)
    faces = [
        np.roll(np.stack(np.broadcast_arrays(np.float32(sign), steps, steps[:, None]), -1), axis, -1)
        for axis in range(3)
        for sign in (1, -1)
    ]
    return sphere.rays_to_pixels(np.concatenate(faces), width)


def _faces(panorama: Array, interpolation: int) -> Array:
    return sphere.fetch(panorama, *_maps(panorama.shape[1]), interpolation)


def _pack_quads(grey: Array, quads: Bytes) -> None:
    padded = np.pad(grey, [(0, 1), (0, 1)], "edge")
    cv2.merge([grey, padded[:-1, 1:], padded[1:, :-1], padded[1:, 1:]], quads)


def cut_faces(photo: Bytes, usable: Mask) -> tuple[Bytes, Bytes]:
    """The six faces of `photo` [H, W, 3] and of its mask, one below the other."""
    return _faces(photo, cv2.INTER_CUBIC), _faces(usable.view(np.uint8), cv2.INTER_NEAREST)


def make_cube(colour: Bytes, usable: Bytes, inverse: Floats, belief: Floats | int = 0) -> Array:
    """From `cut_faces`, and inverse distances [H, W] in 1/m, whose low bytes take the `belief` [H, W] in them."""
    grey = cv2.cvtColor(colour, cv2.COLOR_RGB2GRAY)
    cube = np.empty((5, *grey.shape, 4), np.uint8)
    _pack_quads(grey, cube[SHARP])
    _pack_quads(cv2.GaussianBlur(grey, (0, 0), 1.0), cube[SOFT])
    cv2.mixChannels([colour, usable], [cube[COLOUR]], [0, 0, 1, 1, 2, 2, 3, 3])
    cv2.GaussianBlur(cube[COLOUR], (0, 0), 1.7, cube[TINT])
    packed = inverse.astype(np.float32, copy=False).view(np.int32) & ~255 | np.uint8(belief * 255)
    cube[INVERSE] = _faces(packed.view(np.float32), cv2.INTER_NEAREST)[..., None].view(np.uint8)
    return cube.view(np.int32).reshape(5, 6, grey.shape[1], grey.shape[1])


@inline
def pick_face(ray: Vector) -> int:
    x, y, z = abs(ray[0]), abs(ray[1]), abs(ray[2])
    if x >= y and x >= z:
        return 0 if ray[0] > 0 else 1
    if y >= z:
        return 2 if ray[1] > 0 else 3
    return 4 if ray[2] > 0 else 5


@inline
def face_axes(vector: Vector, face: int) -> Vector:
    """`vector` as (outward, across, down) on `face`."""
    sign = ONE if face % 2 == 0 else -ONE
    if face < 2:
        return sign * vector[0], vector[1], vector[2]
    if face < 4:
        return sign * vector[1], vector[2], vector[0]
    return sign * vector[2], vector[0], vector[1]


@inline
def face_pixel(on_face: Vector, size: int) -> tuple[Any, Any]:
    """Column and row on a face `size` wide, kept inside it."""
    middle, last = f32(size) * HALF - HALF, f32(size) - f32(1.001)
    zoom = f32(size // 2 - MARGIN) / max(on_face[0], f32(1e-6))
    return clamp(middle + on_face[1] * zoom, ZERO, last), clamp(middle + on_face[2] * zoom, ZERO, last)


@inline
def look_up(cube: Array, face: int, on_face: Vector) -> tuple[int, int, Any, Any]:
    """The packed colour, that of its surroundings, the inverse distance and the belief in it, in one direction."""
    x, y = face_pixel(on_face, cube.shape[3])
    row, column = index(np.int32(y + HALF)), index(np.int32(x + HALF))
    packed = cube[INVERSE, index(face), row, column]
    inverse, belief = np.int32(packed & ~255).view(np.float32), byte(packed, 0) * f32(1 / 255)
    return cube[COLOUR, index(face), row, column], cube[TINT, index(face), row, column], inverse, belief


@inline
def colour_gap(first: int, second: int) -> Any:
    """Mean absolute difference of two packed colours, in 8-bit levels."""
    red, green = abs(byte(first, 0) - byte(second, 0)), abs(byte(first, 1) - byte(second, 1))
    return (red + green + abs(byte(first, 2) - byte(second, 2))) * f32(1 / 3)


@inline
def hue_gap(first: int, second: int) -> Any:
    """`colour_gap` with more weight on hue, which shading and gloss change less than brightness."""
    red, green = byte(first, 0) - byte(second, 0), byte(first, 1) - byte(second, 1)
    blue = byte(first, 2) - byte(second, 2)
    return abs(red + green + blue) * f32(0.25) + (abs(red - green) + abs(blue - green)) * HALF


@inline
def pixels_per_radian(cube: Array) -> Any:
    return f32(cube.shape[3] // 2 - MARGIN)


@inline
def depth_gap(seen: Any, inverse: Any, point: Vector, baseline: Any, cube: Array, belief: Any) -> Any:
    """How far a point is in front of (positive) or behind the surface `seen` (1/m) by a cube, in tolerances.

    `point` is in the cube's axes and scaled by `inverse`, the point's inverse distance from another camera.
    """
    own = inverse / math.sqrt(point[0] * point[0] + point[1] * point[1] + point[2] * point[2])
    return (own - seen) / ((f32(0.07) - f32(0.05) * belief) * own + ONE / (baseline * pixels_per_radian(cube)))
