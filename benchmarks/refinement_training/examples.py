"""Training examples: a lesson with new faults and fewer sources, and windows of it."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from pantheon360 import sphere
from pantheon360.arrays import Floats
from pantheon360.reconstruct.stereo.orientation import log_brightness, tangent_planes
from pantheon360.reconstruct.stereo.refinement.estimate import WIDTH, Estimate, to_nearness
from pantheon360.reconstruct.stereo.refinement.inputs import ALONG_X, TINTS, prepare
from pantheon360.reconstruct.stereo.refinement.network import ROWS

from .lessons import Lesson

WINDOW = 192, 128  # rows and columns


class Example(NamedTuple):
    """Each is [C, h, w]."""

    inputs: Tensor
    candidates: Tensor
    ways: Tensor
    facings: Tensor  # 1 for the room's axis that the true surface lies most nearly across
    truth: Tensor  # as nearness
    weights: Tensor


def make_example(lesson: Lesson, rng: Generator | None = None) -> Example:
    """Without `rng`, the lesson is left as it is."""
    own, hunches, others, surfaces, truth = lesson
    kept = np.arange(len(others))
    if rng and rng.random() < 0.25:
        kept = rng.permutation(kept)[: rng.integers(len(kept)) + 1]
    if rng and rng.random() < 0.5:
        own = _damaged(own, truth, rng)
    inputs, offer = prepare(own, hunches, [others[each] for each in kept], [surfaces[each] for each in kept])
    normals = sphere.rotate(tangent_planes(truth, sphere.ray_grid(WIDTH)), hunches.axes.T)
    facings = np.abs(normals).argmax(-1) == np.arange(3)[:, None, None]
    # A wrong distance shows most where there is something to see.
    grey = log_brightness(sphere.resize(own.photo, WIDTH))
    texture = sphere.blur(np.abs(grey - sphere.blur(grey, 2)), 3)
    weights = own.usable * sphere.solid_angles(WIDTH) * (0.5 + 2 * texture / (texture + 0.06))
    maps = *offer, facings, to_nearness(truth, hunches.height)[None], weights[None]
    packed = torch.from_numpy(inputs).bfloat16().permute(1, 2, 0).contiguous().permute(2, 0, 1)
    return Example(packed, *(torch.from_numpy(each.astype(np.float32)) for each in maps))


def _noise(rng: Generator, cells: int) -> Floats:
    return sphere.resize(rng.standard_normal((cells, 2 * cells), np.float32), WIDTH, cv2.INTER_CUBIC)


def _damaged(own: Estimate, truth: Floats, rng: Generator) -> Estimate:
    """With parts made right, outlines frayed and patches moved, or its faults would be learned by heart."""
    inverse, sureness = own.inverse.copy(), own.sureness.copy()
    if rng.random() < 0.3:
        inverse = np.where(_noise(rng, 5) > 0.3, truth, inverse)
    if rng.random() < 0.6:
        cells, strength = int(rng.integers(12, 70)), rng.uniform(0.4, 1.6)
        rows, columns = (each + strength * _noise(rng, cells) for each in np.indices(inverse.shape, np.float32))
        moved = sphere.fetch(inverse, columns, rows, cv2.INTER_NEAREST)
        inverse = np.where(np.abs(moved - inverse) > 0.1 * inverse, moved, inverse)
    photo = sphere.resize(own.photo, WIDTH)
    for _ in range(rng.poisson(6)):
        x, y, radius = int(rng.integers(WIDTH)), int(rng.normal(135, 40) % len(photo)), int(3 + rng.exponential(12))
        marks, likeness = np.full(np.add(inverse.shape, 2), 2, np.uint8), (int(rng.uniform(5, 40)),) * 3
        cv2.circle(marks, (x + 1, y + 1), radius, 0, -1)
        cv2.floodFill(photo, marks, (x, y), 0, likeness, likeness, cv2.FLOODFILL_MASK_ONLY | cv2.FLOODFILL_FIXED_RANGE)
        patch = sphere.erode(sphere.dilate(marks[1:-1, 1:-1] == 1, 1), 1)
        start = inverse[patch] if rng.random() < 0.5 else inverse[y, x]
        inverse[patch] = start * np.exp(rng.normal(0, rng.choice([0.06, 0.3])))
        sureness[patch] *= rng.random() < 0.3
    return replace(own, inverse=inverse, sureness=sureness)


def window_of(example: Example, rng: Generator) -> Example:
    """It may be mirrored, or have the room's two level axes swapped, and it has other colours."""
    top, left = rng.integers((ROWS.start, 0), np.subtract((ROWS.stop, WIDTH), WINDOW), endpoint=True)
    maps = [each[:, top : top + WINDOW[0], left : left + WINDOW[1]] for each in example]
    mirrored = rng.random() < 0.5
    window = Example(*(each.flip(2) if mirrored else each.clone() for each in maps))
    if rng.random() < 0.5:
        for values, first in [*((window.inputs, each) for each in ALONG_X), (window.ways, 0), (window.facings, 0)]:
            values[first : first + 2] = values[first : first + 2].flip(0)
    tints = torch.complex(*window.inputs[TINTS].float()) * rng.uniform(0.5, 1.3) * np.exp(2j * np.pi * rng.random())
    window.inputs[TINTS] = torch.stack([tints.real, tints.imag])
    window.inputs[0] *= rng.uniform(0.6, 1.4)
    return window
