"""Distances from a network that sees one crop at a time. With two or more photos it fills in for stereo."""

from collections.abc import Callable

import cv2
import numpy as np

from pantheon360.arrays import Bytes, Floats
from pantheon360.errors import UserError
from pantheon360.events import Reporter
from pantheon360.reconstruct.crops.cutting import Crops
from pantheon360.reconstruct.crops.disparities import fuse_disparities
from pantheon360.reconstruct.crops.merging import merge
from pantheon360.reconstruct.crops.scale import scale_by_floor
from pantheon360.reconstruct.layout import reconstruct_layout
from pantheon360.reconstruct.scene import Panorama
from pantheon360.reconstruct.stereo.reconstructor import reconstruct_stereo

# From crops [K, S, S, 3] to their inverse depths [K, S, S], each of unknown scale and shift.
Network = Callable[[Bytes], Floats]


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
        if len(panoramas) > 1 and (merged := merge(panorama, estimate)):
            panorama.inverse, panorama.confidence = merged
        else:
            panorama.inverse, panorama.confidence = scale_by_floor(estimate, panorama, camera_height, report), None
