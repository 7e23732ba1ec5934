"""Training examples: half of a photo, with its room stretched and its look changed."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats, Ints
from pantheon360.reconstruct.layout import single_view
from pantheon360.reconstruct.layout.single_view import ACROSS_X, ACROSS_Y, TOP

from .photos import Shot


class Example(NamedTuple):
    inputs: Floats  # [h, w, C]
    kinds: Ints  # [h/2, w/2], as are the rest
    targets: Floats  # for the network's mean of that kind
    structure: Floats


def make_example(shot: Shot, rng: Generator) -> Example:
    """Stretching a room along its walls keeps them flat (Sun et al. 2019, HorizonNet)."""
    rays = single_view.window_rays(int(rng.integers(single_view.WIDTH)))
    # The axes that a photo's lines give are a little off, and in a few rooms far off.
    errors = rng.normal(0, (0.008, 0.008, 0.4 if rng.random() < 0.06 else 0.015))
    true = sphere.rotate(rays, Rotation.from_rotvec(errors).as_matrix())
    stretch, overhead = np.exp(rng.normal(0.05, 0.28, 2)), np.exp(rng.triangular(-0.35, -0.1, 0.8))
    swapped, mirrored = rng.random() < 0.5, rng.choice([-1, 1], 2)
    level = (true[..., :2] * (mirrored / stretch))[..., :: -1 if swapped else 1]
    rise = true[..., 2] / np.where(true[..., 2] > 0, overhead, 1)
    taken = sphere.rotate(np.dstack([level, rise]).astype(np.float32), sphere.LEVEL.T)
    window = _as_shot(sphere.sample(shot.photo, taken), rng)

    places = sphere.rays_to_pixels(taken[::2, ::2] + taken[1::2, 1::2], shot.kinds.shape[1])
    rows, columns = np.rint(places[::-1]).astype(int)
    kinds, log_offsets, structure = (each[rows, columns % shot.kinds.shape[1]] for each in shot[1:])
    kinds = np.where(swapped & (kinds >= ACROSS_X), ACROSS_X + ACROSS_Y - kinds, kinds).astype(int)
    log_offsets = log_offsets + np.log([1, 1, overhead, *stretch])[kinds]
    ways = np.abs(sphere.normalized((rays[::2, ::2] + rays[1::2, 1::2])[..., :2])) + 1e-3
    facing = np.select([kinds == ACROSS_X, kinds == ACROSS_Y], [ways[..., 0], ways[..., 1]], 1)
    targets = log_offsets - np.log(facing) - single_view.USUAL_MEANS[kinds - TOP]
    return Example(single_view.network_inputs(window, rays), kinds, targets.astype("f"), structure.astype("f"))


def _as_shot(window: Bytes, rng: Generator) -> Bytes:
    """With uneven and coloured light, tone mapping, sharpening and noise. A few are untouched, and fewer are blank."""
    if (chance := rng.random()) < 0.1:
        return window if chance > 0.008 else np.full_like(window, rng.integers(256))

    def blotches(cells: int, channels: int) -> Floats:
        noise = rng.normal(0, 1, (cells, cells + cells // 3, channels)).astype(np.float32)
        return np.atleast_3d(cv2.resize(noise, window.shape[1::-1], interpolation=cv2.INTER_CUBIC))

    logs = np.log(window.astype(np.float32) + 3) - 5.0
    grey = (logs @ np.full(3, 1 / 3, np.float32))[..., None]
    colours = (logs - grey)[..., rng.permutation(3) if rng.random() < 0.3 else slice(3)]
    logs = (
        grey * rng.uniform(0.7, 1.5)
        + colours * rng.uniform(0.2, 1.5)
        + rng.normal(0, 0.2)
        + rng.normal(0, 0.05, 3).astype("f")
    )
    for cells, channels, strength in ((4, 1, 0.1), (4, 3, 0.035), (12, 1, 0.025), (45, 1, 0.01), (96, 1, 0.006)):
        logs += rng.exponential(strength) * blotches(cells, channels)
    soft = cv2.GaussianBlur(grey, (0, 0), 1.2)[..., None]
    logs += rng.uniform(-0.3, 0.6) * (grey - soft)
    return cv2.convertScaleAbs(np.exp(logs + 5.0))
