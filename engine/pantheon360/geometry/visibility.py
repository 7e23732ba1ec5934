"""What one panorama's points look like from another."""

import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Array, Bytes, Floats, Mask
from pantheon360.kernels.jit import (
    HALF,
    ONE,
    TINY,
    clamp,
    dot,
    f32,
    in_parallel,
    index,
    kernel,
    move,
    pixel_ray,
    project,
    read_motion,
)

UNSEEN = 0.4  # the confidence of a point that no other photo sees
LEEWAY = 0.05  # the share of its distance by which a point may be too near, before another photo counts against it


@dataclass(frozen=True)
class Reprojection:
    """Maps [h, w] over the first panorama."""

    columns: Floats  # where each point lies in the second, at the first's size
    rows: Floats
    gap: Floats  # pixels of parallax by which it stands in front of (positive) or behind the second's surface
    leverage: Floats  # 1 where its distance shows best from the second; 0 along the line between the two
    nearness: Floats  # its distance from the first over that from the second


def sight(inverse: Floats, pose: Floats, other_inverse: Floats, other_pose: Floats) -> Reprojection:
    """Inverse distances are [h, w] in 1/m, of one size."""
    maps = np.empty((5, *inverse.shape), np.float32)
    _sight(inverse, other_inverse, sphere.relative(pose, other_pose), sphere.angle_table(inverse.shape[1]), maps)
    return Reprojection(*maps)


@kernel
def _sight(inverse: Floats, other: Floats, to_other: Floats, angles: Floats, maps: Any) -> None:
    height, width = inverse.shape
    motion = read_motion(to_other)
    baseline = math.sqrt(dot(motion[3], motion[3])) + TINY
    pixel = f32(2 * math.pi / width) / baseline
    for y in range(height):
        columns, rows, gaps, leverages, nearnesses = maps[0, y], maps[1, y], maps[2, y], maps[3, y], maps[4, y]
        # Apart from the loop that reads the other map, this one vectorises.
        for x in range(width):
            point = move(motion, pixel_ray(angles, x, y), inverse[y, x])
            u, v = project(point)
            length = math.sqrt(dot(point, point)) + TINY
            ahead = dot(point, motion[3]) / (length * baseline)
            columns[x], rows[x] = u * f32(width) - HALF, v * f32(height) - HALF
            gaps[x], leverages[x] = inverse[y, x] / length, math.sqrt(abs(ONE - ahead * ahead))
            nearnesses[x] = ONE / length
        for x in range(width):
            # The nearest of the four distances around, since a slanted surface changes within a pixel.
            right, bottom, own = np.int32(columns[x] + ONE), np.int32(rows[x] + ONE), gaps[x]
            sides = (
                index(clamp(right - 1 if right > 0 else width - 1, 0, width - 1)),
                index(right * (0 < right < width)),
            )
            gap = f32(1e9)
            for corner in range(4):
                seen = other[index(clamp(bottom - 1 + corner // 2, 0, height - 1)), sides[corner % 2]]
                gap = own - seen if abs(own - seen) < abs(gap) else gap
            gaps[x] = gap / (pixel + f32(0.01) * own)


def neighbours(poses: Floats, most: int) -> list[list[int]]:
    """For each of `poses` [N, 4, 4], the `most` nearest others that stand apart from it."""
    gaps = np.linalg.norm(poses[:, None, :3, 3] - poses[:, :3, 3], axis=-1)
    # Not the largest gap, which one far photo would set.
    apart = gaps > 1e-3 * np.median(np.sort(gaps, 1)[:, min(3, len(gaps) - 1)])
    return [
        [j for j in np.argsort(row, kind="stable").tolist() if ok[j]][:most]
        for row, ok in zip(gaps, apart, strict=True)
    ]


def confidences(
    photos: list[Bytes], inverses: list[Floats], usable: list[Mask], poses: Floats, nearby: dict[int, list[int]]
) -> dict[int, Floats]:
    """How far each point [h, w] is borne out, from 0 to 1. Maps are of one size, and exposures are matched.

    Each photo that `nearby` names is judged by those that it lists.

    Near 1, another photo has the same surface and colour there. At UNSEEN none can tell. Below that, another photo
    sees through the point: it is a floater, the rim of a thing that stereo made too fat, or someone who moved.
    """

    def of(view: int) -> Floats:
        support, clashes, alike, opposed = np.zeros((4, *inverses[view].shape), np.float32)
        soft, farther = cv2.blur(photos[view], (7, 7)), inverses[view] * np.float32(1 - LEEWAY)
        for other in nearby[view]:
            seen = sight(inverses[view], poses[view], inverses[other], poses[other])
            visible = sphere.fetch(usable[other].view(np.uint8), seen.columns, seen.rows, cv2.INTER_NEAREST)
            theirs = sphere.fetch(photos[other], seen.columns, seen.rows)
            unlike = np.clip((colour_difference(photos[view], theirs) - 12) / 25, 0, 1)
            support = np.maximum(support, visible * (np.abs(seen.gap) < 1.5) * (1 - unlike / 2))
            # To a photo that sees a wall at a glancing angle, a finger's breadth is a long way.
            gap = np.minimum(seen.gap, sight(farther, poses[view], inverses[other], poses[other]).gap)
            clashes += visible * np.clip(gap - 1.5, 0, 1) * (0.3 + 0.7 * unlike)
            # Blurred, a texture that is slightly out of place still matches, and a passer-by does not.
            changed = np.clip(colour_difference(soft, cv2.blur(theirs, (7, 7))) / 30 - 1, 0, 1)
            in_view = visible * (seen.gap > -1.5)
            alike, opposed = np.maximum(alike, in_view * (1 - changed)), np.maximum(opposed, in_view * changed)
        clashes += opposed * (1 - alike)
        return sphere.blur((UNSEEN + (1 - UNSEEN) * support) * np.exp(-2.5 * clashes * (1 - support / 2)), 0.7)

    return dict(zip(nearby, in_parallel(of, nearby), strict=True))


def colour_difference(first: Array, second: Array) -> Floats:
    """The largest difference [h, w] in any channel of two 8-bit images."""
    red, green, blue = cv2.split(cv2.absdiff(first, second))
    return np.maximum(np.maximum(red, green), blue).astype(np.float32)
