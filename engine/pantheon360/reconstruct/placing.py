"""Giving each panorama a pose and a group, and telling the user how sure those are."""

from itertools import chain

import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Floats
from pantheon360.cache.model import WEAK_LINK, Link
from pantheon360.events import SILENT, Reporter
from pantheon360.kernels.jit import in_parallel
from pantheon360.reconstruct.ground import height_above_floor, level, lower_to_floor
from pantheon360.reconstruct.poses.appearance import Appearance
from pantheon360.reconstruct.poses.features import Features, find_features
from pantheon360.reconstruct.poses.given import check_given_poses
from pantheon360.reconstruct.poses.hypotheses import Pair, proposed_hypothesis
from pantheon360.reconstruct.poses.pairs import Pairs
from pantheon360.reconstruct.poses.priors import Priors
from pantheon360.reconstruct.poses.refine import nearest_pairs, refine_tracked
from pantheon360.reconstruct.poses.retrieval import find_likeness, shortlist
from pantheon360.reconstruct.poses.solve import Solution, solve_poses
from pantheon360.reconstruct.scene import Panorama, poses_of
from pantheon360.reconstruct.twins import merge_twins
from pantheon360.reconstruct.upright import Lines

FIRM = 0.75  # the strength from which a link shows that two photos see the same room
SCALE_PAIRS = 4
REMEDY = "Take one more photo between them, in the doorway if there is one, or give an approximate pose."


def place_photos(
    panoramas: list[Panorama], lines: dict[Panorama, Lines], camera_height: float, report: Reporter
) -> tuple[list[Panorama], list[Link]]:
    """The panoramas, with one for each spot, and the links between them. Solved groups all start at the origin."""
    described = in_parallel(lambda each: _describe(each, lines[each]), panoramas, report, "Finding features")
    pairs = Pairs([features for features, _ in described], [look for _, look in described])
    if panoramas[0].tracked is not None:
        _place_tracked(panoramas, pairs, camera_height, report)
        return panoramas, []
    likeness = find_likeness(pairs.features)
    pairs.relate(_worth_matching(panoramas, likeness, camera_height), report)
    if len(kept := merge_twins(panoramas, pairs, report)) < len(panoramas):
        panoramas, pairs, likeness = [panoramas[i] for i in kept], pairs.among(kept), likeness[kept][:, kept]
        # A photo's twins have taken the places of its partners.
        wanted = _worth_matching(panoramas, likeness, camera_height)
        pairs.relate([pair for pair in wanted if pair not in pairs.matches], report)
    height = camera_height
    if any(each.pose is not None for each in panoramas):
        height = check_given_poses(panoramas, pairs.hypotheses(), report) or camera_height
    _add_proposals(panoramas, pairs)
    given = {i: _scaled(each.pose, 1 / height) for i, each in enumerate(panoramas) if each.pose is not None}
    rough = np.array([each.approximate for each in panoramas])
    solution = solve_poses(pairs, likeness, _priors(panoramas, camera_height), given, rough, report)
    _apply(solution, panoramas, lines, height)
    links = [Link(panoramas[i].name, panoramas[j].name, round(sure, 2)) for (i, j), sure in solution.links.items()]
    for i, j in (pair for pair, strength in solution.links.items() if strength > FIRM or pair in solution.joins):
        panoramas[i].linked.add(panoramas[j])
        panoramas[j].linked.add(panoramas[i])
    _tell(panoramas, solution, report)
    return panoramas, links


def _worth_matching(panoramas: list[Panorama], likeness: Floats, camera_height: float) -> list[Pair]:
    posed = all(each.pose is not None for each in panoramas)
    wanted = {*(nearest_pairs(poses_of(panoramas)) if posed else shortlist(likeness))}
    wanted |= _priors(panoramas, camera_height).neighbours()
    # Photos that are settled in a cache need no matching among themselves, but for a few pairs that give the scale.
    settled = {i for i, each in enumerate(panoramas) if each.inverse is not None and each.scan is None}
    known = sorted((pair for pair in wanted if settled.issuperset(pair)), key=lambda pair: (-likeness[pair], pair))
    return sorted(wanted - set(known[SCALE_PAIRS:]))


def _describe(panorama: Panorama, lines: Lines) -> tuple[Features, Appearance]:
    assert panorama.layout
    usable = panorama.usable(512)
    # Clouds drift, and say nothing of a baseline.
    solid = usable & sphere.resize_mask(panorama.layout.inverse > 0, 512)
    features = find_features(panorama.photo, solid, lines, panorama.axes)
    return features, Appearance.of(panorama.photo, usable, panorama.layout)


def _priors(panoramas: list[Panorama], camera_height: float) -> Priors:
    return Priors([each.hints for each in panoramas], camera_height)


def _scaled(poses: Floats, factor: float) -> Floats:
    return sphere.make_pose(poses[..., :3, :3], poses[..., :3, 3] * factor)


def _place_tracked(panoramas: list[Panorama], pairs: Pairs, camera_height: float, report: Reporter) -> None:
    poses = refine_tracked(pairs.features, np.array([each.tracked for each in panoramas]), report)
    for panorama, pose in zip(panoramas, poses, strict=True):
        panorama.pose = pose
    level(panoramas, [each.lines for each in pairs.features], np.array([each.axes[:, 2] for each in panoramas]))
    pairs.relate([(i, i + 1) for i in range(0, len(poses) - 1, len(poses) // 8 + 1)], report)
    # Odometry's scale is arbitrary, so here the height is in its units.
    height = check_given_poses(panoramas, pairs.hypotheses(), SILENT, convert=False) or camera_height
    for panorama, pose in zip(panoramas, _scaled(poses_of(panoramas), camera_height / height), strict=True):
        panorama.pose = pose


def _add_proposals(panoramas: list[Panorama], pairs: Pairs) -> None:
    """A network's relative poses become hypotheses like any other."""
    proposals = {i: each.proposal for i, each in enumerate(panoramas) if each.proposal}
    poses = {i: each.pose for i, each in proposals.items() if each.pose is not None}
    floors = [
        height_above_floor(proposals[i].inverse, sphere.make_pose(panoramas[i].axes.T, np.zeros(3))) for i in poses
    ]
    if len(poses) < 2 or not any(floors):
        return
    photos, scaled = (
        list(poses),
        _scaled(np.array(list(poses.values())), 1 / np.median([each for each in floors if each])),
    )
    for a, b in nearest_pairs(scaled):
        i, j = photos[a], photos[b]
        motion = np.linalg.inv(scaled[b]) @ scaled[a]
        pairs.proposed[i, j] = proposed_hypothesis(
            (pairs.features[i], pairs.features[j]), (pairs.looks[i], pairs.looks[j]), motion
        )


def _apply(solution: Solution, panoramas: list[Panorama], lines: dict[Panorama, Lines], height: float) -> None:
    """Given groups keep their numbers, and the others follow in the order of their first photos."""
    poses, given = _scaled(solution.poses, height), [i for i, each in enumerate(panoramas) if each.pose is not None]
    number = max((panoramas[i].group + 1 for i in given), default=0)
    for cluster in dict.fromkeys(solution.clusters):
        members = np.flatnonzero(solution.clusters == cluster)
        anchored = bool(given) and cluster == solution.clusters[given[0]]
        for i in members:
            panorama = panoramas[i]
            panorama.height, panorama.points = height, solution.points[i] * height
            if panorama.pose is None and anchored:
                nearest = np.linalg.norm(poses[given, :3, 3] - poses[i, :3, 3], axis=1).argmin()
                panorama.group = panoramas[given[nearest]].group
            elif panorama.pose is None:
                panorama.group = number
            if panorama.pose is None or panorama.approximate:
                panorama.pose = poses[i] if anchored or len(members) > 1 else None
        number += not anchored
        if not anchored and len(group := [panoramas[i] for i in members]) > 1:
            level(group, [lines[each] for each in group], np.array([each.axes[:, 2] for each in group]))
            lower_to_floor(group)


def _tell(panoramas: list[Panorama], solution: Solution, report: Reporter) -> None:
    for i, j in solution.joins:
        if solution.links[i, j] < WEAK_LINK:
            report.warning(
                f"{panoramas[i].name}, {panoramas[j].name}: these show little in common, so the link between them is "
                f"weak. Check it on the plan (`pantheon360 export CACHE -o plan.png`). {REMEDY}"
            )
    linked = set(chain(*solution.links))
    if unchecked := [each.name for i, each in enumerate(panoramas) if each.approximate and i not in linked]:
        report.warning(f"{', '.join(unchecked)}: matched no photo near the approximate pose, which is kept as it is.")
    clusters = [np.flatnonzero(solution.clusters == each) for each in dict.fromkeys(solution.clusters)]
    largest = max(clusters, key=len)
    for members in (each for each in clusters if each is not largest):
        nearest = panoramas[largest[np.abs(largest[:, None] - members).min(1).argmin()]]
        report.warning(
            f"{', '.join(panoramas[i].name for i in members)}: could not be joined with confidence to {nearest.name} "
            f"and its group, so the video dissolves between them. {REMEDY}"
        )
