"""Showing a frame from a pose close to its own, by looking each pixel up in it."""

from functools import cache

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Array, Floats
from pantheon360.kernels.jit import HALF, f32, kernel, move, pixel_ray, project, read_motion, spread

PIECE = 1 << 19  # pixels worth handing to another core
_angle_table, _ray_grid = cache(sphere.angle_table), cache(sphere.ray_grid)


def enlarged(small: Floats, width: int) -> Floats:
    """The map `small` [h, w] at [width/2, width], interpolated across the seam."""
    scale = small.shape[1] / width
    matrix = np.array([[scale, 0, scale / 2 + 0.5], [0, scale, scale / 2 + 0.5]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpAffine(sphere.pad(small, 1), matrix, (width, width // 2), flags=flags), np.float32)


def warp(source: Array, inverse: Floats, motion: Floats, interpolation: int = cv2.INTER_LINEAR) -> Array:
    """`source` [H, W, ...] as seen by a camera whose inverse distances are `inverse` [h, w], and at their size.

    `motion` [4, 4] leads from that camera's axes to the source's.
    """
    columns, rows = np.empty((2, *inverse.shape), np.float32)
    angles = _angle_table(inverse.shape[1])
    pieces = 1 + inverse.size // PIECE
    spread(_places, len(inverse), inverse, motion, angles, f32(source.shape[1]), columns, rows, pieces=pieces)
    return sphere.fetch(source, columns, rows, interpolation)


def carry(inverse: Floats, motion: Floats) -> Floats:
    """The inverse distances [h, w] of a source for the camera that `motion` [4, 4] leads from."""
    carried = np.full_like(inverse, inverse.mean())
    for _ in range(3):
        carried = carry_once(inverse, carried, motion)
    return carried


def carry_once(inverse: Floats, guess: Floats, motion: Floats) -> Floats:
    """One fixed-point step of `carry`, from a `guess` [h, w] at its result."""
    found, shift = warp(inverse, guess, motion), motion[:3, :3].T @ motion[:3, 3]
    # The law of cosines turns the distance from the source into the distance from this camera.
    toward = found * (_ray_grid(guess.shape[1]) @ shift)
    return found / np.maximum(np.sqrt((1 + toward**2 - found**2 * (shift @ shift)).clip(0)) - toward, 0.3)


@kernel
def _places(
    start: int, stop: int, inverse: Floats, matrix: Floats, angles: Floats, width: float, columns: Floats, rows: Floats
) -> None:
    motion = read_motion(matrix)
    for y in range(start, stop):
        for x in range(inverse.shape[1]):
            across, down = project(move(motion, pixel_ray(angles, x, y), inverse[y, x]))
            columns[y, x], rows[y, x] = across * width - HALF, down * width * HALF - HALF
