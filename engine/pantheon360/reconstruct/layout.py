"""Geometry for a panorama that has no partner: a floor and a dome."""

import numpy as np

from pantheon360 import sphere
from pantheon360.events import Reporter
from pantheon360.reconstruct.scene import Panorama
from pantheon360.reconstruct.upright import find_camera_axes, find_lines

WIDTH = 1024
DOME_RADIUS = 5  # in camera heights


def reconstruct_layout(panoramas: list[Panorama], camera_height: float, report: Reporter) -> None:
    """Give each panorama a distance map of its own, and a level pose over the origin if it has none."""
    for panorama in report.track("Estimating the layout", panoramas):
        if panorama.pose is None:
            up = find_camera_axes(find_lines(panorama.photo, panorama.mask), panorama.recorded_up)[0][:, 2]
            right = sphere.normalized(np.cross([0, 0, -1], up))
            panorama.pose = sphere.make_pose(np.array([right, np.cross(up, right), up]), sphere.UP * camera_height)
        down = -sphere.ray_grid(WIDTH) @ panorama.pose[2, :3]
        panorama.inverse = (np.maximum(down, 1 / DOME_RADIUS) / camera_height).astype(np.float32)
