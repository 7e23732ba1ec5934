"""The named camera moves, sized from the scene's depth and kept clear of its surfaces."""

from dataclasses import dataclass

import numpy as np

from pantheon360.arrays import Floats
from pantheon360.cache.model import Cache
from pantheon360.errors import UserError
from pantheon360.paths.curves import Curve, heading_of, headings_along
from pantheon360.paths.routing import route
from pantheon360.paths.surfaces import Surfaces

# Shares of the scene's depth.
REACH = 0.35
SINGLE_SPOT_REACH = 0.12  # one viewpoint shows nothing behind anything, so the move stays small
CLEARANCE = 0.15
SAME_SPOT = 0.02
SPEED = 0.2  # per second

ZIGZAG = 1.4  # times the length of the way that always goes on to the nearest photo
SHORTEST_SECONDS = 4.0
SIZES = 0.85 ** np.arange(20)
TURNS = np.radians([0, 30, -30, 60, -60, 90, -90, 120, -120, 150, -150, 180])
ENOUGH_SIZE = 0.6  # a shape that fits at this size is not turned in search of more room


@dataclass(frozen=True)
class Shape:
    knots: Floats  # [K, 3] right, forward and up from the starting photo, in reaches
    closed: bool = False
    travels: bool = False  # it leaves from the first photo instead of staying around the central one


_ANGLES = np.linspace(0, 2 * np.pi, 8, endpoint=False)
SHAPES = {
    "loop": Shape(np.stack([-np.sin(_ANGLES), -np.cos(_ANGLES), 0 * _ANGLES], 1), closed=True),
    "figure-eight": Shape(np.stack([np.sin(_ANGLES), 0.5 * np.sin(2 * _ANGLES), 0 * _ANGLES], 1), closed=True),
    "forward": Shape(np.array([[0, 0, 0], [0, 2.0, 0]]), travels=True),
    "s-curve": Shape(np.array([[0, 0, 0], [0.3, 0.5, 0], [0, 1, 0], [-0.3, 1.5, 0], [0, 2, 0]]), travels=True),
    "rise": Shape(np.array([[0, 0, 0], [0, 0, 1.0]])),
}


@dataclass(frozen=True)
class Move:
    curve: Curve
    heading: float  # radians right of world +Y, for a camera that does not turn
    seconds: float  # at a calm speed


def plan_move(preset: str | None, cache: Cache, surfaces: Surfaces) -> Move:
    """Without a `preset`: through the photos if they were taken in several places, or else a loop."""
    spots = np.array([view.pose[:3, 3] for view in cache.photos] or [_viewpoint(surfaces)])
    headings = [heading_of(view.pose) for view in cache.photos] or [0.0]
    central = int(np.linalg.norm(spots - spots.mean(0), axis=1).argmin())
    depth = surfaces.depth_around(spots[central])
    stops = _distinct(spots, SAME_SPOT * depth)
    preset = preset or ("through" if len(stops) > 1 else "loop")
    if preset == "through":
        if len(stops) == 1:
            raise UserError("The path 'through' needs photos taken in two or more places. Try --path loop.")
        curve, heading = route(_without_zigzags(stops), surfaces, CLEARANCE * depth), headings[0]
    else:
        shape = SHAPES[preset]
        start, heading = (spots[0], headings[0]) if shape.travels else (spots[central], headings[central])
        if shape.travels and len(stops) > 1:
            heading = float(headings_along(stops[1:2] - start, heading)[0])
        reach = depth * (REACH if len(stops) > 1 else SINGLE_SPOT_REACH)
        curve, heading = _fit(shape, start, heading, reach, CLEARANCE * depth, surfaces)
    seconds = max(curve.length / (SPEED * depth), SHORTEST_SECONDS * (1.5 if curve.closed else 1))
    return Move(curve, heading, seconds)


def _viewpoint(surfaces: Surfaces) -> Floats:
    """For a cloud without cameras: its origin, near which Pi3 and VGGT put one, if a camera could stand there."""
    low, middle, high = np.percentile(surfaces.points.positions, [2, 50, 98], axis=0)
    size = float(np.linalg.norm(high - low))
    room = surfaces.clearance(np.zeros((1, 3)), size)[0]
    above_the_floor = -low[2] > 0.05 * (high[2] - low[2]) and room > -0.25 * low[2]
    return np.zeros(3) if above_the_floor and room < size else np.array([*middle[:2], (low[2] + high[2]) / 2])


def _distinct(spots: Floats, tolerance: float) -> Floats:
    """`spots` [N, 3] without those within `tolerance` metres of the one kept before."""
    kept = [spots[0]]
    for spot in spots[1:]:
        if np.linalg.norm(spot - kept[-1]) > tolerance:
            kept.append(spot)
    return np.array(kept)


def _without_zigzags(stops: Floats) -> Floats:
    """`stops` [K, 3] in their own order, unless that is plainly not the one they were walked in, as with file names."""
    gaps = np.linalg.norm(stops[:, None] - stops, axis=-1)
    order = [int(gaps.sum(1).argmax())]
    while len(order) < len(stops):
        order.append(int(np.where(np.isin(np.arange(len(stops)), order), np.inf, gaps[order[-1]]).argmin()))
    # A walk may go there and back, but then its steps are short.
    walked, shortest = np.diagonal(gaps, 1).sum(), gaps[order[:-1], order[1:]].sum()
    leaps = np.diagonal(gaps, 1).max() > 1.2 * gaps[order[:-1], order[1:]].max()
    return stops[order] if leaps and walked > ZIGZAG * shortest else stops


def _fit(
    shape: Shape, start: Floats, heading: float, reach: float, clearance: float, surfaces: Surfaces
) -> tuple[Curve, float]:
    """The shape at the largest size that stays in the open, turned from `heading` no further than it must be."""
    outline = Curve(shape.knots, shape.closed).positions(96)
    clearance = min(clearance, 0.6 * surfaces.clearance(start[None], clearance / 0.6)[0])

    def placed(points: Floats, towards: float, size: float) -> Floats:
        cos, sin = np.cos(towards), np.sin(towards)
        return start + reach * size * points @ np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])

    def fits(points: Floats) -> bool:
        return bool(surfaces.clearance(points, clearance).min() >= clearance and surfaces.in_sight(points).all())

    best_size, best_heading = SIZES[-1], heading
    # Turning a shape that stays around its photo would only turn the picture.
    for towards in heading + (TURNS if shape.travels else TURNS[:1]):
        size = next((size for size in SIZES if fits(placed(outline, towards, size))), 0)
        if size > best_size:
            best_size, best_heading = size, towards
        if best_size >= ENOUGH_SIZE:
            break
    return Curve(placed(shape.knots, best_heading, best_size), shape.closed), best_heading
