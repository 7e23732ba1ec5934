"""The floor, walls and ceiling around a photo, for the holes that lie on them, as under a tripod or behind a sofa.

What the photo did not see of such a plane is drawn from another place on it; see `quilting`. So a fill is fixed in the
world, is as sharp as the photo, and stores none of its pixels.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats, Ints, Mask
from pantheon360.kernels.backend import Backend, DeviceArray
from pantheon360.pixels import Pixels
from pantheon360.render.fill import fill_image
from pantheon360.render.plane_finding import (
    FLATNESS,
    MOST_PLANES,
    SURVEY_WIDTH,
    Plane,
    facing,
    floor_height,
    large_planes,
)
from pantheon360.render.quilting import CHANNELS, OPACITY, STRIDE, by_cell, quilted

REACH = 2.8  # a plane's distances, from its point nearest the camera to its grid's sides
MOST_CELLS, LEAST_CELLS = 56, 8  # along a side
PILLAR = 1 / 12  # share of a turn; the floor goes on behind what is narrower
PLAIN = 1.5  # levels of fine detail, under which a smooth fill looks the same


@dataclass(frozen=True)
class Planes:
    cells: DeviceArray  # [P, G, G, CHANNELS] float32; see `quilted`
    to_grids: Floats  # [MOST_PLANES, 4, 4] from the photo's axes to the column, the row and the share of the way there


def make_planes(pixels: Pixels, up: Floats, backend: Backend) -> Planes:
    """`up` [3] is the world's, in the photo's axes. Without a plane in sight, every cell is transparent."""
    assert pixels.distance is not None
    count = int(np.clip(pixels.photo.shape[1] // STRIDE, LEAST_CELLS, MOST_CELLS))
    width = min(2 * (count + 1) * STRIDE, pixels.photo.shape[1])  # about the plan's detail, a distance from its middle
    photo = sphere.resize(sphere.halved_towards(pixels.photo, width), width)
    distance, survey = (sphere.resize(pixels.distance, each, cv2.INTER_NEAREST_EXACT) for each in (width, SURVEY_WIDTH))
    # The sky lies beyond every plane, and what is masked neither on one nor beyond it.
    distance = np.where(distance > 0, distance, np.inf) * np.where(sphere.resize_mask(pixels.mask, width), 1, np.nan)
    maps, usable = (photo, distance.astype(np.float32)), sphere.resize_mask(pixels.mask, SURVEY_WIDTH)
    quilts = [*_floor(maps, survey, usable, up, count), *_walls(maps, sphere.inverted(survey) * usable, up, count)]
    cells = np.zeros((max(len(quilts), 1), count, count, CHANNELS), np.float32)
    to_grids = np.tile(np.eye(4), (MOST_PLANES, 1, 1))
    for number, (plane, own) in enumerate(quilts):
        spacing = 2 * REACH / (count + 1)
        to_grids[number, :3, :3] = plane.axes / plane.distance / [[spacing], [spacing], [1]]
        to_grids[number, :2, 3], cells[number] = (count - 1) / 2, own
    return Planes(backend.put(cells), to_grids)


def _plan(
    maps: tuple[Bytes, Floats], plane: Plane, count: int, rows: range, columns: range
) -> tuple[Bytes, Floats, Floats]:
    """The plane seen square on, under some of `count` rows and columns of cells.

    That is the photo [H, W, 3], the share [H, W] of the way to the plane at which it meets a surface, and its blur.
    """
    size = (count + 1) * STRIDE
    steps = ((np.arange(size, dtype=np.float32) + 0.5) / size * 2 - 1) * REACH
    down, right = (steps[each.start * STRIDE : (each.stop + 1) * STRIDE] for each in (rows, columns))
    points = np.stack(np.broadcast_arrays(right, down[:, None], np.float32(1)), -1)
    places = sphere.rays_to_pixels(sphere.rotate(points, plane.axes.T), maps[0].shape[1])
    squares = 1 + right**2 + down[:, None] ** 2
    shares = sphere.fetch(maps[1], *places, cv2.INTER_NEAREST) / (plane.distance * np.sqrt(squares))
    return sphere.fetch(maps[0], *places), shares, squares


def _shown(shares: Floats) -> Mask:
    return cv2.erode((np.abs(shares - 1) < FLATNESS).view(np.uint8), np.ones((5, 5), np.uint8)).view(bool)


def _floor(
    maps: tuple[Bytes, Floats], distance: Floats, usable: Mask, up: Floats, count: int
) -> Iterator[tuple[Plane, Floats]]:
    """The floor and its cells, if there is one in the survey's `distance` [h, w]."""
    rays = sphere.rotate(sphere.ray_grid(SURVEY_WIDTH), facing(-up, up, 1).axes)
    areas = sphere.solid_angles(SURVEY_WIDTH) * (usable & (distance > 0) & (rays[..., 2] > 0.3))
    if areas.any():
        plane = facing(-up, up, floor_height((rays[..., 2] * distance)[areas > 0], areas[areas > 0]))
        plan, shares, blur = _plan(maps, plane, count, range(count), range(count))
        spacing = 2 * REACH / (count + 1) * plane.distance
        places = (np.indices((count, count))[::-1] - (count - 1) / 2) * spacing
        inside = _within_walls(rays[usable], distance[usable], places, spacing)
        yield plane, quilted(plan, _shown(shares), inside, blur, upright=False)


def _within_walls(rays: Floats, distances: Floats, places: Floats, spacing: float) -> Floats:
    """How far, 0 to 1, each of `places` [2, G, G] is short of the farthest thing that the photo saw that way."""
    sectors = SURVEY_WIDTH // 2

    def sector(x: Floats, y: Floats) -> Ints:
        return (np.arctan2(y, x) / (2 * np.pi) * sectors + sectors).astype(int) % sectors

    farthest = np.zeros(sectors, np.float32)
    np.maximum.at(farthest, sector(rays[:, 0], rays[:, 1]), np.hypot(rays[:, 0], rays[:, 1]) * distances)
    closed = cv2.morphologyEx(np.tile(farthest, 3)[None], cv2.MORPH_CLOSE, np.ones((1, int(PILLAR * sectors) | 1)))
    return ((closed[0, sectors + sector(*places)] - np.hypot(*places)) / spacing + 0.5).clip(0, 1)


def _walls(maps: tuple[Bytes, Floats], inverse: Floats, up: Floats, count: int) -> Iterator[tuple[Plane, Floats]]:
    """The textured walls and ceilings in the survey's `inverse` [h, w] distances, and their cells."""
    grey = cv2.cvtColor(maps[0], cv2.COLOR_RGB2GRAY)
    detail = sphere.resize(cv2.absdiff(grey, cv2.blur(grey, (7, 7))).astype(np.float32), SURVEY_WIDTH)
    for plane, rays in large_planes(inverse, up):
        if np.median(sphere.look_up(detail, rays)) < PLAIN:
            continue
        # A wall is a rectangle, so it reaches as far as its rows and its columns are seen anywhere.
        rays = sphere.rotate(rays, plane.axes)
        ends = (np.quantile(rays[:, 1::-1] / rays[:, 2:], [0.002, 0.998], 0) / REACH + 1) * (count + 1) / 2 - 1
        rows, columns = (range(*each) for each in np.add(np.floor(ends), [[0], [2]]).clip(0, count).astype(int).T)
        if min(len(rows), len(columns)) < 3:
            continue
        plan, shares, blur = _plan(maps, plane, count, rows, columns)
        cells = np.zeros((count, count, CHANNELS), np.float32)
        upright = abs(plane.axes[2] @ up) < 0.5
        cells[np.ix_(rows, columns)] = quilted(plan, _shown(shares), _not_open(shares), blur, upright)
        if cells[..., OPACITY].any():
            yield plane, cells


def _not_open(shares: Floats) -> Floats:
    """From 0 to 1 for each cell of a `_plan`: a wall, not a doorway. What is hidden is like what lies around it."""
    seen, beyond = by_cell(shares > 1 - FLATNESS), by_cell(shares > 1 + FLATNESS)
    opening = cv2.merge([cv2.convertScaleAbs(beyond / (seen + 1e-6), alpha=255)] * 3)
    fill_image(opening, seen, np.zeros_like(seen), wraps=False)
    # A cell is drawn as far as the middles of its neighbours, and must not spill over a skyline.
    return np.interp(np.maximum(opening[..., 0] / 255, cv2.dilate(beyond, np.ones((3, 3)))), (0.35, 0.6), (1, 0))
