"""A guess at what a photo's surfaces hide, made once, so that fills stay fixed in the world.

A backdrop is a set of coarse spheres around the photo. What passes behind an edge is carried on along the sphere at its
own distance, which is opaque as far as that surface lies nearer in the picture than any farther one.
"""

import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Array, Floats
from pantheon360.depth_edges import DepthSteps
from pantheon360.kernels.backend import Backend, DeviceArray
from pantheon360.kernels.jit import (
    HALF,
    ONE,
    TINY,
    ZERO,
    Vector,
    along,
    clamp,
    dot,
    f32,
    index,
    inline,
    kernel,
    move,
    pixel_ray,
    project,
    read_motion,
    scaled,
)
from pantheon360.pixels import Pixels
from pantheon360.render.fill import SUFFICIENT
from pantheon360.render.toning import read_curve, toned

WIDTH = 256
SHELLS = 16
FAR = 0.03  # share of the nearest surfaces' inverse distance, under which shells are evenly spaced
EDGE = 0.15  # the share by which inverse distance jumps at an edge that hides something
RIM = 3  # pixels beside such an edge, at twice WIDTH, that tell what goes on behind it
# The weights of a pixel on the edge, which may hold the near side's colour, and of one away from any rim.
FRINGE, ELSEWHERE = np.float32(0.1), np.float32(0.02)
FALLOFF = 0.02  # of a pixel's weight, each time that it is carried twice as far


@dataclass(frozen=True)
class Backdrop:
    shells: DeviceArray  # [SHELLS, h + 2, w + 2, 4] red, green and blue times opacity, and opacity; nearest first
    inverses: Floats  # [SHELLS] of their radii, in 1/m


def make_backdrop(pixels: Pixels, backend: Backend) -> Backdrop:
    assert pixels.distance is not None
    usable = sphere.resize_mask(pixels.mask, 2 * WIDTH)
    inverse = sphere.inverted(sphere.resize(pixels.distance, 2 * WIDTH, cv2.INTER_NEAREST_EXACT))
    farthest, nearest = np.quantile(inverse[usable][::7], [0.001, 0.995]) if usable.any() else (0, 0)
    far = float(FAR * nearest + 1e-6)
    first, last = math.log(nearest + far), math.log(farthest + far) - 1e-3
    places = ((first - np.log(inverse + far)) * ((SHELLS - 1) / (first - last))).clip(0, SHELLS - 1.001)
    weights = _rim_weights(np.where(usable, inverse, np.float32(2 * nearest + far)), far) * usable
    sums = np.zeros((SHELLS, WIDTH // 2, WIDTH, 4), np.float32)
    shown = np.zeros(sums.shape[:3], np.float32)
    photo = sphere.resize(sphere.halved_towards(pixels.photo, WIDTH), 2 * WIDTH)
    _sort_into_shells(photo, places, weights, usable, sums, shown)
    shells = np.empty((SHELLS, WIDTH // 2 + 2, WIDTH + 2, 4), np.float32)
    behind, hidden = np.full_like(shown[0], 1e-30), np.ones_like(shown[0])
    for shell in reversed(range(SHELLS)):
        carried = _carried(sums[shell])
        behind += carried[..., 3]
        hidden -= shown[shell]
        # The root thins what only just reaches a place, since such wisps would add up along a ray.
        share = np.sqrt(carried[..., 3] / behind) * hidden.clip(0) / behind
        shells[shell] = sphere.pad(carried * cv2.merge([share] * 4), 1)
    return Backdrop(backend.put(shells), (np.exp(np.linspace(first, last, SHELLS)) - far).clip(0).astype(np.float32))


def _rim_weights(inverse: Floats, far: float) -> Floats:
    """How much each pixel [h, w] says about what is hidden."""
    steps = DepthSteps(inverse)
    edge = steps.behind(EDGE, 0.3 * far)
    rim = sphere.dilate((inverse + steps.nearer) * edge, RIM) > (1 + EDGE) * inverse
    return np.where(edge, FRINGE, 1) * np.where(rim, 1, ELSEWHERE)


@kernel
def _sort_into_shells(photo: Any, places: Floats, weights: Floats, usable: Any, sums: Floats, shown: Floats) -> None:
    for y in range(places.shape[0]):
        for x in range(places.shape[1]):
            for shell in range(int(places[y, x]), int(places[y, x]) + 2):
                share = f32(0.25) * (ONE - abs(places[y, x] - f32(shell)))
                shown[shell, y // 2, x // 2] += share * f32(usable[y, x])
                for channel in range(4):
                    level = f32(photo[y, x, channel]) if channel < 3 else ONE
                    sums[shell, y // 2, x // 2, channel] += share * weights[y, x] * level


def _carried(sums: Array) -> Array:
    """`sums` [h, w, 4] spread over the whole sphere, ever weaker with distance."""
    if sums.shape[1] <= 4:
        return sums + FALLOFF * sums.mean((0, 1))
    coarse = _carried(cv2.pyrDown(sphere.pad(sums, 2))[1:-1, 1:-1]) * FALLOFF
    return sums + cv2.pyrUp(sphere.pad(coarse, 1))[2:-2, 2:-2]


@inline
def _trace(shells: Floats, inverses: Floats, to_photo: Floats, ray: Vector) -> Any:
    """Red, green, blue and inverse distance along `ray`, each times the opacity, and that opacity."""
    motion = read_motion(to_photo)
    start, way = motion[3], move(motion, ray, ZERO)
    ahead = dot(start, way)
    aside = dot(start, start) - ahead * ahead
    height, width = shells.shape[1] - 2, shells.shape[2] - 2
    red = green = blue = near = covered = ZERO
    for shell in range(len(inverses)):
        # In units of the shell's radius, so that the sky is no special case.
        inverse = inverses[shell]
        facing = math.sqrt(max(ONE - aside * inverse * inverse, ZERO))
        length = facing - ahead * inverse
        share = (ONE - covered) * clamp(f32(4) * min(facing, length), ZERO, ONE)
        if share > f32(0.004):
            u, v = project(along(scaled(start, inverse), way, length))
            x, y = clamp(u, ZERO, ONE) * f32(width) + HALF, clamp(v, ZERO, ONE) * f32(height) + HALF
            column, row, before = np.int32(x), np.int32(y), covered
            for corner in range(4):
                j, i = row + corner // 2, column + corner % 2
                part = share * (ONE - abs(x - f32(i))) * (ONE - abs(y - f32(j)))
                red += part * shells[shell, index(j), index(i), 0]
                green += part * shells[shell, index(j), index(i), 1]
                blue += part * shells[shell, index(j), index(i), 2]
                covered += part * shells[shell, index(j), index(i), 3]
            near += (covered - before) * inverse / length
    return red, green, blue, near, covered


@inline
def lay_cell(x: int, y: int, cells: Floats, backdrops: Any, angles: Floats) -> None:
    """Paint one of `fill`'s cells, as far as it is a hole."""
    shells, inverses, to_photos, nearness, curves = backdrops
    missing = ONE - cells[y, x, 4] / SUFFICIENT
    if missing <= 0:
        return
    red = green = blue = near = covered = ZERO
    ray = pixel_ray(angles, x, y)
    length = math.sqrt(dot(ray, ray))
    for k in range(len(nearness)):
        seen = _trace(shells[k], inverses[k], to_photos[k], scaled(ray, ONE / length))
        weight, share = nearness[k] * seen[4], ONE / (seen[4] + TINY)
        red += weight * toned(seen[0] * share, read_curve(curves[k, 0]))
        green += weight * toned(seen[1] * share, read_curve(curves[k, 1]))
        blue += weight * toned(seen[2] * share, read_curve(curves[k, 2]))
        near, covered = near + nearness[k] * seen[3] * length, covered + weight
    share = missing / max(covered, SUFFICIENT)
    for channel, total in enumerate((red, green, blue, near)):
        cells[y, x, channel] += share * (total - covered * cells[y, x, channel])


@kernel
def lay_backdrops(start: int, stop: int, cells: Floats, backdrops: Any, angles: Floats) -> None:
    """`backdrops` holds K photos' shells, their inverses [K, SHELLS], transforms, nearness and tone curves."""
    for y in range(start, stop):
        for x in range(cells.shape[1]):
            lay_cell(x, y, cells, backdrops, angles)
