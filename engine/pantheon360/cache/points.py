"""A sample of a cache's surfaces as points, for display and for planning paths."""

from dataclasses import fields

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Floats, Ints
from pantheon360.cache.model import Points, View
from pantheon360.cache.tone import to_common
from pantheon360.pixels import Pixels

FLOAT32_REACH = 4096  # metres; up to here its steps are under half a millimetre


def position_type(positions: Floats) -> type:
    """float32, unless that is too coarse for `positions` [..., 3], as it is for map coordinates."""
    return np.float32 if np.abs(np.median(positions.reshape(-1, 3), 0)).max() < FLOAT32_REACH else np.float64


def view_points(view: View, pixels: Pixels, count: int) -> Points:
    """About `count` points at most, spread evenly over the sphere. Sky and what is masked give none."""
    assert pixels.distance is not None
    # Rows are thinned towards the poles, which leaves 2/pi of the grid's pixels.
    width = max(8, min(pixels.distance.shape[1], 2 * int(np.sqrt(np.pi * count) / 2)))
    distance = sphere.resize(pixels.distance, width, cv2.INTER_NEAREST_EXACT)
    passed = np.floor(np.arange(width + 1) * sphere.solid_angles(width))
    keep = (np.diff(passed) > 0) & (distance > 0)
    if pixels.mask is not None:
        keep &= sphere.resize(pixels.mask.astype(np.uint8) * 255, width) == 255
    rows, columns = np.nonzero(keep)
    metres = distance[keep]
    rays = sphere.pixels_to_rays(columns.astype(np.float32), rows.astype(np.float32), width)
    colours = to_common(sphere.resize(sphere.halved_towards(pixels.photo, width), width), view.exposure)[keep]
    confidence = np.ones_like(distance) if pixels.confidence is None else sphere.resize(pixels.confidence, width)
    return Points(
        sphere.to_world((rays * metres[:, None]).astype(position_type(view.pose[:3, 3])), view.pose),
        colours,
        metres * (2 * np.pi / width),
        confidence[keep],
    )


def shuffled(clouds: list[Points], count: int | None = None) -> Points:
    """The clouds as one, in a fixed random order so that any prefix is a fair sample; the first `count` of it."""
    order: Ints = np.random.default_rng(0).permutation(sum(len(cloud.radii) for cloud in clouds))[:count]
    parts = (np.concatenate([getattr(cloud, part.name) for cloud in clouds]) for part in fields(Points))
    return Points(*(part.take(order, 0) for part in parts))  # three times as quick as indexing
