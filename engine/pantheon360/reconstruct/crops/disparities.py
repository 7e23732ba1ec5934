"""Joining crops of inverse depth, each with a scale and a shift of its own, into one seamless map."""

import numpy as np
from scipy.optimize import least_squares
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from pantheon360 import sphere
from pantheon360.arrays import Floats, Mask
from pantheon360.reconstruct.crops.cutting import Crops, sharpened
from pantheon360.reconstruct.crops.overlaps import Overlaps, find_overlaps

CROPS = Crops(518, ((0, 8), (-60, 4), (60, 4)))
SKY = 0.005  # share of a crop's largest value, under which the network means sky
FARTHEST = 200  # times the typical distance
MOST_SAMPLES = 8000


def fuse_disparities(crops: Crops, disparities: Floats, usable: Mask, up: Floats) -> Floats | None:
    """Inverse distances [H, W] up to one scale, with 0 for the sky; None if the crops show no surface in common.

    `disparities` and `usable` are [K, S, S], and `up` [3] is in the panorama's axes.
    """
    peaks = disparities.max((1, 2))
    relative = disparities / np.maximum(peaks, 0.1 * np.median(peaks) + 1e-20)[:, None, None]
    solid = relative > SKY
    overlaps = find_overlaps(crops, relative, solid & usable)
    if not overlaps.crops.size:
        return None
    # A crop that shares no surface with the rest, such as one of clouds, has no scale.
    links = coo_array((np.ones(overlaps.crops.shape[1]), tuple(overlaps.crops)), shape=(len(peaks),) * 2)
    parts = connected_components(links, directed=False)[1]
    joined = parts == np.bincount(parts[overlaps.crops[0]]).argmax()
    scales, shifts = _align(overlaps, joined)[..., None, None]
    solid &= joined[:, None, None]
    # Where the network ran down to zero on a far wall, any crop that did not is more reliable.
    weights = (solid + 1e-3) * joined[:, None, None]
    inverse = np.maximum(crops.blend(scales * relative + shifts, weights), 1 / FARTHEST)
    sky = sphere.joined_to(crops.share(solid) < 0.5, sphere.ray_grid(crops.width) @ up > 0)
    return sharpened(np.where(sky, np.float32(0), inverse))


def _align(overlaps: Overlaps, joined: Mask) -> Floats:
    """Scales and shifts [2, K] under which the `joined` [K] crops agree, with a typical inverse distance of 1.

    Even a shift common to all crops is ruled out, since each measures depth along an axis of its own.
    """
    (samples,) = np.nonzero(joined[overlaps.crops[0]])
    samples = samples[:: len(samples) // MOST_SAMPLES + 1]
    which, values, cosines = overlaps.crops[:, samples], overlaps.values[:, samples], overlaps.cosines[:, samples]

    def residuals(unknowns: Floats) -> Floats:
        log_scales, shifts = unknowns.reshape(2, -1)
        first, second = cosines * np.exp(log_scales[which]) * (values + shifts[which])
        # Measured against its own size, no part of the scene gains by shrinking.
        size = np.abs(first) + np.abs(second)
        return np.concatenate(
            [(first - second) / (size + 0.1 * size.mean()), [np.log(size.mean() / 2)], 1e-3 * unknowns]
        )

    start = np.repeat([0.0, 0.1], len(joined))
    rough = least_squares(residuals, start, max_nfev=20).x
    log_scales, shifts = least_squares(residuals, rough, loss="cauchy", f_scale=0.02, max_nfev=20).x.reshape(2, -1)
    return (np.exp(log_scales) * [np.ones_like(shifts), shifts]).astype(np.float32)
