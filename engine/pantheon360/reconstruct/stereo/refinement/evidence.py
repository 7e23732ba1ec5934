"""What the other photos say of each candidate."""

import math
from typing import Any

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats, Ints
from pantheon360.cache.tone import in_tones_of
from pantheon360.kernels.jit import (
    ONE,
    TINY,
    ZERO,
    byte,
    clamp,
    dot,
    f32,
    index,
    kernel,
    move,
    pixel_ray,
    project,
    read_motion,
)
from pantheon360.reconstruct.stereo.cube import colour_gap
from pantheon360.reconstruct.stereo.orientation import log_brightness
from pantheon360.reconstruct.stereo.refinement.candidates import LEAST_SURENESS
from pantheon360.reconstruct.stereo.refinement.estimate import FAR, WIDTH, Estimate

SEEN, MISMATCH, AGREED, PIERCED = range(4)
COLOUR_SPREAD, DETAIL_SPREAD = f32(18), f32(40)  # levels at which a mismatch counts half
SAME, SURELY_APART = f32(0.03), f32(0.12)  # in nearness
LOOKS_WIDTH = 2 * WIDTH  # so that the nearest pixel will do for one in between


def gather_evidence(own: Estimate, height: float, inverses: Floats, others: list[Estimate]) -> Floats:
    """[4, K, H, W] for the candidates' `inverses` [K, H, W] in 1/m, each about 0 to 1.

    It is how well the others see the point, how unlike it looks there, and how surely they have a surface on it or
    see through it.
    """
    sums, looks = np.zeros((4, *inverses.shape), np.float32), np.ascontiguousarray(_looks(own.photo)[::2, ::2])
    for other in others:
        theirs = _looks(in_tones_of(other.photo, other.exposure, own.exposure))
        says = other.usable * other.sureness.clip(LEAST_SURENESS)
        motion, angles = sphere.relative(own.pose, other.pose), sphere.angle_table(WIDTH)
        _add_evidence(sums, inverses, looks, (theirs, other.inverse, says), motion, angles, f32(FAR / height))
    sums[MISMATCH] = (sums[MISMATCH] + 0.03) / (sums[SEEN] + 0.1)
    return sums


def _looks(photo: Bytes) -> Ints:
    """[LOOKS_WIDTH/2, LOOKS_WIDTH] packed: the colour, and detail that the light does not change."""
    photo = sphere.blur(sphere.resize(photo, LOOKS_WIDTH), 0.8)
    grey = log_brightness(photo)
    detail = cv2.convertScaleAbs(np.tanh((grey - sphere.blur(grey, 4)) * 12) + 1, alpha=127.5)
    return cv2.merge([photo, detail]).view(np.int32)[..., 0]


@kernel
def _add_evidence(
    sums: Floats, inverses: Floats, looks: Ints, theirs: Any, to_other: Floats, angles: Floats, far: Any
) -> None:
    (height, width), motion = looks.shape, read_motion(to_other)
    their_looks, their_inverses, their_says = theirs[0].ravel(), theirs[1].ravel(), theirs[2].ravel()
    fine, coarse, there = np.empty(width, np.int32), np.empty(width, np.int32), np.empty(width, np.int32)
    ratios, surfaces, says = np.empty(width, np.float32), np.empty(width, np.float32), np.empty(width, np.float32)
    for y in range(height):
        for k in range(len(inverses)):
            own, colours = inverses[k, y], looks[y]
            seen, mismatch, agreed, pierced = sums[0, k, y], sums[1, k, y], sums[2, k, y], sums[3, k, y]
            # Apart from the loop that reads the other photo, these vectorise.
            for x in range(width):
                point = move(motion, pixel_ray(angles, x, y), own[x])
                u, v = project(point)
                column = clamp(np.int32(u * f32(2 * width) - f32(0.5)), 0, 2 * width - 1)
                row = clamp(np.int32(v * f32(2 * height) - f32(0.5)), 0, 2 * height - 1)
                fine[x], coarse[x] = row * 2 * width + column, (row >> 1) * width + (column >> 1)
                ratios[x] = ONE / (math.sqrt(dot(point, point)) + TINY)
            for x in range(width):
                at = index(coarse[x])
                there[x], surfaces[x], says[x] = their_looks[index(fine[x])], their_inverses[at], their_says[at]
            for x in range(width):
                point = own[x] * ratios[x]
                gap = (point - surfaces[x]) / (f32(0.5) * (point + surfaces[x]) + far)
                hidden = clamp((-gap - SAME) / (SURELY_APART - SAME), ZERO, ONE)
                weight = min(ratios[x], f32(1.5)) * f32(says[x] > 0)
                colour, detail = colour_gap(colours[x], there[x]), abs(byte(colours[x], 3) - byte(there[x], 3))
                unlike = f32(0.5) * (colour / (colour + COLOUR_SPREAD) + detail / (detail + DETAIL_SPREAD))
                seen[x] += weight * (ONE - hidden)
                mismatch[x] += weight * (ONE - hidden) * unlike
                agreed[x] += weight * says[x] / (ONE + (gap / SAME) ** 2)
                pierced[x] += weight * says[x] * clamp((gap - SAME) / (SURELY_APART - SAME), ZERO, ONE)
