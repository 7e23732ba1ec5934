"""The distances that each pixel may take, as nearness; see `estimate.to_nearness`."""

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Floats
from pantheon360.reconstruct.shapes import bump
from pantheon360.reconstruct.stereo.refinement.estimate import WIDTH, Estimate, Hunches, to_nearness
from pantheon360.render.patches import make_patches
from pantheon360.render.raster import draw_patches, empty_layers

COUNT = 11
REACHES = (2, 7)  # pixels by which an outline may move
APART = 0.05  # the nearness by which another photo's surface is not this one's
LEAST_SURENESS = 0.2


def surface_of(estimate: Estimate) -> Floats:
    """Its patches; see `render.patches`."""
    return make_patches(sphere.inverted(estimate.inverse), estimate.usable)


def find_candidates(
    own: Estimate, hunches: Hunches, others: list[Estimate], surfaces: list[Floats]
) -> tuple[Floats, Floats]:
    """[COUNT, H, W], the photo's own first, and from 0 to 1 [3, H, W] the say of those that come from `others`."""
    nearness = to_nearness(own.inverse, hunches.height)
    local = [sphere.seamless(lambda image: cv2.medianBlur(image, 5), nearness, 2)]
    local += [bound(nearness, reach) for reach in REACHES for bound in (sphere.dilate, sphere.erode)]
    gaps, says = _from_others(own, nearness, hunches.height, others, surfaces)
    alone = _guess(own, nearness, hunches), to_nearness(hunches.layout, hunches.height)
    return np.array([nearness, *local, *(nearness + gaps), *alone]), says


def _from_others(
    own: Estimate, nearness: Floats, height: float, others: list[Estimate], surfaces: list[Floats]
) -> tuple[Floats, Floats]:
    """Gaps [3, H, W] to the others' mean of this surface, their surest one in front and that behind, and their says."""
    gaps, says = np.zeros((2, 3, *nearness.shape), np.float32)
    for other, surface, layer in zip(others, surfaces, empty_layers(len(others), WIDTH), strict=True):
        draw_patches(surface, sphere.relative(other.pose, own.pose), sphere.angle_table(WIDTH), layer)
        inverse, motion = layer[:, :WIDTH], sphere.relative(own.pose, other.pose)
        there = sphere.rotate(sphere.ray_grid(WIDTH), motion[:3, :3]) + inverse[..., None] * motion[:3, 3]
        sureness = sphere.sample(other.sureness, there, cv2.INTER_NEAREST).clip(LEAST_SURENESS)
        # A photo that stands nearer to a surface measures it better.
        say = (inverse > 0) * sureness / (1 + np.einsum("hwi,hwi->hw", there, there))
        gap = to_nearness(inverse, height) - nearness
        alike = say * bump(gap, 2 * APART) ** 2
        gaps[0] += alike * gap
        says[0] += alike
        for row, side in ((1, gap > APART), (2, gap < -APART)):
            surer = side & (say > says[row])
            gaps[row], says[row] = np.where(surer, gap, gaps[row]), np.where(surer, say, says[row])
    gaps[0] /= says[0] + 0.02
    return gaps, says


def _guess(own: Estimate, nearness: Floats, hunches: Hunches) -> Floats:
    """The single-view network's, moved to fit what is sure around it."""
    guess = to_nearness(np.exp(hunches.surfaces.likeliest), 1)
    errors = sphere.resize(nearness, guess.shape[1]) - guess
    weights = sphere.resize(own.sureness, guess.shape[1]) * bump(errors, 0.2) ** 2
    guess += sphere.blur(weights * errors, 6) / (sphere.blur(weights, 6) + 0.02)
    return sphere.resize(guess, WIDTH, cv2.INTER_LINEAR)
