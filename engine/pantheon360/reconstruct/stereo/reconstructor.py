"""The `stereo` reconstructor: poses from features, then distances from matching the photos against each other."""

import numpy as np

from pantheon360.arrays import Floats
from pantheon360.errors import UserError
from pantheon360.events import Reporter
from pantheon360.kernels.jit import in_parallel
from pantheon360.reconstruct.ground import NO_FLOOR, level, stand
from pantheon360.reconstruct.layout import reconstruct_layout
from pantheon360.reconstruct.poses.features import THOROUGH, add_features, find_features
from pantheon360.reconstruct.poses.solve import solve_poses, solve_tracked
from pantheon360.reconstruct.scene import Panorama, poses_of
from pantheon360.reconstruct.stereo.depth import estimate_depth
from pantheon360.reconstruct.upright import Lines, find_axes, find_lines
from pantheon360.sphere import UP

ADVICE = "Neighbouring photos must show much of the same place; take them closer together."


def reconstruct_stereo(panoramas: list[Panorama], camera_height: float, report: Reporter) -> None:
    if len(panoramas) < 2:
        raise UserError(f"{panoramas[0].name}: stereo needs two or more photos. For one, use `--reconstructor layout`.")
    solving = panoramas[0].pose is None
    if solving:
        panoramas = _place(panoramas, report)
    poses = poses_of(panoramas)
    if np.ptp(poses[:, :3, 3], axis=0).max() < 1e-6:
        report.warning(
            f"{_names(panoramas)}: taken from one spot, so there is no parallax to measure distance by. "
            "The layout is estimated instead; move the camera between shots for true depth."
        )
        for panorama, pose in zip(panoramas, poses, strict=True):
            pose[:3, 3] = UP * camera_height if solving else pose[:3, 3]
            panorama.pose = pose
        reconstruct_layout(panoramas, camera_height, report)
        return
    walls: Floats = np.eye(3)
    if not solving:
        lines = in_parallel(lambda each: find_lines(each.photo, each.mask), panoramas)
        walls = find_axes(Lines.pooled(lines, poses[:, :3, :3]), np.median(poses[:, :3, 1], 0))[0]
    estimate_depth(panoramas, walls, report)
    if solving and not stand(panoramas, camera_height):
        report.warning(NO_FLOOR)


def _place(panoramas: list[Panorama], report: Reporter) -> list[Panorama]:
    """Solve level poses, and return the panoramas that got one."""
    features = in_parallel(
        lambda each: find_features(each.photo, each.mask, each.recorded_up), panoramas, report, "Finding features"
    )
    if panoramas[0].tracked is not None:
        solution = solve_tracked(features, np.array([each.tracked for each in panoramas]), report)
    else:
        solution = solve_poses(
            features, lambda i: add_features(features[i], panoramas[i].photo, panoramas[i].mask, THOROUGH), report
        )
    if not solution.placed:
        raise UserError(f"{_names(panoramas)}: no two of these photos could be matched. {ADVICE}")
    for index in solution.placed:
        panoramas[index].pose = solution.poses[index]
    if lost := [each for each in panoramas if each.pose is None]:
        report.warning(f"{_names(lost)}: could not be placed among the other photos, and left out. {ADVICE}")
    placed, features = [panoramas[i] for i in solution.placed], [features[i] for i in solution.placed]
    level(placed, [each.lines for each in features], np.array([each.axes[:, 2] for each in features]))
    return placed


def _names(panoramas: list[Panorama]) -> str:
    return ", ".join(panorama.name for panorama in panoramas)
