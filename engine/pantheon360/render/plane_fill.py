"""Drawing the photos' `planes` into a frame's holes, in place of the smooth fill."""

import math
from typing import Any

import numpy as np

from pantheon360.arrays import Array, Bytes, Floats, Ints
from pantheon360.kernels.jit import (
    HALF,
    ONE,
    TINY,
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
    move,
    pixel_ray,
    project,
    read_motion,
    scaled,
)
from pantheon360.render.drawing import to_byte
from pantheon360.render.fetch import ALMOST_ONE, level_for, read_levels
from pantheon360.render.fill import RUN, enlarged, has_holes
from pantheon360.render.quilting import OFFSET, OPACITY, TINT
from pantheon360.render.source import MARGIN
from pantheon360.render.toning import read_curve, toned

# A hole stops being on a plane as what surrounds it comes nearer than that by these factors, as on a seat.
ON_PLANE, BEFORE_PLANE = f32(1.12), f32(1.3)


def plane_weights(nearness: Floats) -> Floats:
    """Each photo invents its own texture, and a mix of them is a blur, so the nearest takes nearly all."""
    return ((nearness / nearness.max()) ** 4 - 0.05).clip(0).astype(np.float32)


@inline
def _sample(texels: Array, levels: Ints, point: Vector, shrink: Any) -> Vector:
    """The photo's red, green and blue towards `point`."""
    (u, v), width = project(point), level_for(read_levels(levels[1]), shrink)
    x = clamp(u, ZERO, ALMOST_ONE) * f32(width) + f32(MARGIN - 0.5)
    y = clamp(v, ZERO, ALMOST_ONE) * f32(width) * HALF + f32(MARGIN - 0.5)
    start, colour = level_for(read_levels(levels[0]), shrink), (ZERO, ZERO, ZERO)
    for corner in range(4):
        column, row = np.int32(x) + corner % 2, np.int32(y) + corner // 2
        texel, share = texels[start + row * (width + 2 * MARGIN) + column], ONE - abs(x - f32(column))
        colour = along(colour, (byte(texel, 0), byte(texel, 1), byte(texel, 2)), share * (ONE - abs(y - f32(row))))
    return colour


@inline
def _trace(cells: Floats, texels: Array, levels: Ints, motions: Floats, ray: Vector, around: Any) -> Any:
    """One plane's colour times its opacity, that opacity, and the length of `ray` to it.

    The hole lies at the inverse length `around`.
    """
    to_grid, to_photo, colour = read_motion(motions[0]), read_motion(motions[1]), (ZERO, ZERO, ZERO)
    start, way = to_grid[3], move(to_grid, ray, ZERO)
    above = ONE - start[2]  # of the photo's own distance
    length = above / max(way[2], f32(1e-6))
    x, y, last = start[0] + way[0] * length, start[1] + way[1] * length, f32(len(cells) - 1)
    is_on = clamp((BEFORE_PLANE - around * length) / (BEFORE_PLANE - ON_PLANE), ZERO, ONE)
    if not (above > 0 and is_on > 0 and 0 <= x < last and 0 <= y < last):
        return colour, ZERO, ZERO
    seen_from, opacity, sample, sampled = length * math.sqrt(dot(ray, ray)), ZERO, colour, (f32(1e9), ZERO)
    for corner in range(4):
        i, j = np.int32(x) + corner % 2, np.int32(y) + corner // 2
        across, down = ONE - abs(x - f32(i)), ONE - abs(y - f32(j))
        # An S-curve narrows the overlap, in which two copies show at once.
        share = across * across * (f32(3) - f32(2) * across) * down * down * (f32(3) - f32(2) * down)
        share *= cells[j, i, OPACITY]
        if share > f32(0.002):
            offset = cells[j, i, OFFSET], cells[j, i, OFFSET + 1]
            if offset[0] != sampled[0] or offset[1] != sampled[1]:  # neighbours often share one
                point = move(to_photo, (x + offset[0], y + offset[1], ONE), ONE)
                # On a plane, a pixel's area grows as the cube of the distance over the height.
                ratio = seen_from / math.sqrt(dot(point, point))
                sample, sampled = _sample(texels, levels, point, ratio * ratio * ratio / above), offset
            colour = along(colour, sample, share)
            colour = along(colour, (cells[j, i, TINT], cells[j, i, TINT + 1], cells[j, i, TINT + 2]), share)
            opacity += share
    return scaled(colour, is_on), opacity * is_on, length


@inline
def _trace_all(cells: Floats, texels: Array, levels: Ints, motions: Floats, ray: Vector, around: Any) -> Any:
    """The colour and the opacity of all one photo's planes, the nearer over the farther."""
    colour, opacity, nearest = (ZERO, ZERO, ZERO), ZERO, ZERO
    for plane in range(len(cells)):
        own, covers, length = _trace(cells[plane], texels, levels, motions[plane], ray, around)
        if covers > 0:
            if opacity > 0 and length > nearest:
                colour = along(colour, own, ONE - opacity)
            else:
                colour, nearest = along(own, colour, ONE - covers), length
            opacity += covers * (ONE - opacity)
    return scaled(colour, ONE / (opacity + TINY)), opacity


@inline
def lay_on_planes(x: int, y: int, colour: Bytes, coverage: Floats, smooth: Floats, planes: Any, view: Any) -> None:
    missing = ONE - coverage[index(y), index(x)]
    if missing <= 0:
        return
    (cells, texels, levels, motions, weights, curves), (angles, grid) = planes, view
    ray, around = pixel_ray(angles, x, y), enlarged(smooth, x, y, grid)
    change, total = (ZERO, ZERO, ZERO), TINY
    for k in range(len(weights)):
        if weights[k] > 0:
            (red, green, blue), opacity = _trace_all(cells[k], texels[k], levels[k], motions[k], ray, around[3])
            red, green = toned(red, read_curve(curves[k, 0])), toned(green, read_curve(curves[k, 1]))
            blue = toned(blue, read_curve(curves[k, 2]))
            change = along(change, (red - around[0], green - around[1], blue - around[2]), weights[k] * opacity)
            total += weights[k]
    for channel in range(3):
        colour[y, x, channel] = to_byte(f32(colour[y, x, channel]) + change[channel] * missing / total)


@kernel
def lay_planes(start: int, stop: int, colour: Bytes, coverage: Floats, smooth: Floats, planes: Any, view: Any) -> None:
    """`smooth` is what `fill_image` returned, and `view` the frame's ray table and the `grid` of `enlarged`.

    `planes` holds K photos' cells, texels and levels; the transforms [K, P, 2, 4, 4] from the frame to each grid and
    from there to its photo; their `plane_weights` and their tone curves.
    """
    for y in range(start, stop):
        for first in range(0, colour.shape[1], RUN):
            if has_holes(coverage, first, y):
                for x in range(first, min(first + RUN, colour.shape[1])):
                    lay_on_planes(x, y, colour, coverage, smooth, planes, view)
