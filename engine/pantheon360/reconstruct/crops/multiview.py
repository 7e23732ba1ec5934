"""Poses and distances from a network that sees the crops of several panoramas at once, as in the paper."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.spatial.distance import pdist

from pantheon360.arrays import Bytes, Mask
from pantheon360.errors import UserError
from pantheon360.events import Reporter
from pantheon360.kernels.jit import in_parallel
from pantheon360.reconstruct.crops.cutting import Crops
from pantheon360.reconstruct.crops.groups import fuse_in_groups
from pantheon360.reconstruct.crops.merging import GUESSED, merge
from pantheon360.reconstruct.crops.overhead import complete
from pantheon360.reconstruct.crops.pointmaps import Fused, PointMaps, fuse_point_maps
from pantheon360.reconstruct.crops.scale import scale_by_floor
from pantheon360.reconstruct.ground import NO_FLOOR, level, stand
from pantheon360.reconstruct.scene import Panorama, poses_of
from pantheon360.reconstruct.stereo.reconstructor import reconstruct_stereo
from pantheon360.reconstruct.upright import find_camera_axes, find_lines

# From the crops [P, K, S, S, 3] of P panoramas to each one's point maps, all in one world.
Network = Callable[[Bytes], list[PointMaps]]
LEAST_BASELINE = 0.05  # share of the scene's depth, under which the gaps between cameras do not tell its scale


def reconstruct_multiview(
    panoramas: list[Panorama], camera_height: float, report: Reporter, network: Network, crops: Crops, most: int
) -> None:
    """`network` is given at most `most` panoramas at a time."""

    def fuse(indices: list[int]) -> list[Fused]:
        maps = network(np.stack([crops.cut_photo(panoramas[index].photo) for index in indices]))
        return in_parallel(lambda each: fuse_point_maps(crops, each), maps)

    solving = panoramas[0].pose is None
    found = fuse_in_groups(len(panoramas), most, fuse, report)
    if lost := ", ".join(each.name for index, each in enumerate(panoramas) if index not in found):
        if not found or not solving:
            raise UserError(f"{lost}: Pi3 found no consistent geometry. Try `--reconstructor stereo` or `layout`.")
        report.warning(f"{lost}: Pi3 found no consistent geometry, so these are left out.")
    panoramas, fused = [panoramas[index] for index in found], list(found.values())
    for panorama, each in zip(panoramas, fused, strict=True):
        panorama.inverse, panorama.confidence = each.inverse, each.kept.astype(np.float32)
        panorama.pose = each.pose if solving else panorama.pose
    guessed_gaps = pdist(np.array([each.pose[:3, 3] for each in fused]))
    gaps = pdist(poses_of(panoramas)[:, :3, 3])
    apart = gaps.any() and guessed_gaps.max() * np.median(fused[0].inverse[fused[0].kept]) > LEAST_BASELINE
    if solving:
        _settle(panoramas, camera_height, report)
    else:
        # Given poses stay as they are, and the gaps between them bring the distances to metres.
        for panorama, each in zip(panoramas, fused, strict=True):
            if apart:
                panorama.inverse = each.inverse * np.float32(guessed_gaps @ gaps / (gaps @ gaps))
            else:
                panorama.inverse = scale_by_floor(each.inverse, panorama, camera_height, report)
    stereo = [replace(each, inverse=None, confidence=None) for each in panoramas]
    if apart:
        reconstruct_stereo(stereo, camera_height, report)
    reached = crops.share(np.ones((len(crops.rotations), crops.size, crops.size))) > 0.5
    for panorama, measured in zip(panoramas, stereo, strict=True):
        _finish(panorama, measured, reached)


def _finish(panorama: Panorama, stereo: Panorama, reached: Mask) -> None:
    """Complete what the network left open, and correct it by stereo wherever that could measure."""
    assert panorama.inverse is not None and panorama.pose is not None
    inverse = complete(panorama.inverse, reached, panorama.photo, panorama.pose, stereo.inverse)
    guessed = (panorama.inverse == 0) & (inverse > 0)
    alone = inverse, np.where(guessed, GUESSED, 1).astype(np.float32)
    panorama.inverse, panorama.confidence = merge(stereo, inverse, guessed) or alone
    panorama.tripod = stereo.tripod


def _settle(panoramas: list[Panorama], camera_height: float, report: Reporter) -> None:
    lines = in_parallel(lambda each: find_lines(each.photo, each.mask), panoramas)
    ups = [find_camera_axes(found, each.recorded_up)[0][:, 2] for found, each in zip(lines, panoramas, strict=True)]
    level(panoramas, lines, np.array(ups))
    if not stand(panoramas, camera_height):
        report.warning(NO_FLOOR)
