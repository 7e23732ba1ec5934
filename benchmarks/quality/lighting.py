"""Soft light that is fixed in the world: an irradiance volume with ambient occlusion."""

import numpy as np
from scipy import ndimage

from pantheon360.arrays import Floats

from .place import Place

DAYLIGHT = 3.0  # outside the windows, relative to a well-lit room


def irradiance_volume(place: Place) -> tuple[Floats, Floats, float]:
    """The volume [X, Y, Z, 4], the centre of its first cell [3], and a cell's size in metres.

    A surface with normal n receives channel 0, plus n dotted with the other three where that is positive.
    """
    if place.rooms:
        corners, margin, cell = np.concatenate([room.bounds for room in place.rooms]), np.full(3, 0.5), 0.1
    else:
        corners, margin, cell = np.array(place.spots), np.array([20, 20, 2.5]), 0.25
    low, high = corners.min(0) - margin, corners.max(0) + margin
    grid = np.stack(np.meshgrid(*map(np.arange, low, high, [cell] * 3), indexing="ij"), -1).astype(np.float32)

    def cells(bounds: Floats) -> tuple[slice, ...]:
        first, last = np.rint((bounds - low) / cell).astype(int)
        return tuple(map(slice, first.clip(0), (last + 1).clip(0)))

    volume = np.zeros((*grid.shape[:3], 4), np.float32)
    volume[...] = np.array([0.6, 0.15, 0.1, 0.4]) * (DAYLIGHT if place.rooms else 1)
    for room in place.rooms:
        inside = cells(room.bounds)
        volume[inside] = 0.5 * room.brightness, 0, 0, 0
        for lamp in room.lamps:
            towards = np.float32(lamp) - grid[inside]
            squared = (towards**2).sum(-1, keepdims=True) + 0.5
            power = room.brightness / len(room.lamps) ** 0.7
            volume[inside] += power * np.concatenate([0.3 / squared, 1.2 * towards / squared**1.4], -1)
    solid = np.zeros(grid.shape[:3], np.float32)
    for each in place.solids:
        solid[cells(each.bounds)] = 1
    volume *= (1.15 - 0.9 * ndimage.gaussian_filter(solid, 2.0, mode="nearest"))[..., None]
    return ndimage.uniform_filter(volume, (2, 2, 2, 1)), low - cell / 2, cell
