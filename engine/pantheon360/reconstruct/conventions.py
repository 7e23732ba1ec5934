"""The conventions in which people write poses, and converting a whole file's once the photos have told which it is."""

from collections.abc import Callable

import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Floats
from pantheon360.events import Reporter
from pantheon360.reconstruct.scene import Panorama

_FLIP = sphere.make_pose(sphere.OPENCV_AXES, np.zeros(3))
AS_GIVEN = "camera-to-world matrices"
READINGS: dict[str, Callable[[Floats], Floats]] = {
    AS_GIVEN: lambda pose: pose,
    "world-to-camera matrices": np.linalg.inv,
    "matrices in OpenCV's camera axes": lambda pose: pose @ _FLIP,
    "world-to-camera matrices in OpenCV's camera axes": lambda pose: np.linalg.inv(pose) @ _FLIP,
}
SQUARE = np.cos(np.radians(15))  # how nearly the photos' up must lie along another axis than +Z


def convert_poses(panoramas: list[Panorama], reading: str, millimetres: bool, report: Reporter) -> None:
    """Make the given poses ours: camera to world, in Blender's camera axes and metres, with +Z up."""
    poses = {each: READINGS[reading](each.pose) for each in panoramas if each.pose is not None}
    changes, world = [reading] * (reading != AS_GIVEN) + ["millimetres"] * millimetres, np.eye(3)
    up = np.mean([pose[:3, :3] @ each.axes[:, 2] for each, pose in poses.items()], 0)
    if up[2] < SQUARE < abs(up[axis := int(np.abs(up).argmax())]):
        vertical, right = np.eye(3)[axis] * np.sign(up[axis]), np.eye(3)[int(axis == 0)]
        world = np.array([right, np.cross(vertical, right), vertical])
        changes.append(f"a world with {'+' if up[axis] > 0 else '-'}{'XYZ'[axis]} up")
    if changes:
        report.note(f"The photos show that the poses are given in {', and '.join(changes)}. They are converted.")
        for panorama, pose in poses.items():
            panorama.pose = sphere.make_pose(world @ pose[:3, :3], world @ pose[:3, 3] / (1000 if millimetres else 1))
