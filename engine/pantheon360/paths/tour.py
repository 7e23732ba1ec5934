"""A guided walk: it halts at photos, pans across what is worth seeing, and looks where it is going.

The way comes first. All headings and pans are then chosen together by the Viterbi algorithm, so the camera may turn
early, or glide sideways, to spare the viewer a poor picture.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from pantheon360.arrays import Floats, Ints
from pantheon360.paths import curves
from pantheon360.paths.moves import RATE, Move, travel
from pantheon360.paths.routing import route
from pantheon360.paths.surfaces import BEARINGS, Surfaces
from pantheon360.paths.view_costs import HALF_VIEW, STEP, ViewCosts
from pantheon360.paths.walking import Stop, sections, sharp_turns

# Shares of the scene's depth.
SPEED = 0.35  # per second
HALT_SPACING = 0.8  # a photo that is nearer than this to an earlier halt, and in its sight, shows nothing new

# From eye height a level picture is half ceiling. A shifted lens shows the furniture, and keeps walls upright.
SHIFT_UP = -0.1  # frame widths
SHARP_TURN = np.radians(60)  # the camera halts for these
PAN_SECONDS = STEP / np.radians(20)  # for each bearing
LEAST_LOOK = round(np.radians(50) / STEP)  # bearings
STEER_SAMPLES = 8  # at RATE, between the headings that are chosen on the move
STEERS = np.arange(-3, 4)[:, None]  # bearings by which the heading may change each time
PANS = np.arange(-BEARINGS * 3 // 4, BEARINGS * 3 // 4 + 1)[:, None]
NO_TURN = np.zeros((1, 1), int)

# Costs for each second. The first is for looking straight across the way, where parallax is greatest.
ASTRAY_COST, HALT_COST, STEER_COST = 3.0, 0.35, 0.03
END_SECONDS = 6  # the first and last pictures are held for one second, and count as this many
# For each halt at a photo: the gain for showing all that there is to see, and the cost of hardly looking round.
SIGHT_GAIN, GLANCE_COST = 9.0, 2.0


@dataclass(frozen=True)
class Choice:
    """One step of the walk, during which the camera makes one of several turns."""

    positions: Floats  # [T, 3] at RATE; at a halt [3], for as long as the turn takes
    turns: Ints  # [K, 1] bearings
    costs: Floats  # [K, BEARINGS] of each turn, by the bearing at which it ends


def guide(walk: list[Stop], surfaces: Surfaces, depth: float, clearance: float) -> Move:
    """`depth` is the scene's, in metres."""
    sights = _sights(walk, surfaces, depth)
    halts = np.union1d([0, len(walk) - 1, *sights], sharp_turns(walk, SHARP_TURN))
    routes = [route(stops, surfaces, clearance) for stops in sections(walk, halts)]
    view_costs = ViewCosts([stop.photo for stop in walk if stop.photo], routes, surfaces, depth)

    def choices() -> Iterator[Choice]:
        yield _hold(walk[0].position, view_costs)
        for number, halt in enumerate(halts):
            yield from _pans(walk[halt].position, view_costs, sights.get(halt))
            if number < len(routes):
                yield from _steers(travel(routes[number], SPEED * depth, True, True), view_costs)
        yield _hold(walk[-1].position, view_costs)

    bearing, steps = _cheapest(choices())
    positions, bearings = [walk[0].position[None]], [np.array([bearing], float)]
    for places, turn in steps:
        positions.append(places if places.ndim == 2 else np.tile(places, (round(abs(turn) * PAN_SECONDS * RATE), 1)))
        bearings.append(np.linspace(bearing, bearing + turn, len(positions[-1]) + 1)[1:])
        bearing += turn
    track, knots = np.vstack(positions), np.vstack([walk[0].position, *(curve.knots[1:] for curve in routes)])
    headings = ndimage.gaussian_filter1d(np.concatenate(bearings) * STEP, 0.6 * RATE, mode="nearest")
    return Move(track, headings, (len(track) - 1) / RATE, knots, shift_up=SHIFT_UP)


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


def _hold(position: Floats, view_costs: ViewCosts) -> Choice:
    """A second's rest, on a picture that is good out to its edges."""
    costs = ndimage.uniform_filter1d(view_costs.at(position), 2 * HALF_VIEW + 1, mode="wrap")
    return Choice(np.tile(position, (RATE, 1)), NO_TURN, END_SECONDS * costs[None])


def _pans(position: Floats, view_costs: ViewCosts, interest: Floats | None) -> Iterator[Choice]:
    """A halt: a turn to where the look begins, the look, and a turn to the way out. A corner has one turn."""
    turning = _swept((HALT_COST + view_costs.at(position)) * PAN_SECONDS, 0)
    yield Choice(position, PANS, turning)
    if interest is not None:
        gain = SIGHT_GAIN * _swept(interest, HALF_VIEW) - GLANCE_COST * (np.abs(PANS) < LEAST_LOOK)
        # Even a lone photo between near walls gets a pan, or its shot would have no length.
        yield Choice(position, PANS, np.where(np.abs(PANS) < LEAST_LOOK // 2, np.inf, turning - gain))
        yield Choice(position, PANS, turning)


def _swept(values: Floats, margin: int) -> Floats:
    """[len(PANS), BEARINGS]: the sum of `values` [BEARINGS] over each pan and `margin` bearings either side of it."""
    sums, ends = np.cumsum(np.tile(values, 3)), np.arange(BEARINGS, 2 * BEARINGS)
    return sums[np.maximum(ends, ends - PANS) + margin] - sums[np.minimum(ends, ends - PANS) - margin]


def _steers(leg: Floats, view_costs: ViewCosts) -> Iterator[Choice]:
    """The steps of the leg [T, 3] from one halt to the next."""
    ahead = curves.headings_along(np.gradient(leg, axis=0), fallback=0.0)
    for samples in np.array_split(np.arange(1, len(leg)), (len(leg) - 1) // STEER_SAMPLES):
        astray = ASTRAY_COST * (1 - np.cos(np.arange(BEARINGS) * STEP - ahead[samples[-1]]))
        costs = astray + view_costs.at(leg[samples[-1]]) + STEER_COST * (STEERS / STEERS.max()) ** 2
        yield Choice(leg[samples], STEERS, costs * len(samples) / RATE)


def _cheapest(choices: Iterable[Choice]) -> tuple[int, list[tuple[Floats, int]]]:
    """The first bearing, and each choice's positions and turn, with the least cost in all."""
    bearings, totals, trellis = np.arange(BEARINGS), np.zeros(BEARINGS), []
    for choice in choices:
        options = totals[(bearings - choice.turns) % BEARINGS] + choice.costs
        trellis.append((choice.positions, choice.turns[options.argmin(0), 0]))
        totals = options.min(0)
    bearing, steps = int(totals.argmin()), []
    for positions, turns in reversed(trellis):
        steps.append((positions, int(turns[bearing])))
        bearing = (bearing - steps[-1][1]) % BEARINGS
    return bearing, steps[::-1]
