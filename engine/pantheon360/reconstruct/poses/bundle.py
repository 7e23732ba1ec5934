"""Tracks of matched features, their 3D points, and pycolmap's bundle adjustment over them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pycolmap
from scipy import sparse

from pantheon360 import sphere
from pantheon360.arrays import Floats, Ints, Mask

WIDTH = 2048  # pixels around the sphere in which pycolmap measures errors
LEAST_PARALLAX = np.radians(1.0)
MOST_POINTS_PER_PHOTO = 1200


@dataclass(frozen=True)
class Tracks:
    """One row for each sighting of a point."""

    point: Ints  # [S] numbered from 0, ascending
    photo: Ints  # [S]
    ray: Floats  # [S, 3] unit, in the photo's axes

    def where(self, keep: Mask) -> "Tracks":
        """The chosen sightings, of the points that keep two or more."""
        keep = keep & (np.bincount(self.point, keep)[self.point] >= 2)
        return Tracks(np.unique(self.point[keep], return_inverse=True)[1], self.photo[keep], self.ray[keep])


def link(rays: list[Floats], matches: Mapping[tuple[int, int], Ints]) -> Tracks:
    """Join the `matches` between photos, whose features look along `rays`."""
    firsts = np.cumsum([0, *map(len, rays)])
    ends = np.concatenate([pairs + firsts[[i, j]] for (i, j), pairs in matches.items()])
    graph = sparse.coo_array((np.ones(len(ends)), tuple(ends.T)), shape=(firsts[-1],) * 2)
    point = sparse.csgraph.connected_components(graph, directed=False)[1]
    photo = np.repeat(np.arange(len(rays)), np.diff(firsts))
    once = np.unique(point.astype(np.int64) * len(rays) + photo, return_index=True)[1]
    return Tracks(point[once], photo[once], np.concatenate(rays)[once]).where(np.ones(len(once), bool))


def triangulate(tracks: Tracks, poses: Floats, tolerance: float) -> tuple[Tracks, Floats]:
    """The sightings that meet within `tolerance` radians and with some parallax, and their points [P, 3]."""
    for slack in (4, 1):
        points, parallax = _intersect(tracks, poses)
        toward = sphere.normalized(points[tracks.point] - poses[tracks.photo, :3, 3])
        misses = np.linalg.norm(toward - _world_rays(tracks, poses), axis=1)
        tracks = tracks.where((misses < slack * tolerance) & (parallax[tracks.point] > LEAST_PARALLAX))
    return tracks, _intersect(tracks, poses)[0]


def _world_rays(tracks: Tracks, poses: Floats) -> Floats:
    return np.einsum("sij,sj->si", poses[tracks.photo, :3, :3], tracks.ray)


def _intersect(tracks: Tracks, poses: Floats) -> tuple[Floats, Floats]:
    """The points [P, 3] nearest their rays, and roughly the angle [P] between those rays, in radians."""
    rays, origins = _world_rays(tracks, poses), poses[tracks.photo, :3, 3]
    across = np.eye(3) - rays[:, :, None] * rays[:, None]
    starts = np.flatnonzero(np.diff(tracks.point, prepend=-1))
    if not len(starts):
        return np.zeros((0, 3)), np.zeros(0)
    normal = np.add.reduceat(across, starts)
    parallax = 2 * np.sqrt(np.abs(np.linalg.eigvalsh(normal)[:, 0]) / np.bincount(tracks.point))
    targets = np.add.reduceat(across @ origins[..., None], starts)
    return np.linalg.solve(normal + 1e-12 * np.eye(3), targets)[..., 0], parallax


def adjust(tracks: Tracks, points: Floats, poses: Floats) -> Floats:
    """Better poses [N, 4, 4]. Photos with no sightings stay where they are."""
    photos = np.unique(tracks.photo)
    if len(photos) < 2:
        return poses
    # Long tracks tie the scale of neighbouring pairs together, so they are kept first.
    rank = np.random.default_rng(0).random(len(points)) - np.bincount(tracks.point)
    kept = np.zeros(len(points), bool)
    for photo in photos:
        seen = tracks.point[tracks.photo == photo]
        kept[seen[np.argsort(rank[seen])[:MOST_POINTS_PER_PHOTO]]] = True
    tracks, points = tracks.where(kept[tracks.point]), points[kept]

    model, config = pycolmap.Reconstruction(), pycolmap.BundleAdjustmentConfig()
    model.add_camera_with_trivial_rig(
        pycolmap.Camera.create_from_model_name(1, "EQUIRECTANGULAR", 1, WIDTH, WIDTH // 2)
    )
    flip = sphere.make_pose(sphere.OPENCV_AXES, np.zeros(3))
    place = np.zeros(len(tracks.photo), int)
    for photo in photos.tolist():
        own = tracks.photo == photo
        place[own] = np.arange(own.sum())
        pixels = np.column_stack(sphere.rays_to_pixels(tracks.ray[own], WIDTH)) + 0.5
        image = pycolmap.Image(name=str(photo), keypoints=pixels, camera_id=1, image_id=photo + 1)
        model.add_image_with_trivial_frame(image, pycolmap.Rigid3d(np.linalg.inv(poses[photo] @ flip)[:3]))
        config.add_image(photo + 1)
    sightings = [pycolmap.TrackElement(*each) for each in np.column_stack([tracks.photo + 1, place]).tolist()]
    bounds = np.cumsum([0, *np.bincount(tracks.point)])
    for point, start, stop in zip(points, bounds[:-1], bounds[1:], strict=True):
        model.add_point3D(point, pycolmap.Track(sightings[start:stop]))
    config.fix_gauge(pycolmap.BundleAdjustmentGauge.TWO_CAMS_FROM_WORLD)
    config.set_constant_cam_intrinsics(1)
    options = pycolmap.BundleAdjustmentOptions(print_summary=False)
    options.ceres.loss_function_type = pycolmap.LossFunctionType.CAUCHY
    options.ceres.solver_options.mergedict({"max_num_iterations": 25, "num_threads": 1, "function_tolerance": 1e-5})
    pycolmap.create_default_bundle_adjuster(options, config, model).solve()
    poses = poses.copy()
    for photo in photos.tolist():
        poses[photo, :3] = model.image(photo + 1).cam_from_world().inverse().matrix() @ flip
    return poses
