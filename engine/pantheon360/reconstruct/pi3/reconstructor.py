"""The `pi3` reconstructor."""

from functools import partial

import torch

from pantheon360.arrays import Bytes
from pantheon360.events import Reporter
from pantheon360.neural.catalogue import PI3
from pantheon360.neural.device import Device, computing, find_device, finite
from pantheon360.reconstruct.crops.multiview import propose_multiview
from pantheon360.reconstruct.crops.pointmaps import CROPS, PointMaps
from pantheon360.reconstruct.pi3.memory import group_size
from pantheon360.reconstruct.pi3.model import Pi3
from pantheon360.reconstruct.scene import Panorama


def propose_pi3(panoramas: list[Panorama], report: Reporter) -> None:
    folder, device = PI3.require(), find_device()
    most = group_size(device, len(panoramas))
    report.note(f"Pi3 takes {most} at a time on: {device}. Its licence is {PI3.licence}.")
    with computing(device):
        network = partial(predict, Pi3.from_pretrained(folder).to(device.kind), device)
        propose_multiview(panoramas, report, network, CROPS, most)


def predict(model: Pi3, device: Device, crops: Bytes) -> list[PointMaps]:
    """The point maps of each panorama's `crops` [P, K, S, S, 3]."""
    images = torch.from_numpy(crops).to(device.kind).flatten(0, 1).permute(0, 3, 1, 2)[None] / 255
    on_cuda = device.kind == "cuda"
    half = torch.float16 if on_cuda and torch.cuda.get_device_capability() < (8, 0) else torch.bfloat16
    with torch.autocast(device.kind, half, enabled=on_cuda):
        outputs = model(images)
    points, logits, poses = (
        finite(outputs[name][0], PI3.title).unflatten(0, crops.shape[:2]).cpu().numpy()
        for name in ("local_points", "conf", "camera_poses")
    )
    return list(map(PointMaps, points, logits[..., 0], poses))
