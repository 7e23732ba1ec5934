"""Moving depth edges onto the photo's edges, pixel by pixel.

A pixel near an edge chooses among the planes around it: by how well each matches in a very small window, and by
which of them the pixels of its own colour have.
"""

from typing import Any

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats, Mask
from pantheon360.depth_edges import DepthSteps
from pantheon360.kernels.jit import HALF, ONE, ZERO, clamp, dot, f32, inline, kernel
from pantheon360.reconstruct.stereo.cost import SAMPLES, new_scratch, open_window, spiral
from pantheon360.reconstruct.stereo.cube import colour_gap, pixels_per_radian
from pantheon360.reconstruct.stereo.patchmatch import Rig, plane_cost
from pantheon360.reconstruct.stereo.sky import SKY_PULL

VOTERS = 40
REACH = 9  # pixels to the farthest voter all round
UPRIGHT_VOTERS, UPRIGHT_REACH = 14, 40  # those above and below, which keep door frames straight
LEAST_TRUST = f32(0.3)  # of a voter, or a confirmed background would eat into foliage
RADIUS = 2.0  # of the matching window, in pixels
DISSENT = f32(0.5)  # the cost of a plane that no voter has
LEAST_BACKING = f32(0.07)  # the share of the votes under which a plane could win only by a chance match
COLOUR_SPREAD = f32(12.0)  # levels


def depth_edges(inverse: Floats, pixel: float) -> Mask:
    """Both sides of the steps in `inverse` [H, W]. `pixel` is the inverse distance of one pixel of parallax."""
    return DepthSteps(inverse).edges(0.02, 2 * pixel)


def snap_edges(
    planes: Floats, inverse: Floats, photo: Bytes, sky: Floats, trust: Floats, rig: Rig, indoors: bool
) -> Floats:
    """Better `planes` [H, W, 3] near the edges of `inverse` [H, W]. `trust` weighs the votes."""
    height, width = inverse.shape
    edges = depth_edges(inverse, 2 * np.pi / width / rig.baseline)
    colours = cv2.cvtColor(photo, cv2.COLOR_RGB2RGBA).view(np.int32)[..., 0]
    snapped = rig.backend.put(planes.copy())
    maps = planes, colours, sky, trust, sphere.dilate(edges, REACH // 2), sphere.angle_table(width), snapped
    upright = np.outer(np.linspace(REACH + 1, UPRIGHT_REACH, UPRIGHT_VOTERS // 2), [0, 1]).astype(np.float32)
    # Out of doors, far voters would carry the sky into roofs and the ground into trees.
    far = np.vstack([upright, -upright])[: UPRIGHT_VOTERS * indoors]
    voters = np.ascontiguousarray(np.vstack([spiral(VOTERS - len(far), REACH, 0.8).T, far]))
    rig.backend.run(
        snap_rows, height, maps, rig.views, voters, new_scratch(RADIUS * 2 * np.pi / width), f32(rig.baseline)
    )
    return rig.backend.get(snapped)


@inline
def _agree(first: Any, second: Any, pixel: Any) -> Any:
    return clamp(f32(2) - abs(first - second) / (pixel + f32(0.01) * first), ZERO, ONE)


@inline
def snap_pixel(x: int, y: int, maps: Any, views: Any, voters: Floats, baseline: Any, work: Any) -> None:
    """`work` holds a window's two scratch arrays, and [6, VOTERS] floats for the poll."""
    planes, colours, sky, trust, near_edges, angles, snapped = maps
    if not near_edges[y, x]:
        return
    (cube, sources, to_sources), (scratch, cells, poll), (height, width) = views, work, near_edges.shape
    votes, inverses, tried = poll[3], poll[4], poll[5]
    pixel, stretch = ONE / (baseline * pixels_per_radian(cube)), ONE / max(angles[3, y], f32(0.1))
    window = open_window(cube, angles, x, y, scratch, cells)
    total, least, count = ZERO, f32(99), 0
    for k in range(VOTERS):
        i = int(f32(x + 4 * width) + voters[k, 0] * stretch + HALF) % width
        j = clamp(int(f32(y) + voters[k, 1] + HALF), 0, height - 1)
        poll[0, k], poll[1, k], poll[2, k] = planes[j, i, 0], planes[j, i, 1], planes[j, i, 2]
        inverses[k] = dot((poll[0, k], poll[1, k], poll[2, k]), window[0])
        unlike = colour_gap(colours[y, x], colours[j, i]) / COLOUR_SPREAD
        alike = ONE / (ONE + unlike * unlike)
        votes[k] = (trust[j, i] + LEAST_TRUST) * alike * alike
        total += votes[k]
    for k in range(VOTERS):
        known = ZERO
        for n in range(count):
            known = max(known, _agree(inverses[k], tried[n], pixel))
        if known >= 1 or inverses[k] < 0:
            continue
        tried[count], count, backing = inverses[k], count + 1, ZERO
        for n in range(VOTERS):
            backing += votes[n] * _agree(inverses[k], inverses[n], pixel)
        if backing < LEAST_BACKING * total:
            continue
        cost = DISSENT * (ONE - backing / total) + (SKY_PULL * sky[y, x] if inverses[k] > 0 else ZERO)
        plane = poll[0, k], poll[1, k], poll[2, k]
        cost += plane_cost(window, plane, sources, to_sources, scratch, cells)[0]
        if cost < least:
            least = cost
            snapped[y, x, 0], snapped[y, x, 1], snapped[y, x, 2] = plane


@kernel
def snap_rows(start: int, stop: int, maps: Any, views: Any, voters: Floats, offsets: Floats, baseline: Any) -> None:
    work = offsets.copy(), np.empty(2 * SAMPLES, np.int32), np.empty((6, VOTERS), np.float32)
    for y in range(start, stop):
        for x in range(maps[0].shape[1]):
            snap_pixel(x, y, maps, views, voters, baseline, work)
