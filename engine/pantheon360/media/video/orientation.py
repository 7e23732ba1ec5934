"""How a player turns a video's stored picture: by its display matrix, and then by its spherical pose."""

import struct
from dataclasses import dataclass
from functools import lru_cache

import av
import numpy as np
from av.sidedata.sidedata import Type

from pantheon360 import sphere
from pantheon360.arrays import Array, Floats

Pose = tuple[float, float, float]  # yaw to the right, pitch up and roll clockwise, in degrees, as FFmpeg defines them
NO_POSE: Pose = (0, 0, 0)


@dataclass(frozen=True)
class Orientation:
    transposed: bool = False
    steps: tuple[int, int] = (1, 1)  # through the rows and the columns, after transposing; -1 flips
    pose: Pose = NO_POSE

    def turn_picture(self, picture: Array) -> Array:
        turned = picture.swapaxes(0, 1) if self.transposed else picture
        return np.ascontiguousarray(turned[:: self.steps[0], :: self.steps[1]])

    def turn_sphere(self, panorama: Array, interpolation: int) -> Array:
        if self.pose == NO_POSE:
            return panorama
        return sphere.fetch(panorama, *_stored_positions(self.pose, panorama.shape[1]), interpolation)


def read_orientation(frame: av.VideoFrame) -> Orientation:
    transposed, steps, pose = False, (1, 1), NO_POSE
    if Type.DISPLAYMATRIX in frame.side_data:
        # A stored pixel (x, y) is shown at (a x + c y, b x + d y).
        a, b, _, c, d = struct.unpack_from("5i", bytes(frame.side_data[Type.DISPLAYMATRIX]))
        transposed = abs(b) > abs(a)
        down, across = (b, c) if transposed else (d, a)
        steps = (-1 if down < 0 else 1, -1 if across < 0 else 1)
    if Type.SPHERICAL in frame.side_data:
        _, yaw, pitch, roll = struct.unpack_from("4i", bytes(frame.side_data[Type.SPHERICAL]))
        pose = (yaw / 2**16, pitch / 2**16, roll / 2**16)
    return Orientation(transposed, steps, pose)


def pose_rotation(pose: Pose) -> Floats:
    """[3, 3] from the stored sphere's camera axes to the viewer's."""
    yaw, pitch, roll = np.radians(pose)
    cos, sin = np.cos(roll), np.sin(roll)
    return sphere.look(yaw, pitch) @ np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])


@lru_cache(2)
def _stored_positions(pose: Pose, width: int) -> tuple[Floats, Floats]:
    return sphere.rays_to_pixels(sphere.rotate(sphere.ray_grid(width), pose_rotation(pose).T), width)
