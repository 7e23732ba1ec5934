"""The cues to how long one pair's baseline is, and the log-likelihood that they give each length.

Lengths are in camera heights. A motion fixes its points up to scale, so each point votes for the length at which it
would lie on the floor or on a wall. The floors' texture and the two layouts vote too.
"""

import numpy as np
from scipy import ndimage

from pantheon360 import sphere
from pantheon360.arrays import Floats, Mask
from pantheon360.reconstruct.layout.single_view import FLOOR, TOP, Surfaces
from pantheon360.reconstruct.poses.appearance import Appearance
from pantheon360.reconstruct.poses.floor import floor_correlation

STEP = 0.02  # between the logarithms of neighbouring lengths
LENGTHS = 0.05 * np.exp(STEP * np.arange(335))
LOGS = np.log(LENGTHS)
WALKS = (LENGTHS > 0.3) & (LENGTHS < 6)
GREAT_LENGTH = 12.2  # from which two photos share too little ground to measure it
MARGIN = 100  # steps of a histogram beyond each end of LENGTHS
FLOOR_CHANCE = 3.5  # the standard deviation of unrelated floors' correlation
CLEAR_FLOOR = 6.0  # in those: a peak from which a higher one says no more, since tiles are alike in many places
STAIRS = np.sin(np.radians(5))  # the slope of a way from which its two ends have different floors
WALL = 0.08  # a wall's thickness
WALL_SPREAD = 0.1  # the logarithm of the ratio by which two layouts differ about one wall
USEFUL = 0.1  # the standard deviation of a point's log distance from which it counts less
GUESS_SPREAD = 0.15  # the same, of the single-view network's
POINTING = 0.004  # radians by which a ray's height may be off
TOWERING = 5.0  # times the points' median depth below the cameras: higher than a ceiling
LEAST_LOW = 3.0  # cells below the horizon, by which to judge that

# Each cue's weight indoors and out of doors, from a softmax regression over LENGTHS on real and generated tours. Those
# of the great length and the party wall are set by judgement.
WEIGHTS = {
    "length": (1.65, 1.15),
    "unusual length": (-0.65, -0.2),
    "great length": (-2.0, -3.0),
    "floors alike": (1.6, 1.3),
    "floors clearly alike": (1.05, 1.3),
    "walls coincide": (3.3, 1.0),
    "party wall": (0.8, 0.0),
    "on the floor": (2.8, 0.6),
    "just above the floor": (0.35, 2.3),
    "just under the floor": (-1.25, -0.9),
    "under the floor": (-0.5, 0.0),
    "on the walls": (0.9, 1.05),
    "just behind the walls": (0.15, 3.3),  # outdoors, a layout takes kerbs and shadows for walls
    "length, given walls": (2.2, 5.2),  # the counts above fall with length, which this makes up for
    "near the guesses": (1.0, 0.0),
    "share on the guesses": (2.3, 0.0),
    "on the guessed floor": (0.6, 0.0),
}


def photo_cues(first: Appearance, second: Appearance, motion: Floats) -> dict[str, Floats]:
    """Those [B] that need no matches. `motion` [4, 4] has a unit translation."""
    floor = floor_correlation(first, second, motion, LENGTHS)
    floor /= max(FLOOR_CHANCE, 1.48 * np.median(np.abs(floor[WALKS])))
    floor *= CLEAR_FLOOR / np.maximum(ndimage.maximum_filter1d(floor, 15), CLEAR_FLOOR)
    floor *= 1 - _stairs(float(motion[:3, 3] @ second.layout.up))
    shared = _shared_walls(first, second, motion) + _shared_walls(second, first, np.linalg.inv(motion))
    return {
        "length": LOGS,
        "unusual length": (LOGS - 1) ** 2,
        "great length": (LOGS - np.log(GREAT_LENGTH)).clip(0) ** 2,
        "floors alike": 3 * np.tanh(floor / 3),
        "floors clearly alike": (floor - 2.5).clip(0),
        "walls coincide": np.sqrt(shared),
        "party wall": _party_wall(first, second, motion),
    }


def _stairs(slope: float) -> float:
    """From 0 to 1: whether two cameras stand on different floors, by the sine of the `slope` between them."""
    return 1 - 1 / (1 + (slope / STAIRS) ** 8)


def _party_wall(first: Appearance, second: Appearance, motion: Floats) -> Floats:
    """From 0 to 1, for each of LENGTHS [B]: whether the two layouts put one wall between the cameras."""
    ways = -motion[:3, 3] @ motion[:3, :3], motion[:3, 3]
    span = sum(
        1 / (sphere.look_up(look.layout.inverse, way) + 1e-3) for look, way in zip((first, second), ways, strict=True)
    )
    indoors = bool(first.layout.plan.ceiling and second.layout.plan.ceiling)
    return indoors / (1 + (np.log(LENGTHS / (span + WALL)) / WALL_SPREAD) ** 2) ** 2


def _shared_walls(own: Appearance, other: Appearance, motion: Floats) -> Floats:
    """The share [B] of the first layout's walls that lie on the second's."""
    points = own.walls @ motion[:3, :3].T + LENGTHS[::4, None, None] * motion[:3, 3]
    near = np.exp(-((other.beyond(points) / WALL_SPREAD) ** 2) / 2)
    return np.interp(LOGS, LOGS[::4], near.sum(1) / max(len(own.walls), 1))


def point_cues(
    drops: Floats, beyond: Floats, distances: Floats, noise: Floats, cells: Floats, flat: Mask, floors: Mask
) -> dict[str, Floats]:
    """Those [B] of matched points.

    `drops`, `beyond` and `distances` [2, M] are those of `Triangulation`, at a baseline of 1. `cells` [M] is what each
    point counts for, and `flat` [M] says which were matched as parts of a floor or a ceiling. `floors`
    [2, M] is False where a photo shows no floor, such as on a lawn through a window.
    """
    # On stairs, the lower camera's floor is the lowest.
    drop = drops.min(0)
    sure = cells * _exactness(drop, distances.min(0), noise)
    upright = _votes(np.log(drop.clip(1e-9)), sure * ~flat * (drop > 0))
    says = says_by_nearness(distances)
    # Across stairs, a point may lie on either camera's floor.
    stairs = _stairs(drops[0, 0] - drops[1, 0])
    level = _votes(np.log(drops.clip(1e-9)), np.maximum(says >= 0.5, stairs) * sure * flat * floors * (drops > 0))
    on_wall = ~flat & (np.exp(beyond) > 1.02 * drops)
    walls = _votes(beyond, says * on_wall * cells * np.minimum(USEFUL / noise, 1) ** 2)
    feet = _log_count(upright, -0.15, 0.12)
    beneath = ndimage.gaussian_filter1d(np.cumsum(upright), 0.05 / STEP, mode="nearest")
    return {
        # Level paving that matches one stone further on seems to lie deeper, where nothing stands on it.
        "on the floor": np.minimum(_log_count(level, 0, 0.03), feet + 1 + 5 * stairs),
        "just above the floor": feet,
        "just under the floor": _log_count(upright, 0.25, 0.12),
        "under the floor": np.log(0.5 + _shifted(beneath, 0.12)),
        "on the walls": _log_count(walls, 0, 0.04) * (1 - stairs / 2),  # each layout misjudges the other's floor
        "just behind the walls": _log_count(walls, 0.4, 0.3),
        "length, given walls": LOGS * walls.sum() / (walls.sum() + 5),
    }


def guess_cues(
    guesses: list[Surfaces | None], drops: Floats, distances: Floats, noise: Floats, cells: Floats
) -> dict[str, Floats]:
    """Those [B] of where each photo's network `guesses` the points [M] to be. The rest is as in `point_cues`.

    Unlike a layout, it guesses the furniture too.
    """
    standing, lying = np.zeros((2, len(LOGS) + 2 * MARGIN))
    for guess, drop, distance, say in zip(guesses, drops, distances, says_by_nearness(distances), strict=True):
        if guess:
            exactness = np.minimum(GUESS_SPREAD / np.hypot(guess.spreads, noise[:, None]), 1) ** 2
            weights, logs = (say * cells)[:, None] * guess.chances, np.log(distance)[:, None] + guess.log_inverses
            standing += _votes(logs[:, TOP:], (weights * exactness)[:, TOP:])
            lying += _votes(logs[:, FLOOR], weights[:, FLOOR] * _exactness(drop, distance, noise) * (drop > 0))
    return {
        "near the guesses": _log_count(standing, 0, 0.25),
        "share on the guesses": np.exp(_log_count(standing, 0, GUESS_SPREAD)) / (standing.sum() + 2),
        "on the guessed floor": _log_count(lying, 0, 0.03),
    }


def says_by_nearness(distances: Floats) -> Floats:
    """[2, M]. A layout is best near its own camera; the other may be looking through a door that it has shut."""
    return distances[::-1] ** 2 / (distances**2).sum(0)


def _exactness(drops: Floats, distances: Floats, noise: Floats) -> Floats:
    """From 0 to 1 [M]: how well each point's height is known."""
    return np.minimum(USEFUL / np.hypot(noise, POINTING * distances / (np.abs(drops) + 1e-9)), 1) ** 2


def log_likelihood(cues: dict[str, Floats], outdoors: float) -> Floats:
    """[B], up to a constant, from all the `cues`. `outdoors` is from 0 to 1; see `openness`."""
    weights = np.array(list(WEIGHTS.values())) @ [1 - outdoors, outdoors]
    return weights @ np.array([cues[name] for name in WEIGHTS])


def _votes(logs: Floats, weights: Floats) -> Floats:
    """A histogram of the lengths that would bring `logs` to 0, over LENGTHS with a MARGIN on each side."""
    count = len(LOGS) + 2 * MARGIN
    below, share = np.divmod(((-logs.ravel() - LOGS[0]) / STEP + MARGIN).clip(0, count - 2), 1)
    bins, weights = below.astype(int), weights.ravel()
    return np.asarray(np.bincount(bins, weights * (1 - share), count) + np.bincount(bins + 1, weights * share, count))


def _log_count(votes: Floats, offset: float, spread: float) -> Floats:
    """At each length [B], the logarithm of the `votes` that fall about `offset` beyond their mark."""
    near = ndimage.gaussian_filter1d(votes, spread / STEP) * np.sqrt(2 * np.pi) * spread / STEP
    return np.log(0.5 + _shifted(near, offset))


def _shifted(votes: Floats, offset: float) -> Floats:
    """For each of LENGTHS [B], the bin of `votes` whose logarithm is `offset` less."""
    return np.interp(np.arange(len(LOGS)) + MARGIN - offset / STEP, np.arange(len(votes)), votes)


def openness(first: Appearance, second: Appearance, drops: Floats, noise: Floats, cells: Floats) -> float:
    """From 0 indoors to 1 out of doors, from upright points' `drops`, `noise` and `cells` [M].

    One photo may take an overcast sky for a ceiling. Its points tell, at any scale, by how high they rise.
    """
    if not (first.layout.plan.ceiling and second.layout.plan.ceiling):
        return 1.0
    cells = cells * np.minimum(USEFUL / noise, 1) ** 2
    if cells[drops > 0].sum() < LEAST_LOW:
        return 0.0
    usual = np.quantile(drops[drops > 0], 0.5, weights=cells[drops > 0], method="inverted_cdf")
    return float(np.interp(cells @ (-drops > TOWERING * usual) / (cells.sum() + 40), (0.05, 0.2), (0, 1)))
