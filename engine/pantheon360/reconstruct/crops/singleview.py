"""Distances from a network that sees one crop at a time. With two or more photos it fills in for stereo."""

from collections.abc import Callable

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats
from pantheon360.errors import UserError
from pantheon360.events import Reporter
from pantheon360.reconstruct.crops.cutting import Crops
from pantheon360.reconstruct.crops.disparities import fuse_disparities
from pantheon360.reconstruct.crops.scale import scale_by_floor, scale_to_measured
from pantheon360.reconstruct.layout import reconstruct_layout
from pantheon360.reconstruct.scene import Panorama
from pantheon360.reconstruct.stereo.reconstructor import reconstruct_stereo

# From crops [K, S, S, 3] to their inverse depths [K, S, S], each of unknown scale and shift.
Network = Callable[[Bytes], Floats]
MEASURED = 0.75  # the confidence from which stereo's distance stands
ESTIMATED = 0.5  # the confidence of the network's
LEAST_MEASURED = 0.01  # share of the pixels


def reconstruct_singleview(
    panoramas: list[Panorama], camera_height: float, report: Reporter, network: Network, crops: Crops
) -> None:
    (reconstruct_stereo if len(panoramas) > 1 else reconstruct_layout)(panoramas, camera_height, report)
    for panorama in report.track("Estimating depth", [each for each in panoramas if each.pose is not None]):
        assert panorama.pose is not None
        usable = crops.cut(panorama.usable(512).view(np.uint8), cv2.INTER_NEAREST) > 0
        estimate = fuse_disparities(crops, network(crops.cut_photo(panorama.photo)), usable, panorama.pose[2, :3])
        if estimate is None:
            raise UserError(f"{panorama.name}: the network saw no surface in it. Try another `--reconstructor`.")
        if len(panoramas) == 1 or not fill_unsure(panorama, estimate):
            panorama.inverse, panorama.confidence = scale_by_floor(estimate, panorama, camera_height, report), None


def fill_unsure(panorama: Panorama, estimate: Floats) -> bool:
    """Put `estimate` [H, W], of any scale, where stereo is unsure. False if stereo measured too little to scale it."""
    if panorama.inverse is None or panorama.confidence is None:
        return False
    width = estimate.shape[1]
    measured, confidence = (
        sphere.resize(each, width, cv2.INTER_NEAREST_EXACT) for each in (panorama.inverse, panorama.confidence)
    )
    sure = confidence >= MEASURED
    comparable = sure & (measured > 0) & (estimate > 0)
    if comparable.mean() < LEAST_MEASURED:
        return False
    # Enlarged by repeating pixels, a slanted surface would become a staircase.
    smooth = sphere.resize(panorama.inverse, width, cv2.INTER_LINEAR)
    measured = np.where(np.abs(smooth - measured) < 0.02 * measured, smooth, measured)
    panorama.inverse = np.where(sure, measured, scale_to_measured(estimate, measured, comparable))
    panorama.confidence = np.where(sure, confidence, np.float32(ESTIMATED))
    return True
