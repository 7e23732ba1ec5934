"""PatchMatch on the sphere: every pixel holds a slanted plane, and tries its neighbours' and random ones.

A sweep runs along rows or along columns. Runs of pixels do not see each other's changes until the next sweep,
so the result does not depend on how they are shared among threads.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Floats, Ints
from pantheon360.kernels.backend import CPU, Backend, DeviceArray, padded
from pantheon360.kernels.jit import (
    HALF,
    ONE,
    ZERO,
    Vector,
    along,
    byte,
    clamp,
    dot,
    f32,
    index,
    inline,
    kernel,
    minus,
    pixel_ray,
    read_motion,
    scaled,
    unit,
)
from pantheon360.reconstruct.stereo.cost import SAMPLES, Window, new_scratch, open_window, view_cost
from pantheon360.reconstruct.stereo.cube import pixels_per_radian

MAX_SOURCES = 4
RUN = 64  # pixels along which a plane spreads in one sweep; whole lines would be too few to occupy a GPU
SMOOTHNESS = f32(0.03)  # the cost of a depth edge against each of four neighbours
MOST_MISMATCH = f32(0.7)
PIERCING = f32(0.45)  # the cost of lying beyond the bound; more than a mismatch, or a passer-by would hide there
SETTLED = f32(0.3)  # a pixel that matches this well stops searching widely
BLANK = 3.0  # the variance of grey levels in a window
POLAR = 0.55  # the cosine of the latitude; beyond it lie a third of the pixels, and mostly floor and ceiling
# In fine maps only every few pixels of a run search. The others take on the last plane, if that matches this well and
# lies within so many pixels of parallax of their own. Their windows overlap, so they would find nothing new.
STRIDE, STRIDING_WIDTH = 4, 1024
GOOD_ENOUGH, CLOSE_ENOUGH = f32(0.45), f32(1.5)
STEEPEST = f32(0.06)  # cosine between a ray and the normal of the most slanted plane
# The planes that a pixel tries: its own, the last in the sweep, a near one, nudged ones, a far one, a random one.
KEEP, ADOPT, NEAR, SHIFT, TILT, FAR, GUESS = range(7)
SEARCH = np.array([KEEP, ADOPT, NEAR, SHIFT, TILT, FAR, GUESS, GUESS, GUESS, GUESS])
POLISH = np.array([KEEP, ADOPT, NEAR, SHIFT, TILT])


@dataclass(frozen=True)
class Rig:
    """A panorama and the ones it is matched against."""

    cube: DeviceArray
    sources: list[DeviceArray]
    to_sources: Floats  # [K, 4, 4] from its axes to theirs
    up: Floats  # [3] in its axes
    nearest: float  # 1/m: the largest inverse distance allowed
    backend: Backend = CPU  # which holds the cubes

    @property
    def baseline(self) -> float:
        return float(np.linalg.norm(self.to_sources[:, :3, 3], axis=1).mean())

    @property
    def views(self) -> tuple[DeviceArray, tuple[DeviceArray, ...], Floats]:
        """What kernels take."""
        return self.cube, padded(self.sources, MAX_SOURCES), self.to_sources


def sweep(planes: Floats, rig: Rig, radius: float, moves: Ints, turn: int, sparing: bool = False) -> Floats:
    """Improve `planes` [H, W, 3] in place, and return each pixel's matching cost and grey variance [2, H, W].

    `radius` is the window's, in pixels. `turn` picks the direction and the random numbers. A `sparing` sweep leaves
    blank pixels and the poles as they are, and gives them the cost 1.
    """
    height, width = planes.shape[:2]
    backend = rig.backend
    improved, costs = backend.put(planes), backend.empty((2, height, width), np.float32)
    stride = STRIDE if width >= STRIDING_WIDTH else 1
    scene = np.array([*rig.up, rig.nearest, rig.baseline, BLANK * sparing, POLAR * sparing, stride], np.float32)
    maps = improved, planes.copy(), costs, sphere.angle_table(width), scene
    window = new_scratch(radius * 2 * np.pi / width)
    backend.run(sweep_lines, width if turn % 2 else height, maps, rig.views, window, moves, turn, pieces=32)
    planes[:] = backend.get(improved)
    return backend.get(costs)


@inline
def _random(state: Any) -> tuple[Any, Any]:
    """The next state, and a number between -1 and 1."""
    state = state * index(6364136223846793005) + index(1442695040888963407)
    return state, f32(np.int32((state ^ (state >> index(29))) >> index(32))) * f32(2.0**-31)


@inline
def _plane_at(planes: Floats, x: int, y: int) -> Vector:
    height, width = planes.shape[:2]
    row, column = index(clamp(y, 0, height - 1)), index(x - width if x >= width else x + width if x < 0 else x)
    return planes[row, column, 0], planes[row, column, 1], planes[row, column, 2]


@inline
def _through(normal: Vector, ray: Vector, inverse: Any) -> Vector:
    """The plane with `normal`, of either sign, that `ray` meets at `inverse`."""
    facing = dot(normal, ray)
    return scaled(normal, inverse / facing) if abs(facing) > STEEPEST else scaled(ray, inverse)


@inline
def _propose(
    move: int, plane: Vector, ray: Vector, old: Floats, x: int, y: int, scene: Floats, pixel: Any, state: Any
) -> tuple[Vector, Any]:
    """A plane to try. `pixel` is the inverse distance that makes one pixel of parallax."""
    state, a = _random(state)
    state, b = _random(state)
    if move in (NEAR, FAR):
        reach = f32(6) if move == NEAR else f32(old.shape[0]) * f32(0.15) * abs(a * b) + f32(12)
        return _plane_at(old, x + int(a * reach), y + int(b * reach)), state
    inverse = dot(plane, ray)
    if move == SHIFT:
        return _through(unit(along(plane, ray, f32(1e-9))), ray, max(inverse + a * b * b * f32(2) * pixel, ZERO)), state
    state, c = _random(state)
    state, d = _random(state)
    if move == TILT:
        normal = along(unit(along(plane, ray, f32(1e-9))), (a, b, c), d * d * f32(0.6))
        return _through(unit(normal), ray, inverse), state
    # Most surfaces are level or upright.
    up, normal = (scene[0], scene[1], scene[2]), along(ray, (a, b, c), f32(1.5))
    state, kind = _random(state)
    if kind < f32(0.4):
        normal = up if kind < f32(-0.3) else along(normal, up, -dot(normal, up))
    state, keep = _random(state)
    return _through(unit(normal), ray, inverse if keep > HALF else d * d * scene[3]), state


@inline
def plane_cost(
    window: Window, plane: Vector, sources: Any, to_sources: Floats, scratch: Floats, cells: Ints
) -> tuple[Any, Any]:
    """The cost by all sources together, and that of the best match."""
    cost, best = ZERO, ONE
    for k in range(len(to_sources)):
        evidence, match = view_cost(window, plane, sources[k], read_motion(to_sources[k]), scratch, cells)
        cost, best = cost + HALF * evidence, min(best, match)
    cost /= ONE + max(cost, ZERO) / MOST_MISMATCH
    # No photo sees through a surface that the others are sure of.
    beyond = (window[7] - dot(plane, window[0])) / (abs(window[7]) + f32(1e-9)) if window[7] > 0 else ZERO
    return cost + PIERCING * clamp(beyond * f32(10) - ONE, ZERO, ONE), best


@inline
def _roughness(plane: Vector, neighbours: Any, ray: Vector, pixel: Any, lever: Any) -> Any:
    """Truncated parallax between `plane` and each neighbour's, here and `lever` radians to the side."""
    total = ZERO
    for neighbour in neighbours:
        gap = minus(plane, neighbour)
        total += min((abs(dot(gap, ray)) + lever * math.sqrt(dot(gap, gap))) / pixel * HALF, ONE)
    return SMOOTHNESS * total


@inline
def improve(line: int, done: int, maps: Any, views: Any, scratch: Floats, cells: Ints, moves: Ints, turn: int) -> None:
    """Improve the pixel of `line` that the sweep comes to after `done` others."""
    planes, old, costs, angles, scene = maps
    sign, place = (1, done) if turn % 4 < 2 else (-1, planes.shape[1 - turn % 2] - 1 - done)
    x, y, step = (line, place, (0, sign)) if turn % 2 else (place, line, (sign, 0))
    cube, sources, to_sources = views
    costs[0, y, x], costs[1, y, x] = ONE, ZERO
    if angles[3, y] < scene[6]:
        return
    ray, best, i, j = pixel_ray(angles, x, y), _plane_at(old, x, y), x - step[0], y - step[1]
    pixel, lever = ONE / (scene[4] * pixels_per_radian(cube)), f32(3) / pixels_per_radian(cube)
    before = _plane_at(planes if done % RUN else old, i, j)
    is_between = done % np.int32(scene[7]) > 0
    if is_between and costs[0, j, i] < GOOD_ENOUGH and abs(dot(minus(before, best), ray)) < CLOSE_ENOUGH * pixel:
        planes[y, x, 0], planes[y, x, 1], planes[y, x, 2] = before
        costs[0, y, x], costs[1, y, x] = costs[0, j, i], costs[1, j, i]
        return
    window = open_window(cube, angles, x, y, scratch, cells)
    if byte(window[5], 3) == 0 or window[4] < scene[5]:
        return
    beside = _plane_at(old, x + 2 * step[1], y + 2 * step[0]), _plane_at(old, x - 2 * step[1], y - 2 * step[0])
    neighbours = before, _plane_at(old, x + 2 * step[0], y + 2 * step[1]), beside[0], beside[1]
    state = _random(index((turn * 8191 + y) * 16381 + x) * index(0x9E3779B97F4A7C15))[0]
    least, match = f32(9), ONE
    for move in moves:
        if move >= FAR and match < SETTLED:
            break
        plane = before if move == ADOPT else best
        if move > ADOPT:
            plane, state = _propose(move, best, ray, old, x, y, scene, pixel, state)
        inverse = dot(plane, ray)
        if inverse < STEEPEST * math.sqrt(dot(plane, plane)) or inverse > scene[3] or (move != KEEP and plane == best):
            continue
        roughness = _roughness(plane, neighbours, ray, pixel, lever)
        cost, its_match = plane_cost(window, plane, sources, to_sources, scratch, cells)
        if cost + roughness < least:
            best, least, match = plane, cost + roughness, its_match
    planes[y, x, 0], planes[y, x, 1], planes[y, x, 2] = best
    costs[0, y, x], costs[1, y, x] = match, window[4]


@kernel
def sweep_lines(start: int, stop: int, maps: Any, views: Any, window: Floats, moves: Ints, turn: int) -> None:
    scratch, cells = window.copy(), np.empty(2 * SAMPLES, np.int32)
    lines, length = stop - start, maps[0].shape[1 - turn % 2]
    for pixel in range(lines * length):
        # Columns advance side by side, which keeps to the order of memory.
        line, done = (pixel % lines, pixel // lines) if turn % 2 else (pixel // length, pixel % length)
        improve(start + line, done, maps, views, scratch, cells, moves, turn)
