"""Choosing among all pairs' hypotheses together. Lengths are in camera heights.

Clusters of photos merge, likeliest first. A merge is scored over the pairs that it would bring together: hypotheses
that close a loop speak for it, and crossing walls or photos that ought to match and do not speak against it. Then each
join is cut and made again in the light of the whole, so an early mistake is not final.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from pantheon360 import sphere
from pantheon360.arrays import Floats, Ints, Mask
from pantheon360.geometry.pose_graph import PoseGraph
from pantheon360.reconstruct.poses.appearance import Appearance
from pantheon360.reconstruct.poses.hypotheses import Hypothesis, is_outdoors, objection

Pair = tuple[int, int]
Hypotheses = dict[Pair, list[Hypothesis]]  # of each pair that was matched, the lower number first

LEAST_SCORE = 3.0  # of a merge; photos of unrelated places seldom reach -3
LEAST_LEAD = 3.0  # over the best merge that would put the same photos elsewhere
SURE = 8.0  # the lead at which a join has full strength
IN_ORDER = 3.0  # for a hypothesis between photos that were taken one after the other
MOST_OBJECTION = 6.0  # from a pair whose pose comes by way of others, and so is rough
JUDGES = 16  # the nearest pairs, by which a merge is scored
BESIDE = 0.2
NEAR = 5.0  # farther apart, layouts have nothing to say
TURN, STRAY = np.radians(10), 0.3  # a pose agrees with a hypothesis within this angle and share of the baseline
TRIED = 12  # hypotheses, for each merge
NO_MATCHES = np.zeros((0, 2, 3))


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

    def __init__(self, looks: list[Appearance], hypotheses: Hypotheses, given: dict[int, Floats], rough: Mask) -> None:
        """`given` are poses [4, 4]; those of the photos that are `rough` [N] may move."""
        self.looks, self.hypotheses, self.given, self.rough = looks, hypotheses, given, rough
        self.poses = np.array([given.get(photo, np.eye(4)) for photo in range(len(looks))])
        self.joins: dict[Pair, Hypothesis] = {}
        self.leads: dict[Pair, float] = {}
        steps = [hypotheses.get((photo, photo + 1), []) for photo in range(len(looks) - 1)]
        # The files' order counts as far as it proves to be a walk.
        self.in_order = IN_ORDER * sum(any(h.score > LEAST_SCORE for h in each) for each in steps) / max(len(steps), 1)
        self._grow()
        for pair in sorted(self.joins, key=lambda pair: self.joins[pair].score):
            self._reconsider(pair)
        self._relax()

    @property
    def clusters(self) -> Ints:
        """The number [N] of each photo's cluster."""
        edges = np.reshape([*self.joins, *((min(self.given), photo) for photo in self.given)], (-1, 2)).astype(int)
        return connected_components(coo_array((np.ones(len(edges)), edges.T), (len(self.looks),) * 2), False)[1]

    def links(self) -> dict[Pair, Hypothesis]:
        """The joins, and the hypotheses that agree with them."""
        clusters, links = self.clusters, {}
        for i, j in self.hypotheses:
            if (
                clusters[i] == clusters[j]
                and (found := self._agreeing((i, j), self._motion(i, j)))
                and found.support > 0
            ):
                links[i, j] = found
        return links | self.joins

    def graph(self) -> PoseGraph:
        links, photos = self.links(), np.arange(len(self.looks))
        return PoseGraph(
            np.reshape(list(links), (-1, 2)).astype(int),
            np.reshape([each.motion for each in links.values()], (-1, 4, 4)),
            np.array([each.deviation for each in links.values()]),
            np.isin(photos, list(self.given)) & ~self.rough,
        )

    def strength(self, pair: Pair, link: Hypothesis) -> float:
        """From 0 to 1."""
        return float(np.clip(self.leads.get(pair, link.support) / SURE, 0, 1))

    def _grow(self) -> None:
        # A merge's score changes only with its clusters, so the last known one says which are worth scoring again.
        hopes = {(pair, k): self._score(pair, h) for pair, each in self.hypotheses.items() for k, h in enumerate(each)}
        while True:
            clusters = self.clusters
            hopes = {key: hope for key, hope in hopes.items() if clusters[key[0][0]] != clusters[key[0][1]]}
            keys = sorted(hopes, key=lambda key: -hopes[key])
            for start in range(0, len(keys), TRIED):
                tried = keys[start : start + TRIED]
                merges = [self._merge(pair, self.hypotheses[pair][k], clusters) for pair, k in tried]
                hopes.update((key, merge.score) for key, merge in zip(tried, merges, strict=True))
                if (best := max(merges, key=Merge.rank)).score > LEAST_SCORE:
                    self._join(best, clusters)
                    self._relax(3)
                    break
            else:
                return

    def _reconsider(self, pair: Pair) -> None:
        """Cut one join, and make the best merge of its two sides, unless another is nearly as good."""
        kept = self.joins.pop(pair)
        clusters = self.clusters
        sides = set(clusters[list(pair)])
        across = [(ij, h) for ij, each in self.hypotheses.items() if set(clusters[list(ij)]) == sides for h in each]
        across = sorted(across, key=lambda each: -self._score(*each))[: 2 * TRIED]
        merges = [self._merge(ij, hypothesis, clusters) for ij, hypothesis in [(pair, kept), *across]]
        best = max(merges, key=Merge.rank)
        poses = self.poses.copy()
        poses[clusters == clusters[best.pair[1]]] = best.transform @ poses[clusters == clusters[best.pair[1]]]
        # The same motion at another length puts the photos in the right rooms, which is no false join.
        others = [
            merge.score
            for merge in merges
            if not agrees(np.linalg.inv(poses[merge.pair[1]]) @ poses[merge.pair[0]], merge.hypothesis.motion, 0, 0.6)
        ]
        if best.score > LEAST_SCORE and (lead := best.score - max([*others, 0])) > LEAST_LEAD:
            self._join(best, clusters)
            self._relax(3)
            self.leads[best.pair] = min(lead, best.score - LEAST_SCORE / 2)

    def _score(self, pair: Pair, hypothesis: Hypothesis) -> float:
        return hypothesis.score + self.in_order * (pair[1] == pair[0] + 1)

    def _motion(self, first: int, second: int) -> Floats:
        return np.linalg.inv(self.poses[second]) @ self.poses[first]

    def _agreeing(self, pair: Pair, motion: Floats) -> Hypothesis | None:
        slack = int(self.rough[list(pair)].sum())
        return next((each for each in self.hypotheses.get(pair, []) if agrees(motion, each.motion, slack)), None)

    def _along(self, pair: Pair, motion: Floats) -> Hypothesis | None:
        """The best hypothesis that agrees but for its length, which out of doors is often a guess."""
        length = np.linalg.norm(motion[:3, 3])
        for each in self.hypotheses.get(pair, []):
            if agrees(
                motion, sphere.make_pose(each.motion[:3, :3], each.motion[:3, 3] * length / each.baseline), stray=0.1
            ):
                return each
        return None

    def _merge(self, pair: Pair, hypothesis: Hypothesis, clusters: Ints) -> Merge:
        first, second = pair
        transform = self.poses[first] @ np.linalg.inv(self.poses[second] @ hypothesis.motion)
        score = self._score(pair, hypothesis)
        for (i, j), motion in self._brought_together(
            clusters == clusters[first], clusters == clusters[second], transform
        ):
            if (i, j) == pair:
                continue
            if found := self._agreeing((i, j), motion):
                score += max(self._score((i, j), found), -MOST_OBJECTION / 2)
            elif is_outdoors(self.looks[i], self.looks[j]) and (along := self._along((i, j), motion)):
                score += max(along.score, 0) / 2
            elif (gap := np.linalg.norm(motion[:3, 3])) < NEAR:
                # Photos that were never matched owe no matches, unless they are so close that they would have been.
                matched = NO_MATCHES if (i, j) in self.hypotheses or gap < BESIDE else None
                score -= min(objection(self.looks[i], self.looks[j], motion, matched) / 2, MOST_OBJECTION)
        return Merge(pair, hypothesis, transform, score)

    def _brought_together(self, staying: Mask, moving: Mask, transform: Floats) -> Iterator[tuple[Pair, Floats]]:
        poses = np.where(moving[:, None, None], transform @ self.poses, self.poses)
        gaps = np.linalg.norm(poses[staying, None, :3, 3] - poses[moving, :3, 3], axis=-1)
        rows, columns = np.unravel_index(np.argsort(gaps, None)[:JUDGES], gaps.shape)
        for i, j in np.sort([np.flatnonzero(staying)[rows], np.flatnonzero(moving)[columns]], 0).T.tolist():
            yield (i, j), np.linalg.inv(poses[j]) @ poses[i]

    def _join(self, merge: Merge, clusters: Ints) -> None:
        staying, moving = (clusters == clusters[photo] for photo in merge.pair)
        transform = merge.transform
        if moving[list(self.given)].any():
            moving, transform = staying, np.linalg.inv(transform)
        self.poses[moving] = transform @ self.poses[moving]
        self.joins[merge.pair] = merge.hypothesis

    def _relax(self, steps: int = 8) -> None:
        self.poses = self.graph().relaxed(self.poses, steps)


def agrees(motion: Floats, other: Floats, rough: int = 0, stray: float = STRAY) -> bool:
    """Whether two motions [4, 4] are the same but for drift, and for `rough` poses that a person set by eye."""
    if (motion[:3, :3] * other[:3, :3]).sum() < 1 + 2 * np.cos(TURN + np.radians(15) * rough):
        return False
    lengths = np.linalg.norm([motion[:3, 3], other[:3, 3], motion[:3, 3] - other[:3, 3]], axis=1)
    return bool(lengths[2] < (stray + 0.1 * rough) * lengths[:2].max() + 0.1 + 0.35 * rough)
