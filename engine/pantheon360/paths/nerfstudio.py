"""Camera paths from nerfstudio's viewer, which by default centres, levels and scales a dataset's poses into ±1."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from pantheon360 import sphere
from pantheon360.arrays import Floats
from pantheon360.paths.camera_path import CameraPath

CLEAR_LEAD = 3  # times nearer the photos


def in_cache_coordinates(path: CameraPath, photo_poses: Floats, file: Path) -> CameraPath:
    """`path` with that normalisation of `photo_poses` [N, 4, 4] undone.

    Unless the file says that it is normalised, it counts as such if only then it runs among the photos.
    """
    spots, up = photo_poses[:, :3, 3], photo_poses[:, :3, 1].mean(0)
    if not np.ptp(spots, axis=0).any() or not up.any():
        return path
    to_cache = sphere.make_pose(Rotation.align_vectors(up, sphere.UP)[0].as_matrix(), spots.mean(0))
    scale = np.abs(sphere.to_camera(spots, to_cache)).max()
    poses = to_cache @ sphere.make_pose(path.poses[:, :3, :3], path.positions * scale)

    def gap(positions: Floats) -> float:
        """Metres from the photos. Cameras keep their height far better than their place, so height weighs more."""
        weights = [0.1, 0.1, 1]
        return float(np.median(KDTree(spots * weights).query(positions * weights)[0]))

    least_gap = max(CLEAR_LEAD * gap(poses[:, :3, 3]), 0.1 * scale / len(spots))
    if not path.normalised and gap(path.positions) < least_gap:
        return path
    logging.getLogger(__package__).info(
        f"{file.name}: lies in nerfstudio's centred and scaled coordinates, so it is converted to the cache's."
    )
    control_points = sphere.to_world(path.control_points * scale, to_cache)
    return replace(path, poses=poses, control_points=control_points, normalised=False)
