"""Proposals from a network that sees one crop at a time."""

from collections.abc import Callable

import cv2
import numpy as np

from pantheon360.arrays import Bytes, Floats
from pantheon360.errors import UserError
from pantheon360.events import Reporter
from pantheon360.reconstruct.crops.cutting import Crops
from pantheon360.reconstruct.crops.disparities import fuse_disparities
from pantheon360.reconstruct.scene import Panorama, Proposal

# From crops [K, S, S, 3] to their inverse depths [K, S, S], each of unknown scale and shift.
Network = Callable[[Bytes], Floats]


def propose_singleview(panoramas: list[Panorama], report: Reporter, network: Network, crops: Crops) -> None:
    for panorama in report.track("Estimating depth", panoramas):
        usable = crops.cut(panorama.usable(512).view(np.uint8), cv2.INTER_NEAREST) > 0
        estimate = fuse_disparities(crops, network(crops.cut_photo(panorama.photo)), usable, panorama.axes[:, 2])
        if estimate is None:
            raise UserError(f"{panorama.name}: the network saw no surface in it. Try another `--reconstructor`.")
        panorama.proposal = Proposal(estimate)
