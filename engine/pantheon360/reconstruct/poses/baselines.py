"""How long a motion's baseline is, in camera heights: a log-likelihood for each length, however little that says.

A pair alone measures it by the cues in `lengths`. Two pairs that share a photo measure their ratio far better, from
the features that both place. Belief propagation over those ratios lets a pair that is sure speak for one that is not.
"""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from pantheon360 import sphere
from pantheon360.arrays import Floats, Mask
from pantheon360.reconstruct.poses.appearance import Appearance
from pantheon360.reconstruct.poses.features import Features
from pantheon360.reconstruct.poses.lengths import (
    LENGTHS,
    STEP,
    guess_cues,
    log_likelihood,
    openness,
    photo_cues,
    point_cues,
    says_by_nearness,
)
from pantheon360.reconstruct.poses.two_view import TOLERANCE, Matches, Motion, on_floors

# Standard deviations of the logarithm of a layout's distances. With no ceiling to bear it out, a wall is a guess.
FLOOR_ERROR, WALL_ERROR, OPEN_ERROR = 0.04, 0.1, 0.4
FLOOR_CELLS = 20.0  # of matches, from which more say little
OPEN_BIAS = 1.35  # by which things outdoors stand beyond the layout, which takes kerbs and shadows for walls
ANOTHER = 2.0  # a point that is this many times nearer than both layouts speaks for a longer baseline
RULED_OUT = 40.0  # the log-likelihood that a look-alike's length then loses
CLEAR_PARALLAX, CLEAR_GROWTH = np.radians(5), 0.5  # from either, a match shows that the camera moved
SAME_POINT = np.radians(1.0)
LEAST_DEVIATION = 0.003
RATIO_ERROR = 0.025  # the least standard deviation of the logarithm of a ratio
MOST_SAY = 8.0  # the log-likelihood beyond which one pair's objection to a length counts little
SHARP = 0.04  # the standard deviation under which a length is measured rather than guessed
LEAST_SHARED = 1.0  # the weight of features from which a ratio counts


@dataclass(frozen=True)
class Triangulation:
    """A motion's inliers as points, before its baseline is known."""

    motion: Floats  # [4, 4] with a unit translation
    inliers: Matches
    distances: Floats  # [2, M] from each camera, in baselines
    noise: Floats  # [M] the standard deviation of their logarithms
    on_floors: Mask  # [M] see that function
    flat: Mask  # [M] see `Features`
    cues: dict[str, Floats]  # see `photo_cues`
    matched: float  # the cells that all the pair's matches cover, inliers or not
    shortest: float = 0.0  # shorter baselines have been ruled out
    # The cues to each hypothesis so far, by its index in LENGTHS. Every round of matching asks for them again.
    judged: dict[int, dict[str, float]] = field(default_factory=dict, init=False)

    @staticmethod
    def of(
        motion: Motion, matches: Matches, features: Features, first: Appearance, second: Appearance
    ) -> "Triangulation":
        """`features` are the first photo's."""
        inliers = replace(motion.inliers, weights=motion.inliers.weights * motion.credit)
        a, b = inliers.rays[:, 0] @ motion.matrix[:3, :3].T, inliers.rays[:, 1]
        parallax = np.linalg.norm(np.cross(a, b), axis=1) + 1e-4
        distances = np.linalg.norm(np.cross([b, a], motion.matrix[:3, 3]), axis=-1) / parallax + 1e-4
        kinds = on_floors(features, inliers), features.flat[inliers.indices[:, 0]]
        cues, matched = photo_cues(first, second, motion.matrix), matches.coverage(np.ones((1, 1)))[0]
        return Triangulation(motion.matrix, inliers, distances, TOLERANCE / 2 / parallax, *kinds, cues, matched)

    def fit(self, first: Appearance, second: Appearance) -> Floats:
        """The log-likelihood [B] of each of LENGTHS, up to a constant."""
        drops, cells = self.drops(first, second), self.inliers.shares()
        sides = list(zip((first, second), self.inliers.rays.swapaxes(0, 1), strict=True))
        floors = np.array([sphere.look_up(look.floor, rays) for look, rays in sides])
        cues = point_cues(drops, self.beyond(first, second), self.distances, self.noise, cells, self.flat, floors)
        guesses = [look.layout.surfaces(rays) for look, rays in sides]
        cues |= guess_cues(guesses, drops, self.distances, self.noise, cells)
        outdoors = openness(first, second, drops.min(0), self.noise, cells * ~self.flat)
        return log_likelihood(self.cues | cues, outdoors) - RULED_OUT * (self.shortest > LENGTHS)

    def evidence(self, factors: Floats) -> Floats:
        """`Matches.coverage` [K] for `factors` [M, K], in which ever more floor counts ever less."""
        upright, flat = (self.inliers.at(each).coverage(factors[each]) for each in (~self.on_floors, self.on_floors))
        return upright + FLOOR_CELLS * np.log1p(flat / FLOOR_CELLS)

    def without(self, first: Appearance, second: Appearance, length: float) -> "Triangulation":
        """What is left if `length` is a look-alike's. Along a corridor, that shares its direction with the truth."""
        left = self.beyond(first, second).max(0) + np.log(length) < -np.log(ANOTHER)
        kept = self.distances[:, left], self.noise[left], self.on_floors[left], self.flat[left]
        return Triangulation(self.motion, self.inliers.at(left), *kept, self.cues, self.matched, 1.5 * length)

    def drops(self, first: Appearance, second: Appearance) -> Floats:
        """How far [2, M] each point is below each camera, at a baseline of 1."""
        return -np.einsum("mki,ki->km", self.inliers.rays, [first.layout.up, second.layout.up]) * self.distances

    def beyond(self, first: Appearance, second: Appearance) -> Floats:
        """The logarithm [2, M] of how much farther off each point is than each layout, at a baseline of 1."""
        rays = self.inliers.rays.swapaxes(0, 1)
        inverses = [sphere.look_up(look.layout.inverse, own) for look, own in zip((first, second), rays, strict=True)]
        return np.log(self.distances * (np.array(inverses) + 1e-3))

    def against_layouts(self, first: Appearance, second: Appearance, lengths: Floats) -> tuple[Floats, Floats]:
        """For each point and each of `lengths` [M, B]: what it counts for, and how far it is below the cameras."""
        beyond, drops = self.beyond(first, second), self.drops(first, second)
        walls = [[WALL_ERROR if look.layout.plan.ceiling else OPEN_ERROR] for look in (first, second)]
        on_floor = np.exp(beyond) < 1.02 * drops
        errors = np.hypot(np.where(on_floor, FLOOR_ERROR, walls), self.noise)
        beyond -= np.log(OPEN_BIAS) * (~on_floor & (np.array(walls) == OPEN_ERROR))
        says = says_by_nearness(self.distances) * np.sqrt(WALL_ERROR / errors)
        residuals = np.add.outer(beyond, np.log(lengths), dtype="f") / errors[..., None].astype("f")
        on_layout = (says[..., None].astype("f") / (1 + residuals**2 / 2) ** 2).sum(0)
        # On stairs, the lower camera's floor is the lowest.
        depth = np.multiply.outer(drops.min(0) * np.exp(-2 * self.noise), lengths, dtype="f")
        # Furniture stands before the layout and windows show past it, but only reflections lie under the floor.
        elsewhere = np.where(residuals.min(0) < 2, np.float32(0.6), np.float32(0.3)) * (depth < 1.15)
        return np.maximum(np.minimum(on_layout, 1), elsewhere) * self.nearness()[:, None].astype("f"), depth

    def nearness(self) -> Floats:
        """From 0 to 1 [M]. What is far off, such as a skyline or clouds, fits any motion with a slightly wrong turn."""
        moved = np.maximum(TOLERANCE / 2 / self.noise / CLEAR_PARALLAX, np.abs(self.inliers.growth) / CLEAR_GROWTH)
        return np.minimum(moved, 1) ** 2

    def residuals(self) -> Floats:
        """Each match's Sampson error [M], in radians."""
        a, b, way = self.inliers.rays[:, 0] @ self.motion[:3, :3].T, self.inliers.rays[:, 1], self.motion[:3, 3]
        return np.abs(np.cross(a, b) @ way) / np.sqrt(2 - (a @ way) ** 2 - (b @ way) ** 2 + 1e-4)


def length_at(fit: Floats, peak: int) -> float:
    """Where `fit` [B] peaks between two of LENGTHS, by a parabola."""
    before, at, after = np.pad(fit, 1, "reflect")[peak : peak + 3]
    return float(LENGTHS[peak] * np.exp(STEP * (after - before) / (2 * (2 * at - before - after) + 1e-9)))


def deviation_at(fit: Floats, peak: int) -> float:
    """The standard deviation of a length's logarithm, by the width of its peak. Tails are left to robust losses."""
    low = np.flatnonzero(np.pad(fit, 1, constant_values=-np.inf) < fit[peak] - 2) - 1
    return float(STEP * (low[low > peak][0] - low[low < peak][-1] - 1) / 4 + LEAST_DEVIATION)


def propagate(
    pairs: list[tuple[int, int]], motions: list[Triangulation], fits: list[Floats], trusted: list[bool]
) -> list[Floats]:
    """The `fits` [B] of each of `motions`, in the light of the others. `pairs` are the photos of each.

    Only those that are `trusted` speak; the others listen.
    """
    of_photo: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for number, pair in enumerate(pairs):
        for side, photo in enumerate(pair):
            of_photo[photo].append((number, side))
    ratios, strengths = {}, sparse.lil_array((len(pairs),) * 2)
    for around in of_photo.values():
        trees = {number: KDTree(motions[number].inliers.rays[:, side]) for number, side in around}
        for (a, side), (b, other_side) in combinations(around, 2):
            if (
                pairs[a] != pairs[b]
                and (trusted[a] or trusted[b])
                and (found := _ratio(motions[a], side, motions[b], other_side, trees[b]))
            ):
                shift, spread, strength = found
                ratios[a, b], ratios[b, a], strengths[a, b] = (
                    found,
                    (-shift, spread, strength),
                    -strength - 100 * (trusted[a] and trusted[b]),
                )
    # On a tree, two sweeps of max-product messages are exact.
    forest = sparse.csgraph.minimum_spanning_tree(strengths)
    # Paving that repeats can make one pair very sure of a wrong length, so none may overrule several others.
    fits = [np.maximum(fit, 0.1 * fit + 0.9 * (fit.max() - MOST_SAY)) for fit in fits]
    # Broad peaks come from guessed walls, which err alike in every pair, so they do not add up.
    says = [
        sure * min(SHARP / deviation_at(fit, int(fit.argmax())), 1) ** 2
        for fit, sure in zip(fits, trusted, strict=True)
    ]
    beliefs = [fit * say for fit, say in zip(fits, says, strict=True)]
    for root in np.unique(sparse.csgraph.connected_components(forest, False)[1], return_index=True)[1]:
        order, parents = sparse.csgraph.breadth_first_order(forest, root, False)
        sent = {}
        for child in order[:0:-1]:
            sent[child] = _message(beliefs[child], *ratios[child, parents[child]])
            beliefs[parents[child]] += sent[child]
        for child in order[1:]:
            beliefs[child] += _message(beliefs[parents[child]] - sent[child], *ratios[parents[child], child])
    return [belief + fit * (1 - say) for belief, fit, say in zip(beliefs, fits, says, strict=True)]


def _ratio(
    first: Triangulation, side: int, second: Triangulation, other_side: int, tree: KDTree
) -> tuple[float, float, float] | None:
    """The logarithm of the second baseline over the first, its standard deviation, and the log-odds that it holds."""
    gaps, theirs = tree.query(first.inliers.rays[:, side], distance_upper_bound=SAME_POINT)
    own = np.flatnonzero(np.isfinite(gaps))
    theirs = theirs[own]
    errors = np.sqrt(first.noise[own] ** 2 + second.noise[theirs] ** 2 + RATIO_ERROR**2)
    weights = np.minimum(first.inliers.weights[own], second.inliers.weights[theirs]) * np.minimum(0.08 / errors, 1) ** 2
    weights *= np.where(first.on_floors[own], 0.3, 1)
    if weights.sum() < LEAST_SHARED:
        return None
    logs = np.log(first.distances[side, own] / second.distances[other_side, theirs])
    agreeing = weights * np.exp(-(((logs[:: len(logs) // 40 + 1, None] - logs) / errors) ** 2) / 2)
    best = agreeing[agreeing.sum(1).argmax()]
    if best.sum() < LEAST_SHARED:
        return None
    spread = max(np.average(errors, weights=best) / np.sqrt(best.sum()), RATIO_ERROR)
    return np.average(logs, weights=best), spread, 6 * np.log1p(best.sum()) * best.sum() / weights.sum()


def _message(belief: Floats, shift: float, spread: float, strength: float) -> Floats:
    logs = np.log(LENGTHS)
    costs = np.minimum(((logs[:, None] - logs - shift) / spread) ** 2 / 2, strength)
    return (belief - costs).max(1) - belief.max()
