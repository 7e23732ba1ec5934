"""Bundle adjustment of poses that are roughly right, on the matches of their links."""

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from pantheon360 import sphere
from pantheon360.arrays import Floats, Ints
from pantheon360.events import Reporter
from pantheon360.geometry.bundle_adjustment import adjust_photos
from pantheon360.geometry.pose_graph import PoseGraph
from pantheon360.geometry.tracks import link, triangulate
from pantheon360.kernels.jit import in_parallel
from pantheon360.reconstruct.poses.features import Features
from pantheon360.reconstruct.poses.hypotheses import Hypothesis, Pair
from pantheon360.reconstruct.poses.matching import match_guided
from pantheon360.reconstruct.poses.neighbours import agreeing_neighbours
from pantheon360.reconstruct.poses.retrieval import PARTNERS
from pantheon360.reconstruct.poses.two_view import TOLERANCE, nearest_wall_rotation

SQUAREST, MOST_SKEW = np.radians(0.15), np.radians(3)  # between two photos' walls
WIDE = 300.0  # the weight of inliers from which they fix a pair's pose alone
LEAST_NEIGHBOURS = 3  # that bear out a match along an epipolar line


def refine_links(
    features: list[Features],
    poses: Floats,
    links: dict[Pair, Hypothesis],
    joins: list[Pair],
    graph: PoseGraph,
    report: Reporter,
) -> Floats:
    """Better `poses` [N, 4, 4]. `graph` has an edge for each of `links`, of which `joins` form a spanning tree."""
    if not links or graph.fixed.all():
        return poses
    matches = {pair: each.inliers.indices[each.inliers.weights > 0.15] for pair, each in links.items()}
    graph = graph.joined(_square_walls(features, links, graph))
    poses = _adjusted(features, poses, matches, (6, 2), graph)
    narrow = [pair for pair in joins if _is_narrow(links[pair])]
    for (i, j), guided in _rematched(features, poses, narrow, report).items():
        borne_out = agreeing_neighbours(features[i], features[j], guided) >= LEAST_NEIGHBOURS
        matches[i, j] = np.vstack([matches[i, j], guided[borne_out]])
    return _adjusted(features, poses, matches, (2, 1), graph)


def _is_narrow(link: Hypothesis) -> bool:
    return bool(link.inliers.weights.sum() < WIDE)


def _square_walls(features: list[Features], links: dict[Pair, Hypothesis], graph: PoseGraph) -> PoseGraph:
    """Edges that line up the walls of linked photos. A doorway's few matches fix a turn far worse than lines do.

    They are as firm as this place proves square. Where two rooms are not, the robust loss lets go.
    """
    motions, errors = graph.motions.copy(), []
    for (i, j), motion in zip(links, motions, strict=True):
        square = nearest_wall_rotation(features[i], features[j], motion[:3, :3])
        errors.append(Rotation.from_matrix(square.T @ motion[:3, :3]).magnitude())
        motion[:3, :3] = square
    deviation = max(np.quantile(errors, 0.75), SQUAREST)
    narrow = [features[i].upright and features[j].upright and _is_narrow(each) for (i, j), each in links.items()]
    chosen = narrow & (np.array(errors) < MOST_SKEW)
    deviations = np.tile([deviation / np.sqrt(3), np.inf, np.inf], (chosen.sum(), 1))
    return PoseGraph(graph.edges[chosen], motions[chosen], deviations, graph.fixed)


def shared_points(features: list[Features], poses: Floats, links: dict[Pair, Hypothesis]) -> list[Floats]:
    """They show where doors are open, which dense matching between far photos seldom does."""
    if not links:
        return [np.zeros((0, 3))] * len(poses)
    matches = {pair: each.inliers.indices[each.inliers.weights > 0.35] for pair, each in links.items()}
    tracks, points = triangulate(link([each.rays for each in features], matches), poses, TOLERANCE)
    return [sphere.to_camera(points[tracks.point[tracks.photo == photo]], pose) for photo, pose in enumerate(poses)]


def refine_tracked(features: list[Features], poses: Floats, report: Reporter) -> Floats:
    """Refine a video's own `poses` [N, 4, 4]. Matched by looks alone, one bay of a corridor may pass for the next."""
    return _adjusted(features, poses, _rematched(features, poses, nearest_pairs(poses), report), (2, 1))


def nearest_pairs(poses: Floats, count: int = PARTNERS) -> list[Pair]:
    positions = poses[:, :3, 3]
    near = KDTree(positions).query(positions, np.arange(min(count, len(poses))) + 1)[1].tolist()
    return sorted({(min(a, b), max(a, b)) for a, row in enumerate(near) for b in row if a != b})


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
