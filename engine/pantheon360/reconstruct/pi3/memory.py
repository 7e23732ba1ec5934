"""How many panoramas fit a device at once."""

from pantheon360.neural.catalogue import PI3
from pantheon360.neural.device import Device
from pantheon360.reconstruct.crops.pointmaps import CROPS

CROP_BYTES = 53e6  # for each crop in half precision, by the authors' benchmark
SPARE_BYTES = 1e9
MOST_PANORAMAS = 6  # attention's cost grows with the square of a group's size


def group_size(device: Device, count: int = 2) -> int:
    """How many of `count` panoramas to take at a time. An error if that is under two, which could not be joined."""
    each = len(CROPS.rotations) * CROP_BYTES * (1 if device.kind == "cuda" else 2)
    fixed = PI3.size + SPARE_BYTES
    device.require(fixed + min(count, 2) * each, PI3.title)
    return int(min(count, MOST_PANORAMAS, (device.free - fixed) // each))
