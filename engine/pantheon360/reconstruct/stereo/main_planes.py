"""The floors, ceilings and walls that many sure points lie on."""

import numpy as np
import scipy  # which loads `signal` on use, since that takes half a second
from scipy import ndimage

from pantheon360.arrays import Floats

BINS = 1200
MOST_PLANES = 20
LEAST_SHARE = 0.001


def find_main_planes(points: Floats, normals: Floats, distances: Floats, axes: Floats) -> Floats:
    """Planes [K, 4] (unit normal n and offset d, with n·x = d) across `axes` [3, 3], the best supported first.

    `points` and `normals` [N, 3] are in the world, and `distances` [N] are the points' from their cameras.
    """
    if len(points) < 20:
        return np.zeros((0, 4))
    found, ends, reach = [], [], float(np.median(distances))
    for axis in axes.T:
        # Edges on blank walls have the right distance but any normal, so every point has some say.
        weights = 0.2 + (np.abs(normals @ axis) > 0.95)
        offsets = points @ axis
        # A blank ceiling has no points of its own: it is where the walls end.
        ends += [np.append(axis, offset) for offset in np.quantile(offsets, [0.002, 0.01, 0.99, 0.998])]
        middle = np.median(offsets)
        # Bins widen with distance, as stereo's error does.
        spread = np.arcsinh((offsets - middle) / reach)
        votes, edges = np.histogram(spread, BINS, (-3, 3), weights=weights)
        votes = ndimage.gaussian_filter1d(votes, 1.5)
        peaks, shape = scipy.signal.find_peaks(votes, prominence=LEAST_SHARE * len(points) / 4)
        for peak, prominence in zip(peaks, shape["prominences"], strict=True):
            near = np.abs(spread - (edges[peak] + edges[peak + 1]) / 2) < 3 * 6 / BINS
            if near.any():
                found.append((prominence, _fit(points[near], axis, reach)))
    found.sort(key=lambda each: -each[0])
    return np.array([plane for _, plane in found[:MOST_PLANES]] + ends)


def _fit(points: Floats, axis: Floats, reach: float) -> Floats:
    """The plane through `points`, leaning from `axis` only as far as their spread bears out."""
    centre = np.median(points, 0)
    across = points - centre - np.outer((points - centre) @ axis, axis)
    heights, weights = (points - centre) @ axis, np.ones(len(points))
    design = np.column_stack([across, np.ones(len(points))])
    for _ in range(4):
        stiffness = np.diag([1, 1, 1, 0]) * (0.1 * reach) ** 2 * weights.sum()
        slope = np.linalg.solve((design.T * weights) @ design + stiffness, (design.T * weights) @ heights)
        weights = 1 / (1 + ((heights - design @ slope) / (0.003 * reach)) ** 2)
    normal = axis - slope[:3]
    return np.append(normal, normal @ centre + slope[3]) / np.linalg.norm(normal)


def in_camera(planes: Floats, pose: Floats) -> Floats:
    """World `planes` [K, 4] as vectors [K, 3] whose dot product with a ray is the inverse distance along it."""
    offsets = planes[:, 3] - planes[:, :3] @ pose[:3, 3]
    clear = np.abs(offsets) > 1e-6
    return planes[clear, :3] @ pose[:3, :3] / offsets[clear, None]
