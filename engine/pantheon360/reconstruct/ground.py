"""Standing a solved scene on its floor: level, at z = 0, and scaled by the camera's height."""

import numpy as np
from scipy import ndimage

from pantheon360 import sphere
from pantheon360.arrays import Floats
from pantheon360.reconstruct.scene import Panorama, poses_of
from pantheon360.reconstruct.upright import Lines, find_axes

WIDTH = 256
STEEPEST, SHALLOWEST = np.radians(75), np.radians(15)  # below the horizon, where the floor is looked for
LEAST_SHARE = 0.25  # of the most seen level surface: a bed may fill more of the view than the floor beside it
PLAUSIBLE = 2.0  # the ratio by which a measured height may differ from the first estimate
UNDER_A_BED = (1.4, 2.1)  # a camera's height over the floor, in its heights over a bed or a table
BESIDE_A_BED = np.radians(22)  # below the horizon, from which that floor is looked for
LEAST_POINTS, LEAST_POINT_SHARE = 30, 0.025  # on that floor, of those well below the cameras
NO_FLOOR = "No floor is in sight, so the scale is a guess."


def level(panoramas: list[Panorama], lines: list[Lines], ups: Floats) -> None:
    """Turn the world so that the photos' upright lines run along +Z and their walls along X and Y.

    `lines` and the first guesses `ups` [N, 3] are in each camera's axes.
    """
    rotations = poses_of(panoramas)[:, :3, :3]
    guesses = np.einsum("nij,nj->ni", rotations, ups)
    axes, _ = find_axes(Lines.pooled(lines, rotations), sphere.normalized(np.median(guesses, 0)))
    # Of the four ways round, the one in which the first photo looks most nearly along +Y.
    ways = [axes @ sphere.LEVEL @ sphere.look(quarter * np.pi / 2) @ sphere.LEVEL.T for quarter in range(4)]
    axes = min(ways, key=lambda way: way[:, 1] @ rotations[0, :, 2])
    for panorama, pose in zip(panoramas, sphere.make_pose(axes.T, np.zeros(3)) @ poses_of(panoramas), strict=True):
        panorama.pose = pose


def lower_to_floor(panoramas: list[Panorama]) -> None:
    """Shrink a level group of indoor photos if its matched points show a floor under what the pairs took for one.

    A patterned bed can fill more of the view than the floor beside it, and match far better.
    """
    if not all(each.indoors for each in panoramas):
        return
    poses = poses_of(panoramas)
    heights = [sphere.to_world(each.points, pose)[:, 2] for each, pose in zip(panoramas, poses, strict=True)]
    drops = (poses[:, 2, 3].min() - np.concatenate(heights)) / panoramas[0].height
    logs, tried = np.log(drops[drops > 0.2]), np.log(np.geomspace(*UNDER_A_BED, 41))
    # A garden may lie lower too, but a window shows it only at a shallow angle.
    sines = np.concatenate(
        [sphere.normalized(each.points) @ -pose[2, :3] for each, pose in zip(panoramas, poses, strict=True)]
    )
    counts = (np.abs(logs[sines[drops > 0.2] > np.sin(BESIDE_A_BED)] - tried[:, None]) < 0.05).sum(1)
    floor, count = tried[counts.argmax()], counts.max()
    # Reflections and the view from a window go on below any level.
    if count > max(LEAST_POINTS, LEAST_POINT_SHARE * len(logs), 2 * (logs > floor + 0.1).sum()):
        scale = np.exp(-np.median(logs[np.abs(logs - floor) < 0.05]))
        poses[:, :3, 3] *= scale
        for panorama, pose in zip(panoramas, poses, strict=True):
            panorama.pose, panorama.points = pose, panorama.points * scale


def height_above_floor(inverse: Floats, pose: Floats, weights: Floats | None = None) -> float | None:
    """How far a camera in a level world is above the lowest large surface around it, from `inverse` [h, w]."""
    inverse = sphere.look_up(inverse, sphere.ray_grid(WIDTH))
    down = -sphere.ray_grid(WIDTH) @ pose[2, :3]
    votes = sphere.solid_angles(WIDTH) * (1 if weights is None else sphere.resize(weights, WIDTH)) * np.ones_like(down)
    below = (down > np.sin(SHALLOWEST)) & (down < np.sin(STEEPEST)) & (inverse > 0) & (votes > 0)
    if not below.any():
        return None
    heights = np.log(down[below] / inverse[below])
    counts, edges = np.histogram(heights, 400, np.median(heights) + np.array([-2, 2]), weights=votes[below])
    counts = ndimage.gaussian_filter1d(counts, 1.5)
    peaks = (counts == ndimage.maximum_filter1d(counts, 9)) & (counts >= LEAST_SHARE * counts.max())
    lowest = edges[np.flatnonzero(peaks)[-1]] + 0.005
    return float(np.exp(np.median(heights[np.abs(heights - lowest) < 0.05])))


def _height_of(panorama: Panorama, pose: Floats) -> float | None:
    if panorama.inverse is None:
        return None
    # What is masked has a distance too, and a hand's lies far beneath the floor.
    sure = 1 if panorama.confidence is None else sphere.resize(panorama.confidence, WIDTH)
    weights = panorama.usable(WIDTH) * np.float32(sure)
    if panorama.height:
        # The poses know the height roughly, so what lies far from it is a reflection, a slope or a wrong match.
        down, inverse = -sphere.ray_grid(WIDTH) @ pose[2, :3], sphere.resize(panorama.inverse, WIDTH) * panorama.height
        plausible = weights * (down < PLAUSIBLE * inverse) * (inverse < PLAUSIBLE * down)
        below = (down > np.sin(SHALLOWEST)) & (down < np.sin(STEEPEST))
        weights = plausible if plausible[below].sum() > LEAST_SHARE * weights[below].sum() else weights
    return height_above_floor(panorama.inverse, pose, weights)


def stand(panoramas: list[Panorama], camera_height: float) -> bool:
    """Scale a level scene and put its floor at z = 0, under the first camera. False if no floor is in sight."""
    poses = poses_of(panoramas)
    found = [_height_of(each, pose) for each, pose in zip(panoramas, poses, strict=True)]
    heights = np.array([np.nan if height is None else height for height in found])
    if np.isnan(heights).all():
        return False
    floors = poses[:, 2, 3] - heights
    floor = np.nanmedian(floors)
    # Cameras over one floor each measure it; on stairs or a slope, each stands on its own.
    heights = np.where(np.abs(floors - floor) < 0.2 * heights, poses[:, 2, 3] - floor, heights)
    scale = float(camera_height / np.nanmedian(heights))
    poses[:, :3, 3] = (poses[:, :3, 3] - [*poses[0, :2, 3], floor]) * scale
    for panorama, pose in zip(panoramas, poses, strict=True):
        assert panorama.inverse is not None
        panorama.pose, panorama.inverse = pose, panorama.inverse / scale
    return True
