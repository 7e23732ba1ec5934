"""The named camera moves, sized from the scene's depth and kept clear of its surfaces."""

from dataclasses import dataclass

import numpy as np

from pantheon360.arrays import Floats
from pantheon360.cache.model import Cache, View
from pantheon360.errors import UserError
from pantheon360.paths.curves import Curve, heading_of, headings_along
from pantheon360.paths.moves import RATE, Move, travel
from pantheon360.paths.routing import route
from pantheon360.paths.surfaces import Surfaces
from pantheon360.paths.tour import guide
from pantheon360.paths.walking import Stop, plan_walks, sections, sharp_turns

# Shares of the scene's depth.
REACH = 0.35
SINGLE_SPOT_REACH = 0.12  # one viewpoint shows nothing behind anything, so the move stays small
CLEARANCE = 0.15
SAME_SPOT = 0.02
SPEED = 0.2  # per second

REVERSAL = np.radians(110)  # the camera slows to rest for a turn as sharp as this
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


def plan_moves(preset: str | None, cache: Cache, surfaces: Surfaces) -> list[Move]:
    """Without a `preset`: through the photos if they were taken in several places, or else a loop."""
    numbers = dict.fromkeys(photo.group for photo in cache.photos)
    groups = [[photo for photo in cache.photos if photo.group == number] for number in numbers]
    depths = [surfaces.depth_of(photos) for photos in groups]
    distinct = [_distinct(photos, SAME_SPOT * depth) for photos, depth in zip(groups, depths, strict=True)]
    several = sum(map(len, distinct)) > 1
    preset = preset or ("through" if several else "loop")
    if preset == "through" and not several:
        raise UserError("The path 'through' needs photos taken in two or more places. Try --path loop.")
    if not groups:
        if preset == "tour":
            raise UserError("The path 'tour' needs photos, and this cache holds only points. Try --path loop.")
        start = _viewpoint(surfaces)
        return [_shaped(SHAPES[preset], start, 0.0, SINGLE_SPOT_REACH, surfaces.depth_around(start), surfaces)]
    if preset in SHAPES:
        largest = int(np.argmax([len(photos) for photos in distinct]))
        return [_among(distinct[largest], SHAPES[preset], depths[largest], surfaces)]
    return [
        guide(walk, surfaces, depth, CLEARANCE * depth) if preset == "tour" else _through(walk, depth, surfaces)
        for photos, depth in zip(distinct, depths, strict=True)
        for walk in plan_walks(photos, cache.links, surfaces, CLEARANCE * depth)
    ]


def _through(walk: list[Stop], depth: float, surfaces: Surfaces) -> Move:
    first = walk[0].photo
    assert first
    if len(walk) == 1:
        return _among([first], SHAPES["figure-eight"], depth, surfaces)  # which passes through the photo's own spot
    routes = [route(stops, surfaces, CLEARANCE * depth) for stops in sections(walk, sharp_turns(walk, REVERSAL))]
    legs = [travel(curve, SPEED * depth, curve is not routes[0], curve is not routes[-1]) for curve in routes]
    positions = np.vstack([walk[0].position, *(leg[1:] for leg in legs)])
    knots = np.vstack([walk[0].position, *(curve.knots[1:] for curve in routes)])
    seconds = max((len(positions) - 1) / RATE, SHORTEST_SECONDS)
    return Move(positions, np.full(len(positions), heading_of(first.pose)), seconds, knots)


def _among(photos: list[View], shape: Shape, depth: float, surfaces: Surfaces) -> Move:
    pose = (photos[0] if shape.travels else _central(photos)).pose
    start, heading = pose[:3, 3], heading_of(pose)
    if shape.travels and len(photos) > 1:
        heading = float(headings_along(photos[1].pose[None, :3, 3] - start, heading)[0])
    return _shaped(shape, start, heading, REACH if len(photos) > 1 else SINGLE_SPOT_REACH, depth, surfaces)


def _shaped(shape: Shape, start: Floats, heading: float, reach: float, depth: float, surfaces: Surfaces) -> Move:
    curve, heading = _fit(shape, start, heading, reach * depth, CLEARANCE * depth, surfaces)
    seconds = max(curve.length / (SPEED * depth), SHORTEST_SECONDS * (1.5 if curve.closed else 1))
    positions = curve.positions(round(seconds * RATE))
    return Move(positions, np.full(len(positions), heading), seconds, curve.knots, curve.closed)


def _central(photos: list[View]) -> View:
    spots = np.array([photo.pose[:3, 3] for photo in photos])
    return photos[np.linalg.norm(spots - spots.mean(0), axis=1).argmin()]


def _viewpoint(surfaces: Surfaces) -> Floats:
    """For a cloud without cameras: its origin, near which Pi3 and VGGT put one, if a camera could stand there."""
    low, middle, high = np.percentile(surfaces.points.positions, [2, 50, 98], axis=0)
    size = float(np.linalg.norm(high - low))
    room = surfaces.clearance(np.zeros((1, 3)), size)[0]
    above_the_floor = -low[2] > 0.05 * (high[2] - low[2]) and room > -0.25 * low[2]
    return np.zeros(3) if above_the_floor and room < size else np.array([*middle[:2], (low[2] + high[2]) / 2])


def _distinct(photos: list[View], tolerance: float) -> list[View]:
    """`photos` without those within `tolerance` metres of the one kept before."""
    kept = [photos[0]]
    for photo in photos[1:]:
        if np.linalg.norm(photo.pose[:3, 3] - kept[-1].pose[:3, 3]) > tolerance:
            kept.append(photo)
    return kept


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
