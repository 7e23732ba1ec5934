"""Bringing a distance map of unknown scale to metres."""

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Floats, Mask
from pantheon360.events import Reporter
from pantheon360.inpaint import inpaint
from pantheon360.reconstruct.ground import height_above_floor
from pantheon360.reconstruct.scene import Panorama

NO_FLOOR = "No floor is in sight, so the scale is arbitrary."
FIELD_WIDTH = 256  # of the smooth correction
FIELD_SMOOTHNESS = 3.0  # its pixels
AGREEMENT = 0.1  # the log ratio by which a measurement may stray from its surroundings' and still count


def scale_by_floor(inverse: Floats, panorama: Panorama, camera_height: float, report: Reporter) -> Floats:
    """`inverse` [H, W] in 1/m, such that the posed `panorama` stands `camera_height` metres above its floor."""
    assert panorama.pose is not None
    height = height_above_floor(inverse, panorama.pose, panorama.usable(FIELD_WIDTH).astype(np.float32))
    if height is None:
        report.warning(f"{panorama.name}: {NO_FLOOR}")
        return inverse
    return inverse * np.float32(height / camera_height)


def scale_to_measured(inverse: Floats, measured: Floats, sure: Mask) -> Floats:
    """`inverse` [H, W] bent smoothly onto `measured` [H, W], which counts where `sure`. There both must exceed 0."""
    ratios = np.log(np.divide(measured, inverse, out=np.ones_like(inverse), where=sure))
    field = np.full_like(ratios, np.median(ratios[sure]))
    # The two maps put a depth edge in slightly different places, and the ratios between say nothing of scale.
    for tolerance in (3 * AGREEMENT, AGREEMENT):
        weights = (sure * np.exp(-(((ratios - field) / tolerance) ** 2))).astype(np.float32)
        sums, total = (
            sphere.blur(sphere.resize(each, FIELD_WIDTH), FIELD_SMOOTHNESS) for each in (ratios * weights, weights)
        )
        coarse = inpaint(sums / np.maximum(total, 1e-20), np.minimum(total / total.max() * 20, 1))
        field = sphere.sample(coarse, sphere.ray_grid(inverse.shape[1]), cv2.INTER_LINEAR)
    return inverse * np.exp(field)
