"""A pair of photos' possible relative poses, with lengths in camera heights, and how likely each is.

Scores are log-likelihood ratios of "these photos stand so" against "this is chance, or a look-alike".
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation
from scipy.special import logsumexp

from pantheon360 import sphere
from pantheon360.arrays import Floats, Mask
from pantheon360.reconstruct.poses.appearance import Appearance, piercing, unexplained
from pantheon360.reconstruct.poses.baselines import WALL_ERROR, Triangulation, deviation_at, length_at
from pantheon360.reconstruct.poses.features import Features
from pantheon360.reconstruct.poses.lengths import LENGTHS
from pantheon360.reconstruct.poses.passage import passage_likeness
from pantheon360.reconstruct.poses.two_view import MOST_LEAN, TOLERANCE, Matches

PEAKS, LOWEST_PEAK = 2, 5.0  # baselines tried for each motion, within this log-likelihood of the best
APART = 12  # steps of LENGTHS between two peaks
USUAL_RESIDUAL, LOOSE_RESIDUAL = np.radians([0.14, 0.245])  # the mean error of true inliers, and of chance ones
MOST_RESIDUAL = 0.35  # a logarithm's distance from the usual; more may be the camera's stitching
LIKELY = 3.0  # the score at which a hypothesis is right more often than not
HOPELESS = -3.0
PROPOSED = 6.0  # a network's word: enough to join a pair, and less than good matches give
OPPOSITE_CELLS = 15.0  # from which more of them say little
DISTINCT_CELLS = 3.0  # on upright things; nearly every true hypothesis has as many
NOTED = 0.15  # the weight from which a match shows that its part of the photo is explained
SKYLINE = np.sin(np.radians(10))  # lower clouds are mostly hidden, and hardly move
WARM = 0.05  # the logarithm of red over blue from which a thing is not sky
STILL = np.radians(0.4)  # less parallax than this is none
MOST_MISSING = 4.5  # between photos from one spot; see `unexplained`

# The weight of each cue, rounded from logistic regressions on real and generated tours with known poses.
WEIGHTS = {
    "always": 2.0,
    "inliers": 1.4,  # the logarithm of the cells that they cover
    "opposite": 1.2,  # the same, away from where most of them lie; a look-alike is seldom alike on both sides
    "matches": -0.8,  # the same of all the pair's matches; where much is alike, some motion always fits a part
    "floors": -1.8,  # their share of the inliers' cells; tiles, boards and carpets repeat from room to room
    "missing": -0.24,  # sectors that ought to match and do not
    "residual": -2.2,  # the logarithm of the inliers' mean error; a look-alike fits loosely
    "passage": 1.6,  # each photo's view along the way
    "party wall": 0.45,  # the layouts share a wall between the cameras
    "piercing": -1.3,  # walls that stand in the other's open space
    "short": 0.5,  # the logarithm of a baseline under one camera height; look-alikes are mostly short
    "length": 1.15,  # the logarithm of the chance that the baseline is about this long
}
PIERCING = 3.0  # in an `objection`, which has no matches to outweigh it


@dataclass(frozen=True)
class Hypothesis:
    motion: Floats  # [4, 4] from the first camera's axes to the second's
    inliers: Matches
    deviation: float  # of the baseline's logarithm
    score: float  # by the two photos
    distinct: float = 1.0  # from 0 to 1: how far it rests on more than floors and ceilings
    prior: float = 0.0  # the log-odds that hints add

    @property
    def baseline(self) -> float:
        return float(np.linalg.norm(self.motion[:3, 3]))

    @property
    def total(self) -> float:
        return self.score + self.prior


Pair = tuple[int, int]  # the lower number first
Hypotheses = dict[Pair, list[Hypothesis]]  # of each pair that was matched, the likeliest first


def with_baselines(found: Triangulation, first: Appearance, second: Appearance, fit: Floats) -> list[Hypothesis]:
    """A motion at each peak of its baseline's log-likelihood `fit` [B]."""
    peaks = np.flatnonzero((fit == ndimage.maximum_filter1d(fit, 2 * APART + 1)) & (fit > fit.max() - LOWEST_PEAK))
    peaks = peaks[np.argsort(-fit[peaks])][:PEAKS]
    allowed, depths = found.against_layouts(first, second, LENGTHS[peaks])
    hypotheses = []
    for peak, plausible, depth in zip(peaks.tolist(), allowed.T, depths.T, strict=True):
        motion = sphere.make_pose(found.motion[:3, :3], found.motion[:3, 3] * length_at(fit, peak))
        if peak not in found.judged:
            found.judged[peak] = _cues(found, first, second, motion, plausible)
        cues = found.judged[peak] | {
            "party wall": found.cues["party wall"][peak],
            "length": logsumexp(fit[max(peak - APART, 0) : peak + APART + 1]) - logsumexp(fit),
        }
        score = sum(weight * cues[name] for name, weight in WEIGHTS.items())
        inliers, distinct = found.inliers.at(depth < 1.3), min(cues["uprights"] / DISTINCT_CELLS, 1)
        hypotheses.append(Hypothesis(motion, inliers, deviation_at(fit, peak), float(score), distinct))
    return [each for each in hypotheses if each.score > HOPELESS]


def _cues(
    found: Triangulation, first: Appearance, second: Appearance, motion: Floats, plausible: Floats
) -> dict[str, float]:
    """`plausible` [M] is what each inlier counts for at this baseline."""
    inliers, back = found.inliers, np.linalg.inv(motion)
    plausible = _without_clouds(inliers, first, second, plausible)
    opposite = inliers.coverage((_opposite(found, second.layout.up, inliers.weights * plausible) * plausible)[:, None])
    missing = _unexplained(first, second, motion, inliers.rays[(plausible > 0.2) & (inliers.weights > NOTED)])
    gain, aims = _gain(first, second, inliers), inliers.weights * plausible * ~found.on_floors
    passage = passage_likeness(first, second, motion, gain, inliers.rays, aims)
    passage += passage_likeness(second, first, back, -gain, inliers.rays[:, ::-1], aims)
    # Any motion fits a few matches exactly, so two cells' worth of a loose fit are counted in.
    shares = inliers.shares() * plausible
    residual = (shares @ found.residuals() + 2 * LOOSE_RESIDUAL) / (shares.sum() + 2)
    upright, flat = inliers.coverage(np.column_stack([~found.on_floors, found.on_floors]) * plausible[:, None])
    return {
        "always": 1,
        "uprights": float(upright),
        "floors": flat / (upright + flat + 1),
        "inliers": np.log1p(found.evidence(plausible[:, None])[0]),
        "opposite": np.log1p(min(opposite[0], OPPOSITE_CELLS)),
        "matches": np.log1p(found.matched),
        "missing": missing,
        "residual": np.log(residual / USUAL_RESIDUAL).clip(-MOST_RESIDUAL, MOST_RESIDUAL),
        "passage": passage,
        "piercing": piercing(first, second, motion) + piercing(second, first, back),
        "short": min(np.log(np.linalg.norm(motion[:3, 3])), 0),
    }


def _without_clouds(inliers: Matches, first: Appearance, second: Appearance, plausible: Floats) -> Floats:
    """`plausible` [M], in which what may be sky counts only as far as other matches bear it out.

    A sky that is known has no features. But one may pass for a ceiling, and its drift for a step into the wind.
    """
    if not (first.layout.plan.ceiling and second.layout.plan.ceiling):
        return plausible
    red, _, blue = sphere.look_up(first.colours, inliers.rays[:, 0]).T
    aloft = (inliers.rays[:, 0] @ first.layout.up > SKYLINE) & (blue > red - WARM)
    high, low = inliers.coverage(np.column_stack([aloft, ~aloft]) * plausible[:, None])
    return plausible * np.where(aloft, min((low + 1) / (high + 1e-6), 1), 1)


def _opposite(found: Triangulation, up: Floats, weights: Floats) -> Mask:
    """Which points [M] lie on the other side from most, as seen from halfway between the cameras."""
    points = found.inliers.rays[:, 1] * found.distances[1, :, None] - found.motion[:3, 3] / 2
    bearings = sphere.normalized(np.cross(points, up))
    return bearings @ ((weights * np.where(found.on_floors, 0.3, 1)) @ bearings) < 0


def _gain(first: Appearance, second: Appearance, inliers: Matches) -> Floats:
    """The logarithm [3] of how much brighter the second photo shows what both see."""
    a, b = inliers.rays[inliers.weights >= np.median(inliers.weights)].swapaxes(0, 1)
    return np.median(np.nan_to_num(sphere.look_up(second.colours, b) - sphere.look_up(first.colours, a)), 0)


def _unexplained(first: Appearance, second: Appearance, motion: Floats, matched: Floats) -> float:
    back = np.linalg.inv(motion)
    return unexplained(first, second, motion, matched[:, 0]) + unexplained(second, first, back, matched[:, 1])


def objection(first: Appearance, second: Appearance, motion: Floats, matches: Matches | None) -> float:
    """What a pair says against a rough `motion` [4, 4] that it did not propose. `matches` are None if not tried."""
    against = PIERCING * (piercing(first, second, motion) + piercing(second, first, np.linalg.inv(motion)))
    if matches is not None:
        near = matches.inliers(motion, 4 * TOLERANCE)
        against -= WEIGHTS["missing"] * _unexplained(first, second, motion, near.rays[near.weights > NOTED])
    return float(against)


def rotation_on_the_spot(looks: tuple[Appearance, Appearance], matches: Matches) -> Floats | None:
    """The rotation [3, 3] between two photos from one spot: it carries all of one onto the other, ground included."""
    a, b = matches.rays[matches.weights > 0.9].swapaxes(0, 1)
    if len(a) < 30:
        return None
    near = np.ones(len(a), bool)
    for _ in range(4):
        rotation = Rotation.align_vectors(b[near], a[near])[0].as_matrix()
        residuals = np.linalg.norm(a @ rotation.T - b, axis=1)
        near = residuals <= np.quantile(residuals, 0.7)
    tolerance = max(STILL, looks[0].pixel / 2, looks[1].pixel / 2)
    if np.quantile(residuals, 0.7) > tolerance:
        return None
    # A bracket or a small copy shows less than its twin, but all that it shows is there.
    still = matches.rays[np.linalg.norm(matches.rays[:, 0] @ rotation.T - matches.rays[:, 1], axis=1) < 2 * tolerance]
    motion = sphere.make_pose(rotation, np.zeros(3))
    missing = min(unexplained(*looks, motion, still[:, 0]), unexplained(*looks[::-1], motion.T, still[:, 1]))
    return rotation if missing < MOST_MISSING else None


def proposed_hypothesis(
    features: tuple[Features, Features], looks: tuple[Appearance, Appearance], motion: Floats
) -> list[Hypothesis]:
    """A network's `motion` [4, 4], unless it tips one photo's up against the other's. No match need bear it out."""
    if features[1].axes[:, 2] @ motion[:3, :3] @ features[0].axes[:, 2] < np.cos(MOST_LEAN) or not motion[:3, 3].any():
        return []
    matches = Matches.between(*features, level=True)
    score = PROPOSED - objection(*looks, motion, matches) / 2
    return [Hypothesis(motion, matches.inliers(motion, 3 * TOLERANCE), WALL_ERROR, score)]
