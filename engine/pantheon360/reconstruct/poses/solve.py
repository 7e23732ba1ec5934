"""Poses for a set of panoramas: which pairs to match, how they join, and bundle adjustment."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from pantheon360 import sphere
from pantheon360.arrays import Floats, Ints, Mask
from pantheon360.events import Reporter
from pantheon360.geometry.bundle_adjustment import adjust_photos
from pantheon360.geometry.pose_graph import PoseGraph
from pantheon360.geometry.tracks import link, triangulate
from pantheon360.kernels.jit import in_parallel
from pantheon360.reconstruct.poses.appearance import Appearance
from pantheon360.reconstruct.poses.assembly import Assembly, Hypotheses, Pair
from pantheon360.reconstruct.poses.features import Features
from pantheon360.reconstruct.poses.hypotheses import Hypothesis, find_hypotheses, rotation_on_the_spot
from pantheon360.reconstruct.poses.matching import match_guided
from pantheon360.reconstruct.poses.retrieval import PARTNERS
from pantheon360.reconstruct.poses.two_view import TOLERANCE, Matches

STRONG = 16.0  # the score from which a pair needs no closer look
CLOSER_LOOKS = 2  # for each photo, in each round
ROUNDS = 2
WIDE = 12.0  # the support from which two photos share enough to be matched again along their epipolar lines


@dataclass
class Matching:
    """What is known of the pairs so far."""

    features: list[Features]
    looks: list[Appearance]
    hypotheses: Hypotheses = field(default_factory=dict)
    on_one_spot: dict[Pair, Floats] = field(default_factory=dict)  # the rotation [3, 3] from the first to the second
    proposed: Hypotheses = field(default_factory=dict)  # by a network

    def relate(self, pairs: list[Pair], report: Reporter, closer: bool = False) -> None:
        def relate(pair: Pair) -> None:
            (i, j), looks = pair, (self.looks[pair[0]], self.looks[pair[1]])
            matches = Matches.between(self.features[i], self.features[j], level=closer)
            if not closer and (rotation := rotation_on_the_spot(looks, matches)) is not None:
                self.on_one_spot[pair] = rotation
                return
            found = find_hypotheses((self.features[i], self.features[j]), looks, matches)
            # A closer look takes the cameras to be equally high, so on stairs the first may have been the better.
            if max((each.score for each in found), default=-np.inf) >= self.best(pair):
                self.hypotheses[pair] = found

        in_parallel(relate, pairs, report, "Matching photos")
        self.hypotheses = dict(sorted(self.hypotheses.items()))  # whichever thread was first

    def best(self, pair: Pair) -> float:
        return max((each.score for each in self.hypotheses.get(pair, [])), default=-np.inf)

    def among(self, photos: list[int]) -> "Matching":
        """For the ascending `photos` alone, numbered anew."""
        numbers = {photo: number for number, photo in enumerate(photos)}
        pairs = {(numbers[i], numbers[j]): each for (i, j), each in self.hypotheses.items() if {i, j} <= numbers.keys()}
        return Matching([self.features[i] for i in photos], [self.looks[i] for i in photos], pairs)

    def with_proposals(self) -> Hypotheses:
        pairs = sorted({*self.hypotheses, *self.proposed})
        return {pair: self.hypotheses.get(pair, []) + self.proposed.get(pair, []) for pair in pairs}


@dataclass(frozen=True)
class Solution:
    poses: Floats  # [N, 4, 4] in camera heights; each cluster has axes of its own
    clusters: Ints  # [N]
    links: dict[Pair, float]  # each one's strength, from 0 to 1
    joins: list[Pair]  # the links that hold each cluster together
    points: list[Floats]  # [P, 3] that each photo shares with others, in its own axes


def solve_poses(
    matching: Matching, look_closer: Callable[[int], Features], given: dict[int, Floats], rough: Mask, report: Reporter
) -> Solution:
    """`look_closer` gives more features of a photo, after those it has. See `Assembly` for `given` and `rough`."""
    count = len(matching.features)
    done: set[Pair] = set()
    zoomed: set[int] = set()
    clusters = components(count, [pair for pair in matching.hypotheses if matching.best(pair) > STRONG])
    for _ in range(ROUNDS):
        if pairs := _worth_a_closer_look(matching, clusters, done):
            photos = sorted(set(chain(*pairs)) - zoomed)
            for photo, found in zip(photos, in_parallel(look_closer, photos, report, "Looking closer"), strict=True):
                matching.features[photo] = found
            matching.relate(pairs, report, closer=True)
            done, zoomed = done | set(pairs), zoomed | set(photos)
        assembly = Assembly(matching.looks, matching.with_proposals(), given, rough)
        if not (clusters := assembly.clusters).any():
            break
    links, graph, poses = assembly.links(), assembly.graph(), assembly.poses
    if links and not graph.fixed.all():
        matches = {pair: each.inliers.indices[each.inliers.weights > 0.15] for pair, each in links.items()}
        poses = _adjusted(matching.features, poses, matches, (6, 2), graph)
        matches |= _rematched(matching.features, poses, [pair for pair in links if links[pair].support > WIDE], report)
        poses = _adjusted(matching.features, poses, matches, (2, 1), graph)
    strengths = {pair: assembly.strength(pair, each) for pair, each in links.items()}
    return Solution(poses, clusters, strengths, list(assembly.joins), _shared_points(matching.features, poses, links))


def _shared_points(features: list[Features], poses: Floats, links: dict[Pair, Hypothesis]) -> list[Floats]:
    """They show where doors are open, which dense matching between far photos seldom does."""
    if not links:
        return [np.zeros((0, 3))] * len(poses)
    matches = {pair: each.inliers.indices[each.inliers.weights > 0.35] for pair, each in links.items()}
    tracks, points = triangulate(link([each.rays for each in features], matches), poses, TOLERANCE)
    return [sphere.to_camera(points[tracks.point[tracks.photo == photo]], pose) for photo, pose in enumerate(poses)]


def solve_tracked(features: list[Features], poses: Floats, report: Reporter) -> Floats:
    """Refine a video's own `poses` [N, 4, 4]. Matched by looks alone, one bay of a corridor may pass for the next."""
    return _adjusted(features, poses, _rematched(features, poses, nearest_pairs(poses), report), (2, 1))


def nearest_pairs(poses: Floats, count: int = PARTNERS) -> list[Pair]:
    positions = poses[:, :3, 3]
    near = KDTree(positions).query(positions, np.arange(min(count, len(poses))) + 1)[1].tolist()
    return sorted({(min(a, b), max(a, b)) for a, row in enumerate(near) for b in row if a != b})


def components(count: int, pairs: list[Pair]) -> Ints:
    """The number [count] of the connected part that each photo is in."""
    linked = np.zeros((count, count), bool)
    for pair in pairs:
        linked[pair] = True
    return connected_components(linked, directed=False)[1]


def _worth_a_closer_look(matching: Matching, clusters: Ints, done: set[Pair]) -> list[Pair]:
    """Of the pairs between clusters: those taken one after the other, and each photo's most promising."""
    chosen, photos = set(), range(len(clusters))
    for photo in photos:
        pairs = [(min(photo, other), max(photo, other)) for other in photos if clusters[other] != clusters[photo]]
        pairs = sorted(set(pairs) - done, key=lambda pair: (-matching.best(pair), pair[1] - pair[0], pair))
        chosen |= {*pairs[:CLOSER_LOOKS], *(pair for pair in pairs if pair[1] == pair[0] + 1)}
    return sorted(chosen)


def _adjusted(
    features: list[Features],
    poses: Floats,
    matches: dict[Pair, Ints],
    slacks: tuple[int, ...],
    graph: PoseGraph | None = None,
) -> Floats:
    tracks, ups = link([each.rays for each in features], matches), np.array([each.up for each in features])
    for slack in slacks:
        poses = adjust_photos(tracks, poses, ups, slack * TOLERANCE, graph)
    return poses


def _rematched(features: list[Features], poses: Floats, pairs: list[Pair], report: Reporter) -> dict[Pair, Ints]:
    """Matches along epipolar lines, where repeated patterns have fewer look-alikes."""

    def guided(pair: Pair) -> Ints:
        i, j = pair
        return match_guided(features[i], features[j], sphere.relative(poses[i], poses[j]), 1.5 * TOLERANCE)

    return dict(zip(pairs, in_parallel(guided, pairs, report, "Refining poses"), strict=True))
