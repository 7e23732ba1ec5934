"""What is known of each pair of photos so far."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from pantheon360.arrays import Floats
from pantheon360.events import Reporter
from pantheon360.kernels.jit import in_parallel
from pantheon360.reconstruct.poses.appearance import Appearance
from pantheon360.reconstruct.poses.baselines import Triangulation, propagate
from pantheon360.reconstruct.poses.features import Features
from pantheon360.reconstruct.poses.hypotheses import (
    LIKELY,
    Hypotheses,
    Hypothesis,
    Pair,
    rotation_on_the_spot,
    with_baselines,
)
from pantheon360.reconstruct.poses.lengths import LENGTHS
from pantheon360.reconstruct.poses.two_view import LEAST_EVIDENCE, Matches, find_motions

MOTIONS = 4  # for each pair
WALKS_UP_TO = 8.0  # camera heights; past a longer baseline, no other is looked for
SLOPING = np.sin(np.radians(4))  # a steeper way puts its cameras at different heights
UNMOVED = 1.0  # the change in a baseline's log-likelihoods under which its hypotheses stay as they are


@dataclass(frozen=True)
class Candidate:
    """One motion of a pair."""

    points: Triangulation
    fit: Floats  # [B] see `Triangulation.fit`
    hypotheses: list[Hypothesis]  # by this pair alone

    @staticmethod
    def along(points: Triangulation, first: Appearance, second: Appearance) -> Iterator["Candidate"]:
        """With all of a motion's points; then, while that is unlikely, with those that speak for a longer baseline."""
        while len(points.noise) and points.inliers.coverage(np.ones((1, 1)))[0] >= LEAST_EVIDENCE:
            fit = points.fit(first, second)
            yield (found := Candidate(points, fit, with_baselines(points, first, second, fit)))
            if found.score > 2 * LIKELY or LENGTHS[fit.argmax()] > WALKS_UP_TO:
                return
            points = points.without(first, second, LENGTHS[fit.argmax()])

    def climbs(self, second: Appearance) -> bool:
        """Whether it is credible, and its way slopes."""
        return bool(self.score > 0 and abs(self.points.motion[:3, 3] @ second.layout.up) > SLOPING)

    @property
    def score(self) -> float:
        return max((each.score for each in self.hypotheses), default=-np.inf)


@dataclass
class Pairs:
    features: list[Features]
    looks: list[Appearance]
    matches: dict[Pair, Matches] = field(default_factory=dict)
    candidates: dict[Pair, list[Candidate]] = field(default_factory=dict)
    on_one_spot: dict[Pair, Floats] = field(default_factory=dict)  # the rotation [3, 3] from the first to the second
    proposed: Hypotheses = field(default_factory=dict)  # by a network

    def relate(self, pairs: list[Pair], report: Reporter, level: bool = True) -> None:
        """Match `pairs`, and find their motions. See `match` for `level`."""

        def relate(pair: Pair, level: bool = level) -> None:
            (first, second), looks = (self.features[i] for i in pair), (self.looks[pair[0]], self.looks[pair[1]])
            matches = Matches.between(first, second, level)
            if level and (rotation := rotation_on_the_spot(looks, matches)) is not None:
                self.on_one_spot[pair] = rotation
                return
            motions = find_motions(first, second, matches)[:MOTIONS]
            placed = (Triangulation.of(each, matches, first, *looks) for each in motions)
            found = [each for points in placed for each in Candidate.along(points, *looks)]
            if max((each.score for each in found), default=-np.inf) >= self.best(pair):
                self.matches[pair], self.candidates[pair] = matches, found
            # Up stairs or a hill, only a few features seem equally high in both photos.
            if level and found and max(found, key=lambda each: each.score).climbs(looks[1]):
                relate(pair, level=False)

        in_parallel(relate, pairs, report, "Matching photos")
        self.candidates = dict(sorted(self.candidates.items()))  # whichever thread was first

    def best(self, pair: Pair) -> float:
        return max((each.score for each in self.candidates.get(pair, [])), default=-np.inf)

    def among(self, photos: list[int]) -> "Pairs":
        """For the ascending `photos` alone, numbered anew."""
        numbers = {photo: number for number, photo in enumerate(photos)}
        kept = {(numbers[i], numbers[j]): (i, j) for i, j in self.candidates if i in numbers and j in numbers}
        return Pairs(
            [self.features[i] for i in photos],
            [self.looks[i] for i in photos],
            {new: self.matches[old] for new, old in kept.items()},
            {new: self.candidates[old] for new, old in kept.items()},
        )

    def hypotheses(self) -> Hypotheses:
        """Each pair's, with their baselines in the light of the other pairs."""
        flat = [(pair, each) for pair, found in self.candidates.items() for each in found]
        trusted = [each.score > LIKELY and each.score == self.best(pair) for pair, each in flat]
        fits = propagate(
            [pair for pair, _ in flat], [each.points for _, each in flat], [each.fit for _, each in flat], trusted
        )

        def revised(number: int) -> list[Hypothesis]:
            ((i, j), candidate), fit = flat[number], fits[number]
            if (change := fit - candidate.fit).max() - change.min() < UNMOVED:
                return candidate.hypotheses
            return with_baselines(candidate.points, self.looks[i], self.looks[j], fit)

        found: Hypotheses = {
            pair: [*self.proposed.get(pair, [])] for pair in sorted({*self.candidates, *self.proposed})
        }
        for (pair, _), more in zip(flat, in_parallel(revised, range(len(flat))), strict=True):
            found[pair] += more
        return {pair: sorted(each, key=lambda hypothesis: -hypothesis.score) for pair, each in found.items()}
