"""The `layout` reconstructor: a floor, upright walls, and a flat ceiling or the sky, from one panorama alone."""

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats, Mask
from pantheon360.events import Reporter
from pantheon360.kernels.jit import in_parallel
from pantheon360.reconstruct.layout.measured import NOTHING, Measured, nearer_by
from pantheon360.reconstruct.layout.plan import Plan, find_plan
from pantheon360.reconstruct.layout.sky import find_sky, is_canopy
from pantheon360.reconstruct.scene import Panorama
from pantheon360.reconstruct.upright import find_axes, find_camera_axes, find_lines

WIDTH = 1024


def reconstruct_layout(panoramas: list[Panorama], camera_height: float, report: Reporter) -> None:
    """Give each panorama a distance map of its own, and a level pose over the origin if it has none."""
    in_parallel(lambda each: lay_out(each, camera_height), panoramas, report, "Estimating the layout")


def lay_out(panorama: Panorama, camera_height: float, measured: Measured = NOTHING) -> None:
    """The same for one panorama, fitted to what is `measured` in metres."""
    lines = find_lines(panorama.photo, panorama.mask)
    if panorama.pose is None:
        axes = find_camera_axes(lines, panorama.recorded_up)[0]
        up = axes[:, 2]
        right = sphere.normalized(np.cross([0, 0, -1], up))
        panorama.pose = sphere.make_pose(np.array([right, np.cross(up, right), up]), sphere.UP * camera_height)
    else:
        up = panorama.pose[2, :3]
        axes = find_axes(lines, up, most_tilt=0)[0]
    # The axes of a level camera that faces a wall, in the panorama's.
    back = sphere.normalized(np.cross(axes[:, 0], up))
    squared = np.column_stack([np.cross(up, back), up, back])
    rays = sphere.rotate(sphere.ray_grid(WIDTH), squared)
    photo: Bytes = sphere.sample(
        sphere.resize(panorama.photo, min(WIDTH, panorama.photo.shape[1])), rays, cv2.INTER_CUBIC
    )
    usable = sphere.look_up(panorama.usable(WIDTH), rays)
    sky = find_sky(photo, usable)
    if sky is None and is_canopy(lines.rotated(squared.T)):
        sky = np.zeros_like(usable)
    measured = measured.transformed(squared.T / camera_height)
    plan = find_plan(photo, usable, sky, measured.cameras)
    rays = sphere.rotate(sphere.ray_grid(WIDTH), squared.T)
    nearer = sphere.sample(nearer_by(photo, plan.walls, measured), rays) if len(measured.points) else 1
    panorama.inverse = _inverse_distances(plan, nearer, sky, rays) / camera_height


def _inverse_distances(plan: Plan, nearer: Floats | float, sky: Mask | None, rays: Floats) -> Floats:
    """Along `rays` [H, W, 3] in the level camera's axes, per camera height."""
    columns = sphere.rays_to_pixels(rays, len(plan.walls))[0]
    walls = np.interp(columns, np.arange(len(plan.walls)), plan.walls, period=len(plan.walls))
    rise = rays[..., 1]
    inverse = np.maximum.reduce([nearer * walls * np.hypot(rays[..., 0], rays[..., 2]), -rise, rise * plan.ceiling])
    if sky is not None:
        inverse[sphere.look_up(sky, rays)] = 0
    return inverse.astype(np.float32)
