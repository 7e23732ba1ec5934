"""Fitting the layouts of posed photos to each other and to measured points, so that they describe one place.

Each photo's dynamic programme runs again, with more scores: for walls where points and other photos' walls are, against
walls in space that a photo sees through, and for the ceiling that its neighbours have.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from pantheon360 import sphere
from pantheon360.arrays import Floats, Ints, Mask
from pantheon360.reconstruct.layout import Layout
from pantheon360.reconstruct.layout.plan import CEILINGS, COLUMNS, LOG_INVERSES, STEP, Plan, shifts_around

# Scores for each column, where a clear edge at a wall's foot gives about 1.
ON_POINTS, HIDING_POINTS = 2.0, 1.2
ON_WALLS, IN_THE_OPEN = 0.6, 0.5  # by another photo's layout
BEHIND_WALLS = 3.0
MEASURED_CEILING, SHARED_CEILING = 0.2, 0.07
AMPLE = 0.0012  # steradians of points in one column, which give most of those scores
FLAT = 0.1  # camera heights from the floor or the ceiling, within which a point is on it
BLOCKING = 10.0  # against a wall between two cameras that see each other
PASSAGE = 0.12  # camera heights to each side of the line between them
SIGHT = np.radians(12)  # around that line, where points show that it is clear
_AROUND = sphere.pixels_to_rays(np.arange(COLUMNS, dtype=float), np.array(COLUMNS / 4 - 0.5), COLUMNS)
_WALLS = (_AROUND[:, None] / np.exp(LOG_INVERSES)[:, None]).astype(np.float32)  # [COLUMNS, S, 3]


class Station(NamedTuple):
    layout: Layout
    pose: Floats  # [4, 4]
    height: float  # metres above its floor
    points: Floats  # [P, 3] that it has measured, in the world
    areas: Floats  # [P] steradians

    def local(self, points: Floats) -> Floats:
        """World `points` [..., 3] in the axes of the level camera, in camera heights."""
        return sphere.rotate(sphere.to_camera(points, self.pose), self.layout.squared.T) / self.height

    def world(self, points: Floats) -> Floats:
        return sphere.to_world(sphere.rotate(points * self.height, self.layout.squared), self.pose)


def refit(own: Station, others: list[Station], linked: list[Station]) -> Layout:
    """`own`'s layout in the light of the `others` that see most of it, and of those `linked` to it by features."""
    layout = own.layout
    shifts, by_shift = _ceilings(own, others) if layout.plan.ceiling else (CEILINGS, np.zeros(len(CEILINGS)))
    top = float(np.exp(shifts[by_shift.argmax()] * STEP)) if layout.plan.ceiling else np.inf
    on, through = _by_points(own, top)
    evidence, candidates = ON_POINTS * on - HIDING_POINTS * through, own.world(_WALLS)
    standing = np.zeros_like(evidence)
    for other in others:
        there = other.local(candidates)
        columns = np.rint(sphere.rays_to_pixels(there, COLUMNS)[0]).astype(int) % COLUMNS
        log_inverses = -np.log(np.hypot(there[..., 0], there[..., 2]) + 1e-6)
        nearer = np.log(other.layout.plan.walls)[columns] - log_inverses
        # Of two photos, the nearer knows a wall better.
        say = np.minimum(np.exp(log_inverses - LOG_INVERSES), 1.5)
        evidence += say * (ON_WALLS * np.exp(-((nearer / 0.05) ** 2)) - IN_THE_OPEN * np.clip(-nearer / 0.15 - 1, 0, 1))
        steps = np.rint((log_inverses - LOG_INVERSES[0]) / STEP).astype(int).clip(0, len(LOG_INVERSES) - 1)
        on, through = _by_points(other, top)
        evidence += (ON_POINTS * on - HIDING_POINTS * through)[columns, steps] / 2 * np.minimum(say, 1)
        standing = np.maximum(standing, on[columns, steps] * np.exp(-((nearer / 0.1) ** 2)))
    # Nor does this photo see through a wall that another has measured. Steps run from far to near.
    nearer_walls = np.maximum.accumulate(np.pad(standing, [(0, 0), (0, 8)])[:, :7:-1], 1)[:, ::-1]
    evidence -= BEHIND_WALLS * nearer_walls
    plan = layout.scores.best(shifts, evidence[:, None].astype(np.float32), by_shift)
    blocking = np.any([np.zeros(evidence.shape, bool), *(_in_the_way(own, other) for other in linked)], 0)
    steps = np.rint((np.log(plan.walls) - LOG_INVERSES[0]) / STEP).astype(int).clip(0, len(LOG_INVERSES) - 1)
    if not (shut := blocking[np.arange(COLUMNS), steps]).any():
        return layout.with_plan(plan)
    # A wall stands between two cameras that see each other, so it has a door. What is left of it is the lintel.
    shifts = shifts_around(plan.ceiling or 1, 0)
    opened = layout.scores.best(shifts, (evidence - BLOCKING * blocking)[:, None].astype(np.float32), doors=True)
    doors = ndimage.binary_propagation(np.tile(shut, 3), mask=np.tile(opened.walls < 0.8 * plan.walls, 3))[
        COLUMNS:-COLUMNS
    ]
    return layout.with_plan(
        Plan(np.where(doors, opened.walls, plan.walls), plan.ceiling, plan.walls * doors if plan.ceiling else None)
    )


def _in_the_way(own: Station, other: Station) -> Mask:
    """[COLUMNS, S]: the walls that would part two cameras, if one sees points past the other on both sides."""
    end = own.local(other.pose[:3, 3])[::2]
    along, aside = (_WALLS[..., ::2] @ (way / (end @ end + 1e-9)) for way in (end, end[::-1] * [1, -1]))
    clear = False
    for station, toward in ((own, other), (other, own)):
        points, way = station.local(station.points)[:, ::2], station.local(toward.pose[:3, 3])[::2]
        beyond = (points @ way > 0.8 * way @ way) & (sphere.normalized(points) @ sphere.normalized(way) > np.cos(SIGHT))
        sides = np.bincount(points[beyond] @ (way[::-1] * [1, -1]) > 0, station.areas[beyond], 2)
        clear |= sides.min() > AMPLE / 2
    return (along > 0) & (along < 1) & (np.abs(aside) * np.linalg.norm(end) < PASSAGE) & clear


def _by_points(station: Station, top: float) -> tuple[Floats, Floats]:
    """From 0 to 1 [COLUMNS, S]: a wall there has points on it; it hides points. `top` is the ceiling's height."""
    points = station.local(station.points)
    columns = np.rint(sphere.rays_to_pixels(points, COLUMNS)[0]).astype(int) % COLUMNS
    steps = np.rint((-np.log(np.hypot(points[:, 0], points[:, 2]) + 1e-6) - LOG_INVERSES[0]) / STEP).astype(int)
    cells, rise = columns * len(LOG_INVERSES) + steps.clip(0, len(LOG_INVERSES) - 1), points[:, 1]
    # What is low may be furniture, and what lies under the floor is a reflection.
    upright = (rise > FLAT - 1) * (rise < top - FLAT) * np.where(rise > -0.4, 1, 0.3)
    real = (rise > -1 - FLAT) * (rise < top + 3 * FLAT)
    on, seen = (
        np.bincount(cells, station.areas * each / AMPLE, COLUMNS * len(LOG_INVERSES)).reshape(COLUMNS, -1)
        for each in (upright, real)
    )
    on = ndimage.gaussian_filter(on, (0.7, 1.2), mode=("wrap", "constant")) * 3
    hidden = ndimage.gaussian_filter1d(np.pad(seen.cumsum(1), [(0, 0), (6, 0)])[:, :-6], 0.7, 0, mode="wrap")
    return on / (1 + on), hidden / (1 + hidden)


def _ceilings(own: Station, others: list[Station]) -> tuple[Ints, Floats]:
    """The ceilings [K] worth trying, and their scores for each column, by points overhead and by layouts."""
    shifts = np.arange(CEILINGS[0], CEILINGS[-1] + 1)
    measured, votes = np.zeros((2, len(shifts)))
    for station, say in [(own, 1.0), *((each, 0.5) for each in others)]:
        seen, rise = station.local(station.points), own.local(station.points)[:, 1]
        overhead = (seen[:, 1] > 0.3 * np.hypot(seen[:, 0], seen[:, 2])) & (rise > 0)
        edges = np.append(shifts, shifts[-1] + 1) - 0.5
        measured += say * np.histogram(np.log(rise[overhead]) / STEP, edges, weights=station.areas[overhead])[0]
        if (
            station.layout.plan.ceiling
            and (top := own.local(station.world(np.array([0, 1 / station.layout.plan.ceiling, 0])))[1]) > 0
        ):
            votes += np.exp(-(((shifts - np.log(top) / STEP) / 3) ** 2))
    # Points on walls are spread over all heights; those on a ceiling make a peak.
    peaks = (ndimage.gaussian_filter1d(measured, 1) - ndimage.gaussian_filter1d(measured, 6)).clip(0)
    scores = MEASURED_CEILING * peaks / (peaks.max() + 0.002) + SHARED_CEILING * votes
    tried = np.union1d(shifts[np.argsort(-scores)[:7]], shifts_around(own.layout.plan.ceiling, 1))
    return tried, scores[tried - shifts[0]]
