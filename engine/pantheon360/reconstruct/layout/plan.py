"""The floor plan that best fits a panorama's cues. Lengths are in camera heights.

In each column a wall meets the floor and the ceiling at angles that its distance fixes. Dynamic programming picks the
run of straight walls whose two lines lie on edges and part what looks like floor, wall and ceiling. In a room, the
single-view network says what looks so.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats, Ints, Mask
from pantheon360.reconstruct.layout.cues import WIDTH, Cues, find_cues, find_kinds, likeness, to_lab, wall_nearness
from pantheon360.reconstruct.layout.single_view import ACROSS_X, FLOOR, UNDERSIDE, SingleView
from pantheon360.reconstruct.layout.viterbi import best_run
from pantheon360.reconstruct.layout.votes import ceiling_votes, wall_votes

COLUMNS = 256
STEP = 0.02  # between the logarithms of neighbouring inverse distances
LOG_INVERSES = np.arange(np.log(1 / 60), np.log(3), STEP)
# How many steps the ceiling's line may lie from the floor's mirror image: 0.3 to 3 camera heights overhead.
CEILINGS = np.arange(-60, 56, 2)
USUAL_CEILING, USUAL_ROOM = 0.75, 2.0
USUAL_SKYLINE = 3.0  # the height of what stands against the sky

# Scores for each column, where a clear edge on a line gives about 1. Areas count by the radian.
LOOKS = 3.5  # against wall that looks like floor or ceiling
CLUTTER = 0.25  # the share of that which counts for wall that looks unlike the floor
UPRIGHT = 7.0  # for wall beside upright edges
CROSSING = 4.0  # against wall that holds lines of the other direction
PRIOR = 0.04  # against an unusual distance, by its logarithm squared
PAIRED = 1.5  # for an edge at a wall's foot together with one at its head, which chance seldom gives
GUESSED_WALL, GUESSED_CEILING = 2.0, 0.25  # for lying where the single-view network puts them
ROUND = 0.12  # against a wall that is not straight
LINED = 0.01  # with less of the picture on level edges than this, nothing says that the walls are straight
CORNER, JUMP = 7.0, 0.5  # once for each change of wall, and for each step of distance that it skips
AT_EDGES = 0.7  # the share of those that a door saves where an upright edge crosses the horizon
STEEPEST = 0.17  # the change in log distance from column to column; a steeper wall would tear when drawn


@dataclass(frozen=True)
class Plan:
    walls: Floats  # [COLUMNS] inverse distance on the horizon
    ceiling: float  # inverse height above the camera; 0 under the sky
    lintels: Floats | None = None  # [COLUMNS] the inverse distance of the wall over a doorway, or 0


@dataclass(frozen=True)
class WallScores:
    """What one photo says of each column's wall, by its type and its inverse distance among LOG_INVERSES."""

    lower: Floats  # [COLUMNS, 3, S] from below the horizon, and the prior
    foot: Floats  # [COLUMNS, 3, S] the edge where it would meet the floor
    upper: Floats | None  # [2, COLUMNS, 3, S + more] the same two from above, for all CEILINGS; None under the sky

    cohesion: Floats  # [COLUMNS] 0 to 1: the share of its cost that a change of wall has before each column
    skews: Floats  # [COLUMNS] of the first two types

    def under(self, shift: int) -> tuple[Floats, Floats, Floats, Floats]:
        """[COLUMNS, 3, S] each: the edges at a wall's foot and head, and its two scores, under one of the CEILINGS."""
        if self.upper is None:
            return self.foot, 0 * self.foot, self.lower, 0 * self.lower
        upper, head = self.upper[..., shift - CEILINGS[0] :][..., : len(LOG_INVERSES)]
        return self.foot, head, self.lower, upper

    def best(
        self, shifts: Ints, evidence: Floats | float = 0.0, by_shift: Floats | float = 0.0, doors: bool = False
    ) -> Plan:
        """The best plan with a ceiling among `shifts` [K], given more scores for walls [COLUMNS, 1, S] and shifts.

        With `doors`, a wall breaks off more easily, and most of all at an upright edge.
        """
        costs = (JUMP / 2, self.cohesion) if doors else (JUMP, np.ones_like(self.cohesion))
        lower = self.lower + evidence
        if self.upper is None:
            # One line has to pay for the corners that two would share.
            return Plan(_best_walls(2 * lower, self.skews, *costs)[1], 0)
        offsets = by_shift - 0.7 * PRIOR * (shifts * STEP - np.log(USUAL_CEILING)) ** 2
        rivals = [
            _best_walls(lower + upper + PAIRED * np.minimum(foot, head) + np.float32(offset), self.skews, *costs)
            for (foot, head, _, upper), offset in zip(map(self.under, shifts), offsets, strict=True)
        ]
        best = int(np.argmax([total for total, _ in rivals]))
        return Plan(rivals[best][1], float(np.exp(-shifts[best] * STEP)))


def shifts_around(ceiling: float, reach: int) -> Ints:
    return np.unique((round(-np.log(ceiling) / STEP) + np.arange(-reach, reach + 1)).clip(CEILINGS[0], CEILINGS[-1]))


def find_plan(photo: Bytes, usable: Mask, skews: Floats, view: SingleView) -> tuple[Plan, WallScores]:
    """Of a room. `photo` [H, W, 3] is level and faces a wall."""
    cues, solid = find_cues(photo, usable, skews), sphere.resize_mask(usable, WIDTH)
    surfaces, shown = view.along(sphere.ray_grid(COLUMNS)), sphere.resize_mask(usable, COLUMNS)
    upright, certainty = surfaces.chances[..., ACROSS_X:].sum(-1), view.certainty
    slopes = sphere.ray_grid(COLUMNS)[..., 1] / sphere.solid_angles(COLUMNS)

    def likeness_to(kind: int, usual_height: float) -> Floats:
        """Where the network is lost, the room is taken to be of the usual size."""
        usual = _beyond(slopes * USUAL_ROOM / usual_height, 0.6)
        mixed = certainty * (surfaces.chances[..., kind] - upright) + (1 - certainty) * (2 * usual - 1)
        return sphere.resize(mixed.astype(np.float32), WIDTH, cv2.INTER_LINEAR) * solid

    floor, ceiling = likeness_to(FLOOR, -1), likeness_to(UNDERSIDE, USUAL_CEILING)
    lower, foot = _lower_scores(cues, floor, solid, np.full(COLUMNS, 1 / USUAL_ROOM))
    extended = LOG_INVERSES[0] + STEP * np.arange(CEILINGS[0], len(LOG_INVERSES) + CEILINGS[-1])
    lower += GUESSED_WALL * certainty * wall_votes(surfaces, shown, LOG_INVERSES)
    found = WallScores(lower, foot, _line_scores(cues, ceiling, solid, 1, extended), _cohesion(photo), skews)
    votes = ceiling_votes(surfaces, shown, CEILINGS * STEP)
    plan = found.best(CEILINGS, by_shift=GUESSED_CEILING * certainty * votes)
    plan = found.best(shifts_around(plan.ceiling, 1))
    return Plan(_without_tears(plan.walls), plan.ceiling), found


def find_open_plan(photo: Bytes, usable: Mask, skews: Floats, sky: Mask) -> tuple[Plan, WallScores]:
    """The same under the `sky` [H, W]. Each plan teaches the next how this place's ground and walls look."""
    cues, solid = find_cues(photo, usable, skews), sphere.resize_mask(usable & ~sky, WIDTH)
    slopes = np.tan(sphere.latitudes(np.arange(WIDTH / 2), WIDTH))[:, None]
    weights = solid * sphere.solid_angles(WIDTH) ** 2 * (np.abs(slopes) < 2)  # the nadir shows the tripod
    kinds, cohesion, plan = find_kinds(cues.looks), _cohesion(photo), Plan(skyline := _by_skyline(sky), 0)
    for doubt in (0.6, 0.3, 0.2):
        ground = _beyond(-slopes / np.repeat(plan.walls, WIDTH // COLUMNS), doubt)
        # The horizon is wall whatever the plan says, which keeps a wrong plan from teaching itself.
        wall = (1 - ground) * weights / (1 + (slopes / 0.6) ** 2)
        lower, foot = _lower_scores(cues, solid * likeness(kinds, ground * weights, wall), solid, skyline)
        plan = (found := WallScores(lower, foot, None, cohesion, skews)).best(CEILINGS)
    return Plan(_without_tears(plan.walls), 0), found


def _lower_scores(cues: Cues, floor_likeness: Floats, solid: Mask, usual: Floats) -> tuple[Floats, Floats]:
    """`WallScores.lower` and `foot`, where walls have the `usual` inverse distances [COLUMNS]."""
    lower, foot = _line_scores(cues, floor_likeness, solid, -1, LOG_INVERSES)
    lower = lower - PRIOR * (LOG_INVERSES - np.log(usual)[:, None, None]).astype(np.float32) ** 2
    lower[:, 2] -= ROUND * min(1, float(cues.level[:2].mean()) / LINED)
    return lower, foot.copy()


def _cohesion(photo: Bytes) -> Floats:
    """See `WallScores`. It is low where an edge runs all the way across the horizon."""
    band = to_lab(sphere.resize(photo, COLUMNS))[COLUMNS // 4 - 6 : COLUMNS // 4 + 12]
    steps = np.quantile(np.linalg.norm(band - np.roll(band, 1, 1), axis=-1), 0.3, 0)
    return (1 - AT_EDGES * steps / (steps + 4)).astype(np.float32)


def _by_skyline(sky: Mask) -> Floats:
    """A first guess of the inverse distances [COLUMNS]: what rises higher is nearer."""
    covered = sphere.resize((~sky).astype(np.float32), COLUMNS)[: COLUMNS // 4].mean(0)
    slopes = np.tan(ndimage.median_filter(covered, 9, mode="wrap").clip(0.03, 0.55) * np.pi / 2)
    return slopes / USUAL_SKYLINE


def _beyond(ratio: Floats, doubt: float) -> Floats:
    """The chance that `ratio` exceeds 1, if its logarithm is uncertain by `doubt`."""
    odds = np.maximum(ratio, 0) ** (1.7 / doubt)
    return odds / (1 + odds)


def _line_scores(cues: Cues, flat_likeness: Floats, solid: Mask, side: int, log_slopes: Floats) -> Floats:
    """Scores and edge strengths [2, COLUMNS, 3, S] of each wall type ending at each slope; `side` -1 is below."""

    def outward(values: Floats) -> Floats:
        """[..., COLUMNS, rows], from the horizon to the pole."""
        half = values[..., WIDTH // 4 :, :] if side < 0 else values[..., WIDTH // 4 - 1 :: -1, :]
        return half.reshape(*half.shape[:-1], COLUMNS, -1).mean(-1).swapaxes(-1, -2)

    # A line along one wall cannot lie on the wall across it.
    crossing = np.maximum(cues.level[[1, 0, 0]] - cues.level[[0, 1, 2]], 0)
    crossing[2] = np.maximum(cues.level[:2].max(0) - cues.level[2], 0)
    # Furniture hides the floor, so what looks unlike it is no proof of a wall.
    looks = np.where(flat_likeness > 0, flat_likeness, flat_likeness * (CLUTTER if side < 0 else 1))
    as_wall = (UPRIGHT * cues.upright - CROSSING * crossing - LOOKS * looks) * solid
    areas = np.cumsum(outward(as_wall * sphere.solid_angles(WIDTH)), -1) * (2 * np.pi / WIDTH)
    edges = outward((0.3 * cues.contrast + cues.level * (0.35 + cues.contrast)) * solid)
    rows = (np.arctan(np.exp(log_slopes)) * WIDTH / (2 * np.pi) - 0.5).clip(0)
    # A line with more floor just past it is a marking on that floor.
    past = ndimage.uniform_filter1d(outward(flat_likeness), 9, origin=4, mode="nearest")
    edges *= 1 - 0.6 * past.clip(0) * (side < 0)
    # Real walls and stitched photos are never quite true.
    edges = 0.7 * edges + 0.3 * ndimage.maximum_filter1d(edges, 3)
    # Near the horizon every far thing is squeezed into level edges.
    edges *= np.minimum(1, np.arange(WIDTH // 4) / 8)
    scores, before = np.array([areas + edges, edges], np.float32), rows.astype(int).clip(max=WIDTH // 4 - 2)
    between = scores[..., before] + np.diff(scores)[..., before] * (rows - before).astype(np.float32)
    return np.ascontiguousarray(between.swapaxes(1, 2))


def _best_walls(scores: Floats, skews: Floats, jump: float, cohesion: Floats) -> tuple[float, Floats]:
    """The greatest total of `scores` [COLUMNS, 3, S], and the inverse distances [COLUMNS] that give it."""
    longitudes = sphere.longitudes(np.arange(COLUMNS, dtype=float), COLUMNS) - skews
    nearness = np.log(wall_nearness(longitudes) + 1e-9).T / STEP
    whole: Ints = np.rint(nearness).astype(int, "C")
    # A straight wall's distance moves by a known number of steps from one column to the next.
    moves, states = whole - np.roll(whole, 1, 0), np.empty((COLUMNS, 2), int)
    total = best_run(np.ascontiguousarray(scores, np.float32), moves, CORNER * cohesion, jump * cohesion, states)
    kinds, steps = states.T
    return total, np.exp(LOG_INVERSES[steps] + STEP * (nearness - whole)[np.arange(COLUMNS), kinds])


def _without_tears(walls: Floats) -> Floats:
    """Join near walls to far ones. A jump's place is a guess, and a stretch shows less than a rip through a thing."""
    steps = np.log(walls / np.roll(walls, 1))
    # A small jog is one wall whose line hopped between the edges of a skirting or a frame.
    jogs = steps - ndimage.median_filter(steps, 5, mode="wrap")
    jogs[np.abs(jogs) > STEEPEST] = 0
    eased = np.cumsum(ndimage.gaussian_filter1d(jogs, 8, mode="wrap") - jogs)
    cone = -STEEPEST * np.abs(np.arange(-30, 31))
    return np.exp(ndimage.grey_dilation(np.log(walls) + eased - eased.mean(), structure=cone, mode="wrap"))
