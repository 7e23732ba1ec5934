"""A guided walk: it halts at photos, pans across what is worth seeing, and looks where it is going."""

import numpy as np
from scipy import ndimage

from pantheon360.arrays import Floats
from pantheon360.paths import curves
from pantheon360.paths.moves import RATE, Move, travel
from pantheon360.paths.routing import route
from pantheon360.paths.surfaces import BEARINGS, Surfaces
from pantheon360.paths.walking import Stop, sections, sharp_turns

# Shares of the scene's depth.
SPEED = 0.35  # per second
HALT_SPACING = 0.8  # a photo that is nearer than this to an earlier halt, and in its sight, shows nothing new
NEAR_WALL = 0.55

SHARP_TURN = np.radians(60)  # the camera halts for these
PAN_SPEED = np.radians(20)  # per second; at most 1.2 times this
LEAST_LOOK = np.radians(50)
HALF_VIEW = np.radians(35)
STEER_RATE = 4  # headings chosen each second
STEER_STEPS = np.arange(-3, 4)  # bearings by which the heading may change each time
WALL_COST, TURN_COST = 12.0, 0.03
STEP = 2 * np.pi / BEARINGS


def guide(walk: list[Stop], surfaces: Surfaces, depth: float, clearance: float) -> Move:
    """`depth` is the scene's, in metres."""
    sights = _sights(walk, surfaces, depth)
    halts = np.union1d([0, len(walk) - 1, *sights], sharp_turns(walk, SHARP_TURN))
    routes = [route(stops, surfaces, clearance) for stops in sections(walk, halts)]
    legs = [travel(curve, SPEED * depth, from_rest=True, to_rest=True) for curve in routes]
    ahead = [curves.headings_along(np.gradient(leg, axis=0), fallback=0.0) for leg in legs]

    positions, wanted = [], []
    for number, halt in enumerate(halts):
        arriving, leaving = ahead[number - 1][-1] if number else None, ahead[number][0] if number < len(legs) else None
        here = walk[halt].position
        walls = _wall_exposure(surfaces, here[None], depth)[0]
        wanted.append(_pan(arriving, leaving, sights.get(halt), walls))
        positions.append(np.tile(here, (len(wanted[-1]), 1)))
        if number < len(legs):
            positions.append(legs[number])
            wanted.append(ahead[number])
    track = np.vstack(positions)
    knots = np.vstack([walk[0].position, *(curve.knots[1:] for curve in routes)])
    return Move(track, _steer(track, np.concatenate(wanted), surfaces, depth), (len(track) - 1) / RATE, knots)


def _sights(walk: list[Stop], surfaces: Surfaces, depth: float) -> dict[int, Floats]:
    """The stops worth a look, each with how much there is to see at each bearing [BEARINGS], summing to 1."""
    sights: dict[int, Floats] = {}
    for number, stop in enumerate(walk):
        if stop.photo is None:
            continue
        earlier = np.reshape([walk[each].position for each in sights], (-1, 3))
        close = np.linalg.norm(earlier - stop.position, axis=1) < HALT_SPACING * depth
        if not (close & surfaces.seen_by(stop.photo, earlier)).any():
            interest = surfaces.detail(stop.photo) * surfaces.room_around(stop.position, depth) + 1e-9
            sights[number] = interest / interest.sum()
    return sights


def _pan(arriving: float | None, leaving: float | None, interest: Floats | None, walls: Floats) -> Floats:
    """Headings [T] at RATE for one halt: from `arriving`, by way of the best sight, to `leaving`. None is any."""
    bearings, best_merit, best_keys = np.arange(BEARINGS) * STEP, -np.inf, np.zeros(1)
    first = next((each for each in (arriving, leaving) if each is not None), 0.0)
    turns = np.radians(np.arange(-180, 181, 10)) if interest is not None else np.zeros(1)
    for sight in first + turns:
        for way_round in (0, -2 * np.pi):
            start = arriving if arriving is not None else sight if leaving is not None else sight - np.pi
            end = sight if leaving is None else sight + (leaving - sight) % (2 * np.pi) + way_round
            keys = np.array([start, sight, end])
            angle, swept = np.abs(np.diff(keys)).sum(), (bearings - keys.min()) % (2 * np.pi) <= np.ptp(keys)
            merit = -angle / (2 * np.pi) - 3 * (walls * swept).mean()
            if interest is not None:
                shown = (bearings - keys.min() + HALF_VIEW) % (2 * np.pi) <= np.ptp(keys) + 2 * HALF_VIEW
                merit += 1.3 * interest[shown].sum() - (angle < LEAST_LOOK)
            if merit > best_merit:
                best_merit, best_keys = merit, keys
    turned = np.cumsum([0, *np.abs(np.diff(best_keys))])
    return np.interp(np.linspace(0, turned[-1], round(turned[-1] / PAN_SPEED * RATE) + 1), turned, best_keys)


def _wall_exposure(surfaces: Surfaces, positions: Floats, depth: float) -> Floats:
    """[T, BEARINGS] from 0 to 1: how much a near surface fills the middle of the picture at each heading."""
    nearness = 1 - np.array([surfaces.room_around(each, NEAR_WALL * depth) for each in positions]) / (NEAR_WALL * depth)
    return ndimage.gaussian_filter1d(nearness, HALF_VIEW / 2 / STEP, mode="wrap")


def _steer(positions: Floats, wanted: Floats, surfaces: Surfaces, depth: float) -> Floats:
    """Headings [T] near `wanted` [T] that turn gently and keep off near walls, by the Viterbi algorithm."""
    picks = np.linspace(0, len(positions) - 1, max(2, len(positions) * STEER_RATE // RATE)).round().astype(int)
    bearings = np.arange(BEARINGS)
    astray = np.abs((bearings * STEP - wanted[picks, None] + np.pi) % (2 * np.pi) - np.pi)
    costs = astray**2 + WALL_COST * _wall_exposure(surfaces, positions[picks], depth) ** 2
    total, choices = costs[0], []
    for cost in costs[1:]:
        options = total[(bearings - STEER_STEPS[:, None]) % BEARINGS] + TURN_COST * (STEER_STEPS[:, None] / 3) ** 2
        choices.append(STEER_STEPS[options.argmin(0)])
        total = options.min(0) + cost
    backwards = [total.argmin()]
    for choice in reversed(choices):
        backwards.append(backwards[-1] - choice[backwards[-1] % BEARINGS])
    headings = np.interp(np.arange(len(positions)), picks, np.array(backwards[::-1]) * STEP)
    return ndimage.gaussian_filter1d(headings, 0.6 * RATE, mode="nearest")
