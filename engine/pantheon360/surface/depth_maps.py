"""The depth maps of one group of views, packed for kernels."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats, Ints, Mask
from pantheon360.kernels.jit import HALF, ONE, TINY, Vector, clamp, dot, f32, inline, move, project, read_motion
from pantheon360.pixels import Pixels

WIDTH_STEP = 64  # pixels; a map's width is a multiple of it
FARTHEST = 60  # times a view's median distance, beyond which things count as sky
BEYOND = 2.5  # the same, for what shows through a window
NEIGHBOURS = 24  # views that are asked about one place
LEAST_WEIGHT = 0.03  # of a pixel with no confidence: it still beats knowing nothing


@dataclass(frozen=True)
class DepthMap:
    inverse: Floats  # [h, w] float32 1/m; 0 is sky
    weight: Bytes  # [h, w] confidence from 1 to 255, and 0 where masked
    pose: Floats  # [4, 4] camera to the group's own axes, whose origin is near enough for float32


class PackedMaps(NamedTuple):
    inverse: Floats  # [P] all maps' pixels in a row
    weight: Bytes  # [P]
    starts: Ints  # [N] each map's first pixel
    widths: Ints  # [N]
    to_camera: Floats  # [N, 4, 4] float32
    centres: Floats  # [N, 3] float32 metres
    neighbours: Ints  # [N, K] the nearest views of each, which include it


def depth_map(pixels: Pixels, pose: Floats, widest: int, cameras: Floats) -> DepthMap:
    """`cameras` [N, 3] are those of the view's group, in the axes of `pose`."""
    assert pixels.distance is not None
    width = max(min(widest, pixels.distance.shape[1]) // WIDTH_STEP, 1) * WIDTH_STEP
    inverse = resize_inverse(sphere.inverted(pixels.distance), width)
    usable = sphere.resize_mask(pixels.mask, width)
    if (solid := inverse[usable & (inverse > 0)]).size:
        usual = float(np.median(solid[::7]))
        inverse[inverse < usual / FARTHEST] = 0
        inverse[_out_of_the_window(inverse, pose, cameras, BEYOND / usual)] = 0
    confidence = 1.0 if pixels.confidence is None else sphere.resize(pixels.confidence, width)
    weight = (255 * np.maximum(confidence, LEAST_WEIGHT) * usable).astype(np.uint8)
    return DepthMap(inverse, weight, pose)


def _out_of_the_window(inverse: Floats, pose: Floats, cameras: Floats, reach: float) -> Mask:
    """What a view under a ceiling sees through an opening, over `reach` metres from every camera.

    It is too thinly measured to be a surface, and would stand round the rooms in shards.
    """
    rays = sphere.ray_grid(width := inverse.shape[1])
    if (inverse[rays @ pose[2, :3] > 0.7] == 0).mean() > 0.1:
        return np.zeros(inverse.shape, bool)
    walls = ndimage.grey_closing(inverse, (1, width // 4 + 1), mode="wrap")
    outside = (inverse > 0) & (inverse < np.minimum(walls / 2, 1 / reach))
    outside[outside] = KDTree(cameras).query(sphere.to_world(rays[outside] / inverse[outside, None], pose))[0] > reach
    return outside


def shifted(pose: Floats, origin: Floats) -> Floats:
    """`pose` [4, 4] in axes that start at `origin` [3]."""
    return sphere.make_pose(pose[:3, :3], pose[:3, 3] - origin)


def resize_inverse(inverse: Floats, width: int) -> Floats:
    """Inverse distances [width/2, width], interpolated within a surface but never across a depth edge."""
    nearest, linear = (sphere.resize(inverse, width, kind) for kind in (cv2.INTER_NEAREST_EXACT, cv2.INTER_LINEAR))
    return np.where(np.abs(linear - nearest) < 0.02 * nearest, linear, nearest)


def pack(maps: list[DepthMap]) -> PackedMaps:
    poses = np.array([each.pose for each in maps])
    ranks = list(range(1, min(NEIGHBOURS, len(maps)) + 1))
    neighbours = KDTree(poses[:, :3, 3]).query(poses[:, :3, 3], ranks)[1]
    return PackedMaps(
        np.concatenate([each.inverse.ravel() for each in maps]),
        np.concatenate([each.weight.ravel() for each in maps]),
        np.cumsum([0] + [each.inverse.size for each in maps[:-1]], dtype=np.int64),
        np.array([each.inverse.shape[1] for each in maps], np.int64),
        np.linalg.inv(poses).astype(np.float32),
        poses[:, :3, 3].astype(np.float32),
        np.ascontiguousarray(neighbours, np.int64),
    )


@inline
def observe(maps: PackedMaps, view: int, point: Vector) -> tuple[Any, Any, Any, Any, Any]:
    """What a view holds in the direction of `point`.

    Returns the point's own inverse distance; the least, the interpolated and the greatest of the four around it;
    and their least weight, from 0 to 1.
    """
    ray = move(read_motion(maps.to_camera[view]), point, ONE)
    u, v = project(ray)
    width = maps.widths[view]
    x, y = u * f32(width) + HALF, v * f32(width // 2) + HALF
    right, bottom = np.int64(x), np.int64(y)
    across, down = x - f32(right), y - f32(bottom)
    columns = (right - 1 if right > 0 else width - 1), (right if right < width else 0)
    least, mean, greatest, weight = f32(1e20), f32(0), f32(0), f32(255)
    for corner in range(4):
        at = maps.starts[view] + clamp(bottom - 1 + corner // 2, 0, width // 2 - 1) * width + columns[corner % 2]
        seen = maps.inverse[at]
        mean += seen * (across if corner % 2 else ONE - across) * (down if corner // 2 else ONE - down)
        least, greatest, weight = min(least, seen), max(greatest, seen), min(weight, f32(maps.weight[at]))
    return ONE / math.sqrt(dot(ray, ray) + TINY), least, mean, greatest, weight * f32(1 / 255)


@inline
def row(table: Floats, number: Any) -> Vector:
    return table[number, 0], table[number, 1], table[number, 2]
