"""Bundle adjustment: robust least squares on poses and the landmarks that they see.

A landmark is held as a direction and an inverse distance. Unlike pycolmap's 3D points, that needs no parallax to start
from, so a camera may stand, only turn, or see nothing but the horizon. Nor can pycolmap keep photos upright.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pantheon360 import sphere
from pantheon360.arrays import Floats, Ints
from pantheon360.geometry.pose_graph import PoseGraph, moved, solved_step
from pantheon360.geometry.tracks import Tracks, triangulate

NEAREST = 8  # times the typical inverse distance
MOTION_DAMPING = 1e-3  # of one observation's pull; holds a frame that sees nothing
MOST_POINTS_PER_PHOTO = 1200
FINEST = np.radians(0.3)  # the last tolerance for photos
STEPS = 8
LEAST_SHARED = 8
CORRELATED = 8.0  # neighbouring residuals err alike, so an observation is this much less sure than their size suggests
# A photo's own vertical weighs as much as one observation when residuals are usually this large. Stitching bends whole
# regions alike, so the worse the observations fit, the less their number is worth.
UP_PARITY = np.radians(0.03)
MOST_LEAN = np.radians(2)  # a vertical that is this far from the others' counts for a quarter


@dataclass
class Landmarks:
    ids: Ints  # [P] ascending
    origins: Floats  # [P, 3] where the camera was when it first saw each
    directions: Floats  # [P, 3] unit, from there, in world axes
    inverses: Floats  # [P] inverse distance from there

    def at(self, chosen: Ints) -> "Landmarks":
        return Landmarks(*(values[chosen] for values in vars(self).values()))

    def joined(self, later: "Landmarks") -> "Landmarks":
        return Landmarks(*map(np.concatenate, zip(vars(self).values(), vars(later).values(), strict=True)))

    def toward(self, positions: Floats) -> Floats:
        """From camera `positions` [3] or [P, 3] to each landmark [P, 3], in units of its first distance."""
        return self.directions - self.inverses[:, None] * (positions - self.origins)


def adjust_photos(
    tracks: Tracks, poses: Floats, ups: Floats, tolerance: float, graph: PoseGraph | None = None
) -> Floats:
    """Better `poses` [N, 4, 4], from the observations that now meet within `tolerance` radians.

    `ups` [N, 3] are the photos' own verticals, or zero. `graph` holds what the observations leave open, such as the
    length of a baseline that no third photo overlaps. Without it, photos with no observations stay where they are.
    """
    tracks, points = triangulate(tracks, poses, tolerance)
    if graph and len(points):
        # One chance track through three photos would overrule a measured baseline.
        tracks, points = triangulate(tracks.corroborated(LEAST_SHARED), poses, tolerance)
    if not len(points):
        return poses
    # Long tracks tie the scale of neighbouring pairs together, so they are kept first.
    rank = np.random.default_rng(0).random(len(points)) - np.bincount(tracks.point)
    kept = np.zeros(len(points), bool)
    for photo in np.unique(tracks.photo):
        seen = tracks.point[tracks.photo == photo]
        kept[seen[np.argsort(rank[seen])[:MOST_POINTS_PER_PHOTO]]] = True
    tracks, points = tracks.where(kept[tracks.point]), points[kept]
    origins = poses[tracks.photo[tracks.starts], :3, 3]
    inverses = 1 / np.linalg.norm(points - origins, axis=1)
    landmarks = Landmarks(np.arange(len(points)), origins, sphere.normalized(points - origins), inverses)
    ups = ups * np.isin(np.arange(len(poses)), tracks.photo)[:, None]
    tolerances = np.geomspace(tolerance, FINEST, STEPS)
    return adjust(poses, 0, landmarks, tracks, np.quantile(inverses, 0.9), tolerances, ups, graph)


def locate(pose: Floats, landmarks: Landmarks, rays: Floats, typical: float, tolerances: Floats) -> Floats:
    """The pose [4, 4], near `pose`, that sees `landmarks` along `rays` [P, 3]. One step for each tolerance."""
    for tolerance in tolerances:
        residuals, by_pose, _, _ = _linearise(pose[:3, 3], landmarks, rays @ pose[:3, :3].T, tolerance)
        jacobians = by_pose.reshape(-1, 6)
        step = np.linalg.solve(jacobians.T @ jacobians + np.diag(_damping(typical)), -jacobians.T @ residuals.ravel())
        pose = moved(pose[None], step[None])[0]
    return pose


def adjust(
    poses: Floats,
    fixed: int,
    landmarks: Landmarks,
    tracks: Tracks,
    typical: float,
    tolerances: Floats,
    ups: Floats | None = None,
    graph: PoseGraph | None = None,
) -> Floats:
    """Better `poses` [F, 4, 4], but for the first `fixed`; `landmarks`, which `tracks` number, improve in place.

    `typical` is an inverse distance, and `tolerances` are in radians. `ups` [F, 3] are drawn towards each other.
    """
    frames, count, diagonal = len(poses), len(landmarks.ids), np.arange(len(poses) + 1)
    expected, stiffness, noise = landmarks.inverses, tolerances[-1] ** 2, np.inf
    pattern = tracks.photo, np.append(tracks.starts, len(tracks.point))
    of_frame = sparse.eye_array(frames, format="csr")[tracks.photo].T
    for tolerance in tolerances:
        positions, seen = poses[tracks.photo, :3, 3], landmarks.at(tracks.point)
        residuals, by_pose, by_direction, usual = _linearise(positions, seen, tracks.world_rays(poses), tolerance)
        # A direction cannot grow along itself, so that third of its step stands for the inverse distance.
        along = landmarks.directions
        by_inverse = by_direction @ (typical * (seen.origins - positions) - seen.directions)[..., None]
        by_point = (by_direction + by_inverse * seen.directions[:, None]).swapaxes(1, 2)
        outer = along[:, :, None] * along[:, None]
        point_normal = np.add.reduceat(by_point @ by_point.swapaxes(1, 2), tracks.starts)
        # In proportion, so that no wild observation can round it away and leave nothing to invert.
        slack = 1e-9 * (1 + np.trace(point_normal, axis1=1, axis2=2))[:, None, None] * np.eye(3)
        inverse_normal = np.linalg.inv(point_normal + stiffness * outer + slack)
        point_pull = np.add.reduceat(np.einsum("sji,si->sj", by_point, residuals), tracks.starts)
        point_pull += (stiffness * (landmarks.inverses - expected) / typical)[:, None] * along

        # The Schur complement leaves a system in the poses alone.
        blocks = by_point @ by_pose
        coupling, weighted = (
            sparse.bsr_array((each, *pattern), (3 * count, 6 * frames))
            for each in (blocks, inverse_normal[tracks.point] @ blocks)
        )
        own_normal = (of_frame @ (by_pose.swapaxes(1, 2) @ by_pose).reshape(-1, 36)).reshape(-1, 6, 6)
        pull = of_frame @ np.einsum("sij,si->sj", by_pose, residuals)
        noise = min(noise, usual)
        if ups is not None:
            leans, by_turn = _leans(poses, ups, noise / UP_PARITY)
            own_normal[:, :3, :3] += by_turn.swapaxes(1, 2) @ by_turn
            pull[:, :3] += np.einsum("fij,fi->fj", by_turn, leans)
        own_normal += np.diag(_damping(typical))
        normal = (sparse.bsr_array((own_normal, diagonal[:-1], diagonal)) - coupling.T @ weighted).tocsc()
        gradient, free = pull.ravel() - point_pull.ravel() @ weighted, np.arange(frames) >= fixed
        if graph:
            graph_normal, graph_gradient = graph.normal_equations(poses)
            variance = (CORRELATED * noise) ** 2
            normal, gradient = normal + variance * graph_normal, gradient + variance * graph_gradient
            free &= ~graph.fixed
        step = solved_step(normal, gradient, free)

        poses = moved(poses, step.reshape(frames, 6))
        change = -np.einsum("pij,pj->pi", inverse_normal, point_pull + (coupling @ step).reshape(-1, 3))
        nearer = (change * along).sum(1)
        landmarks.directions = sphere.normalized(along + change - nearer[:, None] * along)
        landmarks.inverses = (landmarks.inverses + typical * nearer).clip(0, NEAREST * typical)
    return poses


def _damping(typical: float) -> Floats:
    return MOTION_DAMPING * np.repeat([1, typical**2], 3)


def _linearise(
    positions: Floats, landmarks: Landmarks, rays: Floats, tolerance: float
) -> tuple[Floats, Floats, Floats, float]:
    """For `rays` [S, 3] in world axes: the weighted residuals [S, 3], their Jacobians [S, 3, 6] by pose, their
    Jacobians [S, 3, 3] by direction, and the median residual in radians."""
    toward = landmarks.toward(positions)
    lengths = np.sqrt(_dot(toward, toward)) + 1e-9
    toward /= lengths
    lengths = np.maximum(lengths, 0.01)  # a camera may pass right through a wrongly placed landmark
    residuals = toward - rays
    squares = _dot(residuals, residuals)
    # Geman and McClure's loss, under which what moves on its own soon counts for nothing.
    weights = 1 / (1 + squares / tolerance**2)
    by_direction = (np.eye(3) - toward[..., None] * toward[..., None, :]) * (weights / lengths)[..., None]
    by_pose = np.concatenate([_by_turn(rays * weights), by_direction * -landmarks.inverses[:, None, None]], -1)
    return residuals * weights, by_pose, by_direction, float(np.sqrt(np.median(squares)))


def _leans(poses: Floats, ups: Floats, weight: float) -> tuple[Floats, Floats]:
    """How far [F, 3] the common vertical is from each of `ups` [F, 3], weighted, and the Jacobians [F, 3, 3]."""
    ups = np.einsum("fij,fj->fi", poses[:, :3, :3], ups)
    weights = _dot(ups, ups)
    for _ in range(3):
        leans = sphere.normalized((weights**2 * ups).sum(0)) - ups
        weights = weight * _dot(ups, ups) / (1 + _dot(leans, leans) / MOST_LEAN**2)
    return leans * weights, _by_turn(ups * weights)


def _by_turn(rays: Floats) -> Floats:
    """The jacobians [S, 3, 3] of minus `rays` [S, 3] by a small turn."""
    return (rays @ np.cross(np.eye(3), np.eye(3)[:, None]).reshape(3, 9)).reshape(-1, 3, 3)


def _dot(a: Floats, b: Floats) -> Floats:
    return np.einsum("...i,...i", a, b)[..., None]
