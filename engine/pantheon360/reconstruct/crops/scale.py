"""Bringing a distance map of unknown scale to metres."""

import numpy as np

from pantheon360.arrays import Floats
from pantheon360.events import Reporter
from pantheon360.reconstruct.ground import NO_FLOOR, WIDTH, height_above_floor
from pantheon360.reconstruct.scene import Panorama


def scale_by_floor(inverse: Floats, panorama: Panorama, camera_height: float, report: Reporter) -> Floats:
    """`inverse` [H, W] in 1/m, such that the posed `panorama` stands `camera_height` metres above its floor."""
    assert panorama.pose is not None
    height = height_above_floor(inverse, panorama.pose, panorama.usable(WIDTH).astype(np.float32))
    if height is None:
        report.warning(f"{panorama.name}: {NO_FLOOR}")
        return inverse
    return inverse * np.float32(height / camera_height)
