"""A pair of photos' possible relative poses, with lengths in camera heights, and how likely each is."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from pantheon360 import sphere
from pantheon360.arrays import Floats
from pantheon360.reconstruct.poses.appearance import Appearance, piercing, unexplained
from pantheon360.reconstruct.poses.features import Features
from pantheon360.reconstruct.poses.floor import floor_correlation
from pantheon360.reconstruct.poses.two_view import MOST_LEAN, TOLERANCE, Matches, Motion, find_motions

BASELINES = np.geomspace(0.05, 40, 335)  # camera heights, 2% apart
WALKS = (BASELINES > 0.3) & (BASELINES < 6)
WALKS_UP_TO = 8.0
FLOOR_ERROR, WALL_ERROR = 0.04, 0.1  # standard deviations of the logarithm of a layout's distances
COMPANY = np.radians(7)  # true matches have others this near in both photos; chance ones come alone
ALONE = 0.25
MOTIONS = 5
PEAKS = 3
# Scores are rough log-likelihood ratios of "these photos stand so" against "they have nothing to do with each other".
CHANCE = 3.0  # the cells of matches that unrelated photos reach
FLOOR_CHANCE = 3.5  # the standard deviation of unrelated floors' correlation
MOST_FLOOR = 8.0  # what the floor can add to a score; tiles and planks are alike in many rooms
UNEXPLAINED, PIERCING = 20.0, 3.0
PROPOSED = 6.0  # a network's word: enough to join a pair, and less than good matches give
UNMISTAKABLE = 130  # cells above the horizon; look-alikes match less, so past it the layouts are likelier wrong
BARE_GROUND, FAR = 15.0, 6.0
STILL = np.radians(0.4)  # less parallax than this is none


@dataclass(frozen=True)
class Hypothesis:
    motion: Floats  # [4, 4] from the first camera's axes to the second's
    inliers: Matches
    deviation: float  # of the baseline's logarithm
    support: float  # what matches and the floor say for it
    score: float  # the same, less what the layouts say against it

    @property
    def baseline(self) -> float:
        return float(np.linalg.norm(self.motion[:3, 3]))


def is_outdoors(first: Appearance, second: Appearance) -> bool:
    return not (first.layout.plan.ceiling or second.layout.plan.ceiling)


def objection(first: Appearance, second: Appearance, motion: Floats, matched: Floats | None) -> float:
    """What the layouts say against `motion` [4, 4], under which the rays `matched` [M, 2, 3] agree, if known."""
    back = np.linalg.inv(motion)
    missing = 0.0
    if matched is not None:
        missing = unexplained(first, second, motion, matched[:, 0]) + unexplained(second, first, back, matched[:, 1])
    return missing**2 / UNEXPLAINED + PIERCING * (piercing(first, second, motion) + piercing(second, first, back))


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
    if np.quantile(residuals, 0.7) > STILL:
        return None
    # A bracket or a small copy shows less than its twin, but all that it shows is there.
    still = matches.rays[np.linalg.norm(matches.rays[:, 0] @ rotation.T - matches.rays[:, 1], axis=1) < 2 * STILL]
    motion = sphere.make_pose(rotation, np.zeros(3))
    missing = min(unexplained(*looks, motion, still[:, 0]), unexplained(*looks[::-1], motion.T, still[:, 1]))
    return rotation if missing**2 < UNEXPLAINED else None


def find_hypotheses(
    features: tuple[Features, Features], looks: tuple[Appearance, Appearance], matches: Matches
) -> list[Hypothesis]:
    """The likeliest first."""
    found = [each for motion in find_motions(*features, matches)[:MOTIONS] for each in _with_baselines(motion, *looks)]
    return sorted((each for each in found if each.support > -3), key=lambda each: -each.score)


def proposed_hypothesis(
    features: tuple[Features, Features], looks: tuple[Appearance, Appearance], motion: Floats
) -> list[Hypothesis]:
    """A network's `motion` [4, 4], unless it tips one photo's up against the other's. No match need bear it out."""
    if features[1].axes[:, 2] @ motion[:3, :3] @ features[0].axes[:, 2] < np.cos(MOST_LEAN) or not motion[:3, 3].any():
        return []
    inliers = Matches.between(*features).inliers(motion, 3 * TOLERANCE)
    return [Hypothesis(motion, inliers, WALL_ERROR, PROPOSED, PROPOSED - objection(*looks, motion, inliers.rays) / 2)]


def _with_baselines(motion: Motion, first: Appearance, second: Appearance) -> list[Hypothesis]:
    """Each match votes for the baseline that puts its point on a layout."""
    rotation, way, inliers = motion.matrix[:3, :3], motion.matrix[:3, 3], motion.inliers
    a, b = inliers.rays[:, 0] @ rotation.T, inliers.rays[:, 1]
    both = np.hstack([a, b])
    gaps = KDTree(both).query(both, 8)[0]
    company = ((gaps > TOLERANCE) & (gaps < COMPANY)).sum(1)
    inliers = replace(inliers, weights=inliers.weights * motion.credit * np.minimum(ALONE + company / 4, 1))
    # Clouds drift, and the sky's distance says nothing of the baseline.
    solid = [sphere.look_up(look.layout.inverse, inliers.rays[:, k]) > 0 for k, look in enumerate((first, second))]
    inliers = replace(inliers, weights=inliers.weights * np.logical_and(*solid))
    parallax = np.linalg.norm(np.cross(a, b), axis=1) + 1e-4
    distances = np.linalg.norm(np.cross([b, a], way), axis=-1) / parallax + 1e-4  # [2, M] in baselines
    noise = TOLERANCE / 2 / parallax
    votes, beyond, depth = np.zeros((3, len(a), len(BASELINES)))
    beyond += np.inf
    # A layout is best near its own camera; the other may be looking through a door that its layout has shut.
    for look, rays, own, say in zip(
        (first, second),
        inliers.rays.swapaxes(0, 1),
        distances,
        distances[::-1] ** 2 / (distances**2).sum(0),
        strict=True,
    ):
        inverse, down = sphere.look_up(look.layout.inverse, rays) + 1e-3, -rays @ look.layout.up
        errors = np.hypot(np.where(inverse < 1.02 * down, FLOOR_ERROR, WALL_ERROR), noise)[:, None]
        residuals = np.log(np.outer(own * inverse, BASELINES))
        votes += say[:, None] * np.sqrt(WALL_ERROR / errors) / (1 + (residuals / errors) ** 2 / 2) ** 2
        beyond = np.minimum(beyond, residuals - 2 * errors)
        depth += say[:, None] * np.outer(own * down * np.exp(-2 * noise), BASELINES)
    curve = inliers.coverage(votes)
    floor = floor_correlation(first, second, motion.matrix, BASELINES)
    floor = (floor.clip(0) / max(FLOOR_CHANCE, 1.48 * np.median(np.abs(floor[WALKS])))) ** 2 / 2
    fit = 2 * np.log((curve + 0.5) / CHANCE) + floor
    if is_outdoors(first, second):
        # Walls there are guesses. Near cameras must share their ground, and far ones have none to measure by.
        fit -= BARE_GROUND * np.clip(1 - BASELINES, 0, 1) * np.clip(1 - floor / MOST_FLOOR, 0, 1)
        fit -= FAR * np.log(BASELINES / WALKS_UP_TO).clip(0)
    # Furniture stands before the layout and windows show past it, but only reflections and stairs lie under the floor.
    allowed = np.maximum(np.minimum(votes, 1), np.where(beyond < 0, 0.6, 0.3) * (depth < 1.15))
    allowed *= np.minimum(parallax / (4 * TOLERANCE), 1)[:, None]
    peaks = np.flatnonzero((fit == ndimage.maximum_filter1d(fit, 25)) & (curve > 0.3))
    raised = (inliers.rays[:, 0] @ first.layout.up > 0)[:, None]  # paving repeats, and may match very widely
    found = []
    for peak in peaks[np.argsort(-fit[peaks])][:PEAKS]:
        metric, evidence = sphere.make_pose(rotation, way * BASELINES[peak]), inliers.coverage(allowed[:, [peak]])[0]
        # The floor tells baselines apart at full strength, but vouches for the pair only so far.
        support = 3 * np.log(evidence / CHANCE + 0.01) + fit[peak] - max(floor[peaks].max() - MOST_FLOOR, 0) - 1
        spread = 0.6 if is_outdoors(first, second) else 0.15
        deviation = 0.01 + spread / np.sqrt(1 + np.sqrt(curve[peak]) + floor[peak] ** 2)
        against = objection(first, second, metric, inliers.rays[allowed[:, peak] > 0.2])
        score = support - against / max(inliers.coverage(allowed[:, [peak]] * raised)[0] / UNMISTAKABLE, 1) ** 2
        found.append(Hypothesis(metric, inliers.at(depth[:, peak] < 1.3), deviation, float(support), float(score)))
    return found
