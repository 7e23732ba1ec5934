"""Samples of the directions that two crops both see, for bringing the crops into agreement."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from pantheon360.arrays import Floats, Ints, Mask
from pantheon360.reconstruct.crops.cutting import Crops

WIDTH = 192  # of the sphere on which they are sampled
LEAST_SAMPLES = 12


@dataclass(frozen=True)
class Overlaps:
    crops: Ints  # [2, M] which two crops
    values: Floats  # [2, M] their maps there
    cosines: Floats  # [2, M] to their axes


def find_overlaps(crops: Crops, maps: Floats, valid: Mask) -> Overlaps:
    """`maps` and `valid` are [K, S, S]."""
    spread = crops.spread(np.where(valid, maps, np.nan).astype(np.float32), WIDTH)
    values, cosines, feathers = np.array(list(spread)).reshape(len(maps), 3, -1).transpose(1, 0, 2)
    inside = np.isfinite(values) & (feathers > 0.01)
    found = [np.zeros((3, 0), int)]
    for pair in combinations(range(len(maps)), 2):
        (shared,) = np.nonzero(inside[pair[0]] & inside[pair[1]])
        if len(shared) >= LEAST_SAMPLES:
            found.append(np.array(np.broadcast_arrays(*pair, shared)))
    *pairs, pixels = np.hstack(found)
    which = np.array(pairs)
    return Overlaps(which, values[which, pixels].astype(float), cosines[which, pixels].astype(float))
