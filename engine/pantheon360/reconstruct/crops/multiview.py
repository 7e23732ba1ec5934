"""Proposals from a network that sees the crops of several panoramas at once, as in the paper."""

from collections.abc import Callable

import cv2
import numpy as np

from pantheon360.arrays import Bytes
from pantheon360.errors import UserError
from pantheon360.events import Reporter
from pantheon360.kernels.jit import in_parallel
from pantheon360.reconstruct.crops.cutting import Crops
from pantheon360.reconstruct.crops.groups import fuse_in_groups
from pantheon360.reconstruct.crops.overhead import complete
from pantheon360.reconstruct.crops.pointmaps import Fused, PointMaps, fuse_point_maps
from pantheon360.reconstruct.scene import Panorama, Proposal

# From the crops [P, K, S, S, 3] of P panoramas to each one's point maps, all in one world.
Network = Callable[[Bytes], list[PointMaps]]


def propose_multiview(panoramas: list[Panorama], report: Reporter, network: Network, crops: Crops, most: int) -> None:
    """`network` is given at most `most` panoramas at a time."""

    def fuse(indices: list[int]) -> list[Fused]:
        maps = network(np.stack([crops.cut_photo(panoramas[index].photo) for index in indices]))
        for index, each in zip(indices, maps, strict=True):
            # What is masked was painted over, so the network's word on it counts for nothing.
            each.logits[crops.cut(panoramas[index].usable(512).view(np.uint8), cv2.INTER_NEAREST) == 0] = -np.inf
        return in_parallel(lambda each: fuse_point_maps(crops, each), maps)

    found = fuse_in_groups(len(panoramas), most, fuse, report)
    if lost := ", ".join(each.name for index, each in enumerate(panoramas) if index not in found):
        if not found:
            raise UserError(f"{lost}: Pi3 found no consistent geometry. Try `--reconstructor stereo` or `layout`.")
        report.note(f"{lost}: Pi3 found no consistent geometry, so these go on without it.")
    reached = crops.share(np.ones((len(crops.rotations), crops.size, crops.size))) > 0.5
    for index, fused in found.items():
        whole = complete(fused.inverse, reached, panoramas[index])
        panoramas[index].proposal = Proposal(whole, fused.pose, reached & ((fused.inverse > 0) | (whole == 0)))
