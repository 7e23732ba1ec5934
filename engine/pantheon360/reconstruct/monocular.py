"""The `monocular` reconstructor: Depth Anything V2 on a panorama's crops."""

from functools import partial

import numpy as np
import torch
from transformers import DepthAnythingForDepthEstimation
from transformers.image_utils import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

from pantheon360.arrays import Bytes, Floats
from pantheon360.events import Reporter
from pantheon360.neural.catalogue import MONOCULAR, MONOCULAR_MEMORY
from pantheon360.neural.device import Device, computing, find_device, finite
from pantheon360.neural.loading import load_network
from pantheon360.reconstruct.crops.disparities import CROPS
from pantheon360.reconstruct.crops.singleview import propose_singleview
from pantheon360.reconstruct.scene import Panorama


def propose_monocular(panoramas: list[Panorama], report: Reporter) -> None:
    folder, device = MONOCULAR.require(), find_device()
    device.require(MONOCULAR_MEMORY, MONOCULAR.title)
    with computing(device):
        # Small enough for single precision, which keeps a smooth wall free of terraces.
        model = load_network(DepthAnythingForDepthEstimation, folder, torch.float32).to(device.kind)
        propose_singleview(panoramas, report, partial(predict, model, device), CROPS)


def predict(model: torch.nn.Module, device: Device, crops: Bytes) -> Floats:
    """Inverse depths [K, S, S] of `crops` [K, S, S, 3], each of unknown scale and shift."""
    normalised = ((crops / np.float32(255) - IMAGENET_DEFAULT_MEAN) / IMAGENET_DEFAULT_STD).astype(np.float32)
    images = torch.from_numpy(normalised).permute(0, 3, 1, 2).contiguous()
    depths = [model(image.to(device.kind)).predicted_depth.cpu() for image in images.split(1)]
    return finite(torch.cat(depths), MONOCULAR.title).numpy()
