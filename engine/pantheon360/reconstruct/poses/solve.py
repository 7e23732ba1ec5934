"""Poses for a set of panoramas, in a frame and at a scale of their own."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from pantheon360 import sphere
from pantheon360.arrays import Floats, Ints
from pantheon360.events import Reporter
from pantheon360.geometry.bundle_adjustment import adjust_photos
from pantheon360.geometry.tracks import Tracks, link, triangulate
from pantheon360.kernels.jit import in_parallel
from pantheon360.reconstruct.poses.bays import settle_bays
from pantheon360.reconstruct.poses.features import Features
from pantheon360.reconstruct.poses.matching import match_guided
from pantheon360.reconstruct.poses.pairs import TOLERANCE, Pair, Pairs, agrees, both_ways, relate, shared_points
from pantheon360.reconstruct.poses.retrieval import PARTNERS, shortlist

STRONG = 60  # evidence
NEARBY = np.radians(2)  # features this close in one photo mostly lie at one distance
GROWTH = 1.25  # all photos are adjusted each time their number has grown by this factor
ENOUGH_SHARED = 20  # points, to carry the scale over to a new photo
REPEATING = (
    "The place repeats itself, so the order of the photos helped to place them. "
    "Give them in the order they were taken, and less than one repeat apart."
)


@dataclass(frozen=True)
class Solution:
    placed: list[int]  # ascending
    poses: Floats  # [N, 4, 4], meaningful where placed


def solve_poses(features: list[Features], look_closer: Callable[[int], Features], report: Reporter) -> Solution:
    """`look_closer` gives more features of a photo, after those it has. It is slow, so only weak links use it."""
    candidates = shortlist(features)
    pairs = _relate_all(features, candidates, report)
    group = _groups(len(features), [ij for ij, pair in pairs.items() if pair.evidence >= STRONG])
    if weak := [(i, j) for i, j in candidates if group[i] != group[j]]:
        photos = sorted(set(chain(*weak)))
        closer = dict(zip(photos, in_parallel(look_closer, photos, report, "Looking closer"), strict=True))
        features = [closer.get(index, each) for index, each in enumerate(features)]
        pairs |= _relate_all(features, weak, report)
    pairs, by_order = settle_bays(features, pairs)
    if by_order:
        report.warning(REPEATING)
    poses: Floats = np.tile(np.eye(4), (len(features), 1, 1))
    if not pairs:
        return Solution([], poses)
    placed, anchors = _grow(features, pairs, poses)
    moved = [each for each in placed if each not in anchors]
    if len(moved) > 1:
        before, poses = poses, _refine(features, poses, moved, pairs, report)
        for twin, anchor in anchors.items():
            poses[twin] = poses[anchor] @ np.linalg.inv(before[anchor]) @ before[twin]
    return Solution(placed, poses)


def solve_tracked(features: list[Features], poses: Floats, report: Reporter) -> Solution:
    """Refine a video's own `poses` [N, 4, 4]. Matched by looks alone, one bay of a corridor passes for the next."""
    photos = list(range(len(features)))
    return Solution(photos, _refine(features, poses, photos, {}, report))


def _refine(features: list[Features], poses: Floats, photos: list[int], pairs: Pairs, report: Reporter) -> Floats:
    tracks = link([each.rays for each in features], _rematch(features, poses, photos, pairs, report))
    for tolerance in (2 * TOLERANCE, TOLERANCE):
        poses = adjust_photos(tracks, poses, np.array([each.up for each in features]), tolerance)
    return poses


def _relate_all(features: list[Features], candidates: list[tuple[int, int]], report: Reporter) -> Pairs:
    related = in_parallel(lambda ij: relate(features[ij[0]], features[ij[1]]), candidates, report, "Matching photos")
    return {ij: pair for ij, pair in zip(candidates, related, strict=True) if pair}


def _groups(count: int, links: Iterable[tuple[int, int]]) -> Ints:
    """The number [count] of the linked group that each photo is in."""
    linked = np.zeros((count, count), bool)
    for ij in links:
        linked[ij] = True
    return connected_components(linked, directed=False)[1]


def _grow(features: list[Features], pairs: Pairs, poses: Floats) -> tuple[list[int], dict[int, int]]:
    """Place the largest linked group, strongest link first, writing into `poses`.

    Returns its photos, and for each that stands on the spot of an earlier one, that one.
    """
    rays, ups = [each.rays for each in features], np.array([each.up for each in features])
    links = both_ways(pairs)
    group = _groups(len(rays), pairs)
    sizes = np.bincount(group)[group]
    placed = {max(links, key=lambda ij: (sizes[ij[0]], links[ij].evidence))[0]}
    anchors: dict[int, int] = {}
    used: dict[tuple[int, int], Ints] = {}
    adjusted = 1
    while frontier := [(i, j) for i, j in links if i in placed and j not in placed]:
        known, new = max(frontier, key=lambda ij: (links[ij].same_spot, links[ij].evidence))
        pair = links[known, new]
        step = np.linalg.inv(pair.motion)
        if pair.same_spot:
            anchors[new] = anchors.get(known, known)
        elif used:
            around = {photo for ij in used if anchors.get(known, known) in ij for photo in ij}
            tracks = link(rays, {ij: matches for ij, matches in used.items() if around.intersection(ij)})
            length = _baseline(rays, known, new, pair, triangulate(tracks, poses, 2 * TOLERANCE), poses)
            if length is None:
                del links[known, new]
                continue
            step[:3, 3] *= length
        poses[new] = poses[known] @ step
        placed.add(new)
        if pair.same_spot:
            continue
        for other in sorted(placed):
            if (other, new) in links and not links[other, new].same_spot:
                matches = links[other, new].matches
                a, b = rays[other][matches[:, 0]], rays[new][matches[:, 1]]
                fits = agrees(a, b, sphere.relative(poses[other], poses[new]), 6 * TOLERANCE)
                if fits.mean() > 0.5:
                    used[other, new] = matches[fits]
        if len(placed) >= GROWTH * adjusted:
            adjusted = len(placed)
            poses[:] = adjust_photos(link(rays, used), poses, ups, 4 * TOLERANCE)
    return sorted(placed), anchors


def _baseline(
    rays: list[Floats], known: int, new: int, pair: Pair, model: tuple[Tracks, Floats], poses: Floats
) -> float | None:
    """The distance between two photos at which what they share lies where the `model` has it."""
    tracks, points = model
    beside = np.linalg.norm(poses[tracks.photo, :3, 3] - poses[known, :3, 3], axis=1) < 1e-9
    shared = shared_points(rays[known], rays[new], pair)
    # What only other photos saw may be hidden from this one, so it counts only where little else is shared.
    for chosen in (points[tracks.point[beside]], points):
        seen = sphere.to_camera(chosen, poses[known])
        gaps, nearest = KDTree(sphere.normalized(seen)).query(sphere.normalized(shared))
        if (close := gaps < NEARBY).sum() >= ENOUGH_SHARED:
            break
    if close.sum() < 3:
        return None
    ratios = np.log(np.linalg.norm(seen[nearest[close]], axis=1) / np.linalg.norm(shared[close], axis=1))
    agree = np.abs(ratios[:300, None] - ratios) < 0.06
    return float(np.exp(np.median(ratios[agree[agree.sum(1).argmax()]])))


def _rematch(
    features: list[Features], poses: Floats, photos: list[int], pairs: Pairs, report: Reporter
) -> dict[tuple[int, int], Ints]:
    """Match near photos again along their epipolar lines, where repeated patterns have fewer rivals."""
    positions = poses[photos, :3, 3]
    near = KDTree(positions).query(positions, min(PARTNERS, len(photos)))[1]
    chosen = {
        (min(photos[a], photos[b]), max(photos[a], photos[b])) for a, row in enumerate(near) for b in row if a != b
    }
    ordered = sorted(chosen | {(i, j) for i, j in pairs if i in photos and j in photos})

    def guided(ij: tuple[int, int]) -> Ints:
        return match_guided(
            features[ij[0]], features[ij[1]], sphere.relative(poses[ij[0]], poses[ij[1]]), 1.5 * TOLERANCE
        )

    return dict(zip(ordered, in_parallel(guided, ordered, report, "Refining poses"), strict=True))
