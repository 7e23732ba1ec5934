"""Choosing among all pairs' hypotheses together. Lengths are in camera heights.

Clusters of photos merge, likeliest first. A merge is scored over the pairs that it would bring together: hypotheses
that close a loop speak for it, and crossing walls or photos that ought to match and do not speak against it. Then each
join is cut and made again in the light of the whole, so an early mistake is not final.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Floats, Ints, Mask
from pantheon360.geometry.pose_graph import PoseGraph
from pantheon360.graphs import components
from pantheon360.reconstruct.poses.hypotheses import LIKELY, Hypotheses, Hypothesis, Pair, objection
from pantheon360.reconstruct.poses.lengths import GREAT_LENGTH
from pantheon360.reconstruct.poses.pairs import Pairs

LEAST_SCORE = 3.0  # of a merge; photos of unrelated places seldom reach -1
LEAST_LEAD = 2.0  # over the best merge that would put the same photos elsewhere
LEAST_HELPED = -1.0  # the score of a link that given poses bear out
SURE = 6.0  # the lead at which a join has full strength
MOST_OBJECTION = 6.0  # from a pair whose pose comes by way of others, and so is rough
USUAL_OBJECTION = 1.0  # from flaws in the layouts alone
JUDGES = 12  # the nearest pairs, by which a merge is scored
BESIDE = 0.2  # photos that are this close would have been matched
NEAR = 5.0  # farther apart, layouts have nothing to say
TURN, DRIFT = np.radians(10), 0.2  # how far a pose that comes by way of others may be off: an angle, and a share
ROTATION, DIRECTION = np.radians(1.5), np.radians(2.5)  # standard deviations of a hypothesis
SAME_ROOMS = 0.6  # the share by which a length may change, and leave the photos in the rooms where they were
MOST_SHORTENED = 3.0  # times, by a pair that stands far apart
TRIED = 12  # hypotheses, for each merge


@dataclass(frozen=True)
class Merge:
    pair: Pair
    hypothesis: Hypothesis
    transform: Floats  # [4, 4] from the second photo's cluster into the first's
    score: float

    def rank(self) -> float:
        """Of the hypotheses that make the same merge, the best places it most exactly."""
        return self.score + self.hypothesis.score / 4


class Assembly:
    """Each cluster has axes of its own. The photos with given poses form one from the start."""

    def __init__(self, pairs: Pairs, hypotheses: Hypotheses, given: dict[int, Floats], rough: Mask) -> None:
        """`given` are poses [4, 4]; those of the photos that are `rough` [N] may move."""
        self.pairs, self.hypotheses, self.given, self.rough = pairs, hypotheses, given, rough
        self.poses = np.array([given.get(photo, np.eye(4)) for photo in range(len(rough))])
        self.joins: dict[Pair, Hypothesis] = {}
        self.links: dict[Pair, Hypothesis] = {}  # the joins, and the hypotheses that agree with them
        self.leads: dict[Pair, float] = {}
        self._ends = np.reshape(list(hypotheses), (-1, 2)).astype(int)
        self._objections: dict[tuple[Pair, bytes], float] = {}
        self._link_all()
        self._grow()
        for pair in sorted(self.joins, key=lambda pair: self.joins[pair].total):
            self._reconsider(pair)
        self._link_all()
        self.poses = self.graph().relaxed(self.poses)

    @property
    def clusters(self) -> Ints:
        """The number [N] of each photo's cluster."""
        return components(len(self.poses), [*self.joins, *((min(self.given), photo) for photo in self.given)])

    def graph(self, links: dict[Pair, Hypothesis] | None = None) -> PoseGraph:
        links = self.links if links is None else links
        return PoseGraph(
            np.reshape(list(links), (-1, 2)).astype(int),
            np.reshape([each.motion for each in links.values()], (-1, 4, 4)),
            np.reshape([(ROTATION, DIRECTION, each.deviation) for each in links.values()], (-1, 3)),
            np.isin(np.arange(len(self.poses)), list(self.given)) & ~self.rough,
        )

    def strength(self, pair: Pair) -> float:
        """Of a link, from 0 to 1."""
        return float(np.clip(self.leads.get(pair, self.links[pair].score) / SURE, 0, 1))

    def _grow(self) -> None:
        # A merge's score changes only with its clusters, so the last known one says which are worth scoring again.
        estimates = {(pair, k): each.total for pair, found in self.hypotheses.items() for k, each in enumerate(found)}
        estimates = {key: score for key, score in estimates.items() if score > 0}
        while True:
            clusters = self.clusters
            estimates = {key: score for key, score in estimates.items() if clusters[key[0][0]] != clusters[key[0][1]]}
            keys = sorted(estimates, key=lambda key: -estimates[key])
            for start in range(0, len(keys), TRIED):
                tried = keys[start : start + TRIED]
                merges = [self._merge(pair, self.hypotheses[pair][k], clusters) for pair, k in tried]
                estimates.update((key, merge.score) for key, merge in zip(tried, merges, strict=True))
                if (best := max(merges, key=Merge.rank)).score > LEAST_SCORE:
                    self._join(best, clusters)
                    break
            else:
                return

    def _reconsider(self, pair: Pair) -> None:
        """Cut one join, and make the best merge of its two sides, unless another is nearly as good."""
        kept = self.joins.pop(pair)
        clusters = self.clusters
        across = self._between(*(clusters == clusters[photo] for photo in pair))
        for each in across:
            self.links.pop(each, None)
        tried = sorted(((ij, h) for ij in across for h in self.hypotheses[ij]), key=lambda each: -each[1].total)
        merges = [self._merge(ij, hypothesis, clusters) for ij, hypothesis in [(pair, kept), *tried[: 2 * TRIED]]]
        best = max(merges, key=Merge.rank)
        poses = np.where((clusters == clusters[best.pair[1]])[:, None, None], best.transform @ self.poses, self.poses)
        elsewhere = [
            each.score for each in merges if not agrees(_motion(poses, each.pair), each.hypothesis, SAME_ROOMS)
        ]
        if best.score > LEAST_SCORE and (lead := best.score - max([*elsewhere, 0])) > LEAST_LEAD:
            self._join(best, clusters)
            self.leads[best.pair] = min(lead, best.score - LEAST_SCORE / 2)

    def _between(self, first: Mask, second: Mask) -> list[Pair]:
        """The matched pairs with a photo in each of two sets [N]."""
        chosen = (first[self._ends] & second[self._ends[:, ::-1]]).any(1)
        return [(i, j) for i, j in self._ends[chosen].tolist()]

    def _link_all(self) -> None:
        clusters, self.links = self.clusters, {}
        self._link([(i, j) for i, j in self.hypotheses if clusters[i] == clusters[j]])

    def _link(self, pairs: list[Pair]) -> None:
        for pair in pairs:
            least = LEAST_HELPED if self.given.keys() >= set(pair) else LIKELY
            if pair in self.joins:
                self.links[pair] = self.joins[pair]
            elif (found := self._agreeing(pair, _motion(self.poses, pair))) and found.score > least:
                self.links[pair] = found

    def _agreeing(self, pair: Pair, motion: Floats) -> Hypothesis | None:
        rough = int(self.rough[list(pair)].sum())
        return next((each for each in self.hypotheses.get(pair, []) if agrees(motion, each, rough=rough)), None)

    def _by_direction(self, pair: Pair, motion: Floats) -> float:
        """Photos that stand far apart share no ground, and take themselves for nearer. Their direction still counts."""
        gap, scores = np.linalg.norm(motion[:3, 3]), [0.0]
        for each in self.hypotheses.get(pair, []) if gap > GREAT_LENGTH else []:
            shortened = sphere.make_pose(motion[:3, :3], motion[:3, 3] * each.baseline / gap)
            if max(NEAR, gap / MOST_SHORTENED) < each.baseline < gap and agrees(shortened, each):
                scores.append(each.distinct * each.total / 2)
        return max(scores)

    def _merge(self, pair: Pair, hypothesis: Hypothesis, clusters: Ints) -> Merge:
        transform = self.poses[pair[0]] @ np.linalg.inv(self.poses[pair[1]] @ hypothesis.motion)
        staying, moving = (clusters == clusters[photo] for photo in pair)
        others = (
            self._verdict(*each) for each in self._brought_together(staying, moving, transform) if each[0] != pair
        )
        return Merge(pair, hypothesis, transform, hypothesis.total + sum(others))

    def _verdict(self, pair: Pair, motion: Floats) -> float:
        """What one pair says of standing so. A repeating floor misleads all pairs alike, and bears nothing out."""
        found = self._agreeing(pair, motion)
        say, score = (found.distinct, max(found.total, 0)) if found else (0, 0)
        support = max(say * score, self._by_direction(pair, motion))
        return support - (self._objection(pair, motion) * (1 - say) if say < 1 else 0)

    def _objection(self, pair: Pair, motion: Floats) -> float:
        if (gap := np.linalg.norm(motion[:3, 3])) > NEAR:
            return 0.0
        if pair not in self.pairs.matches and gap < BESIDE:
            return MOST_OBJECTION * (pair not in self.pairs.on_one_spot)
        # The same merge is scored many times, by way of one hypothesis or another.
        if (key := (pair, np.rint(motion * 8).astype(int).tobytes())) not in self._objections:
            looks = self.pairs.looks[pair[0]], self.pairs.looks[pair[1]]
            self._objections[key] = np.clip(
                objection(*looks, motion, self.pairs.matches.get(pair)) / 2 - USUAL_OBJECTION, 0, MOST_OBJECTION
            )
        return self._objections[key]

    def _brought_together(self, staying: Mask, moving: Mask, transform: Floats) -> Iterator[tuple[Pair, Floats]]:
        poses = np.where(moving[:, None, None], transform @ self.poses, self.poses)
        gaps = np.linalg.norm(poses[staying, None, :3, 3] - poses[moving, :3, 3], axis=-1)
        rows, columns = np.unravel_index(np.argsort(gaps, None)[:JUDGES], gaps.shape)
        for i, j in np.sort([np.flatnonzero(staying)[rows], np.flatnonzero(moving)[columns]], 0).T.tolist():
            yield (i, j), _motion(poses, (i, j))

    def _join(self, merge: Merge, clusters: Ints) -> None:
        staying, moving = (clusters == clusters[photo] for photo in merge.pair)
        both, across, transform = staying | moving, self._between(staying, moving), merge.transform
        if moving[list(self.given)].any():
            moving, transform = staying, np.linalg.inv(transform)
        self.poses[moving] = transform @ self.poses[moving]
        self.joins[merge.pair] = merge.hypothesis
        self._link(across)
        # Only a new loop changes the shape of what is joined.
        if sum(pair in self.links for pair in across) > 1:
            graph = self.graph({pair: each for pair, each in self.links.items() if both[pair[0]]})
            self.poses = graph.relaxed(self.poses, 3)


def _motion(poses: Floats, pair: Pair) -> Floats:
    return np.linalg.inv(poses[pair[1]]) @ poses[pair[0]]


def agrees(motion: Floats, hypothesis: Hypothesis, stretch: float = DRIFT, rough: int = 0) -> bool:
    """Whether `motion` [4, 4] is the `hypothesis`, but for drift, for the uncertainty of its baseline, and for `rough`
    poses that a person set by eye. Its length may differ by the share `stretch` besides."""
    if np.vdot(motion[:3, :3], hypothesis.motion[:3, :3]) < 1 + 2 * np.cos(TURN + np.radians(15) * rough):
        return False
    baseline, length = hypothesis.baseline, np.linalg.norm(motion[:3, 3])
    along = motion[:3, 3] @ hypothesis.motion[:3, 3] / baseline
    shares = np.array([np.hypot(stretch, 2 * hypothesis.deviation), DRIFT]) + 0.1 * rough
    errors = np.array([along - baseline, np.sqrt(abs(length**2 - along**2))])
    return bool(np.linalg.norm(errors / (shares * max(baseline, length) + 0.1 + 0.35 * rough)) < 1)
