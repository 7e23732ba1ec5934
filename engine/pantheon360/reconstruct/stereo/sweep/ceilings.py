"""One ceiling for all the rooms that share it. The sweep places a plain one in pieces, each a few per cent off."""

from typing import NamedTuple

import numpy as np

from pantheon360.arrays import Floats, Mask
from pantheon360.reconstruct.stereo.segments import Segments

LEVEL = np.cos(np.radians(5))
SAME = 0.12  # the share of its height above the camera within which a piece belongs to a ceiling
PLAIN_SAY = 0.03  # what a piece counts for if nothing pins it


class Overhead(NamedTuple):
    """One photo's ceiling."""

    plain: Mask  # [S] its segments that nothing pins
    camera: float  # metres: the camera's Z
    height: float  # metres above the camera
    weight: float

    @staticmethod
    def of(segments: Segments, planes: Floats, pinned: Mask, pose: Floats) -> "Overhead":
        """`planes` [S, 3] are in the camera's axes. Matching has placed those that are `pinned` [S]."""
        inverses = planes @ pose[2, :3]
        if not (level := inverses > LEVEL * np.linalg.norm(planes, axis=1)).any():
            return Overhead(level, pose[2, 3], 0, 0)
        usual = np.quantile(inverses[level], 0.5, weights=segments.areas[level], method="inverted_cdf")
        pieces = level & (np.abs(inverses - usual) < SAME * usual)
        weights = (segments.areas * np.where(pinned, 1, PLAIN_SAY))[pieces]
        return Overhead(pieces & ~pinned, pose[2, 3], np.average(1 / inverses[pieces], weights=weights), weights.sum())


def with_shared_ceiling(planes: Floats, own: Overhead, everyone: list[Overhead]) -> Floats:
    """`planes` [S, 3], with `own`'s plain pieces at the mean height of the ceilings that are about as high."""
    if not own.plain.any():
        return planes
    heights = np.array([each.camera + each.height for each in everyone]) - own.camera
    weights = [each.weight for each in everyone] * (np.abs(heights - own.height) < SAME * own.height)
    moved = planes.copy()
    moved[own.plain] /= np.linalg.norm(planes[own.plain], axis=1, keepdims=True) * np.average(heights, weights=weights)
    return moved
