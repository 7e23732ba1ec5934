"""What a network reads from one photo of a room: each pixel's kind of surface, and how far off its plane is.

Lengths are in camera heights. `benchmarks.single_view_training` makes the weights.
"""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from scipy import special

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats
from pantheon360.reconstruct import unet
from pantheon360.reconstruct.shapes import log_levels

# Kinds of surface. A top faces up and is not the floor; the last two are upright, across one of the room's axes.
FLOOR, TOP, UNDERSIDE, ACROSS_X, ACROSS_Y = range(5)
# The network's outputs. Each kind but the floor has a mean and a spread.
KINDS, MEANS, SPREADS, STRUCTURE, OUTPUTS = slice(5), slice(5, 9), slice(9, 13), 13, 14
# Added to the means, which are logarithms: of a level plane's height, and of the level way to an upright one.
USUAL_MEANS = np.array([-0.5, -0.5, 0.5, 0.5], np.float32)
USUAL_LOG_SPREAD, SPREAD_RANGE = -2.0, 2.0
SHAPE = unet.Shape((24, 48, 72, 96), ((1, 1), (1, 1), (1, 1), (2, 0)), OUTPUTS)
WEIGHTS = Path(__file__).with_name("single_view.npz")
WIDTH = 256
ROWS, COLUMNS = slice(16, 112), 128  # of a window; the poles are left out
FLOOR_SPREAD = 0.02
SURE_SPREADS = (0.17, 0.33)  # most real rooms have less than the first, and noise has more than the second


@dataclass(frozen=True)
class Surfaces:
    """Along some rays. The last axis goes by kind."""

    chances: Floats  # [..., 5] which sum to 1
    log_inverses: Floats  # [..., 5] the logarithm of the inverse distance along the ray, if it is of that kind
    spreads: Floats  # [..., 5] the scale of that logarithm's error
    structure: Floats  # [...] the chance that it is a wall, the floor or the ceiling, and no furniture

    @property
    def likeliest(self) -> Floats:
        """[...] one log inverse distance, mostly that of the likeliest kind."""
        weights = self.chances**2
        return (weights * self.log_inverses.clip(-3)).sum(-1) / weights.sum(-1)


@dataclass(frozen=True)
class SingleView:
    outputs: Floats  # [WIDTH/4, WIDTH/2, OUTPUTS] as the level camera sees them

    @staticmethod
    def of(photo: Bytes) -> "SingleView":
        """`photo` [H, W, 3] is level and faces a wall. Each direction lies in two windows."""
        band, starts = sphere.resize(photo, WIDTH)[ROWS], range(0, WIDTH, COLUMNS // 2)
        inputs = [network_inputs(np.roll(band, -start, 1)[:, :COLUMNS], window_rays(start)) for start in starts]
        places, outputs = np.arange(COLUMNS // 2), np.zeros((len(band) // 2, WIDTH // 2, OUTPUTS), np.float32)
        fading = np.sin(np.pi * (places[:, None] + 0.5) / len(places)) ** 2
        for start, window in zip(starts, unet.run(SHAPE, unet.trained(WEIGHTS), np.array(inputs)), strict=True):
            outputs[:, (start // 2 + places) % (WIDTH // 2)] += fading * window
        return SingleView(np.pad(outputs, [(ROWS.start // 2,) * 2, (0, 0), (0, 0)], "edge"))

    @cached_property
    def certainty(self) -> float:
        """From 0 to 1, by the spreads around the horizon. They are wide in what is unlike any room that it knows."""
        guessed = self.along(sphere.ray_grid(WIDTH // 2)[WIDTH // 12 : WIDTH // 6])
        upright = guessed.chances[..., ACROSS_X:] + 1e-6
        return float(np.interp(np.average(guessed.spreads[..., ACROSS_X:], weights=upright), SURE_SPREADS, (1, 0)))

    def along(self, rays: Floats) -> Surfaces:
        """For unit `rays` [..., 3] in the level camera's axes."""
        rays = rays.astype(np.float32)
        outputs = sphere.sample(self.outputs, rays.reshape(-1, *rays.shape[-2:])).reshape(*rays.shape[:-1], OUTPUTS)
        level, rise = np.hypot(rays[..., :1], rays[..., 2:]), rays[..., 1:2]
        facing = np.concatenate([-rise, -rise, rise, level, level], -1).clip(1e-3)
        offsets = np.insert(outputs[..., MEANS] + USUAL_MEANS, FLOOR, 0, -1)
        spreads = np.exp(outputs[..., SPREADS].clip(-SPREAD_RANGE, SPREAD_RANGE) + USUAL_LOG_SPREAD)
        return Surfaces(
            special.softmax(outputs[..., KINDS], -1),
            np.log(facing) - offsets,
            np.insert(spreads, FLOOR, FLOOR_SPREAD, -1),
            special.expit(outputs[..., STRUCTURE]),
        )


def window_rays(start: int) -> Floats:
    """[96, COLUMNS, 3] in the room's axes, for the window from column `start` of a level photo that looks along Y."""
    return sphere.rotate(np.roll(sphere.ray_grid(WIDTH)[ROWS], -start, 1)[:, :COLUMNS], sphere.LEVEL)


def appearance(window: Bytes) -> Floats:
    """[h, w, 5] from a photo [h, w, 3] or a part of one: its brightness, two tints, and its detail at two scales."""
    logs = log_levels(window)
    grey = logs @ np.full(3, 1 / 3, np.float32)
    tint = logs[..., ::2] - logs[..., 1:2]
    # White on white has to count nearly as much as black on white.
    detail = [
        np.tanh((grey - cv2.GaussianBlur(grey, (0, 0), sigma)) / scale) for sigma, scale in ((1, 0.04), (4, 0.25))
    ]
    return np.dstack([2 * (grey - grey.mean()), np.tanh(5 * (tint - tint.mean((0, 1)))), *detail])


def network_inputs(window: Bytes, rays: Floats) -> Floats:
    """[h, w, 12] from part of a photo [h, w, 3] and its `rays` [h, w, 3]."""
    x, y, z = np.moveaxis(rays, -1, 0)
    level = np.hypot(x, y)
    places = [
        2 * z,
        np.log(level / (np.abs(z) + 0.03)),
        *(np.log(np.abs(each) / level + 0.05) + 0.5 for each in (x, y)),
    ]
    turns = 2 * x * y / level**2, (x * x - y * y) / level**2
    return np.dstack([appearance(window), *places, *turns, np.ones_like(z)]).astype(np.float32)
