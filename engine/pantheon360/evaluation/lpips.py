"""LPIPS 0.1 on AlexNet (Zhang et al., 2018). Its own package needs torchvision, and loads pickles."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from pantheon360.arrays import Bytes
from pantheon360.files import reading
from pantheon360.neural.device import computing, find_device

# Each convolution's name in that package, and its stride. Pooling follows the first two.
LAYERS = (("slice1.0", 4), ("slice2.3", 1), ("slice3.6", 1), ("slice4.8", 1), ("slice5.10", 1))
SHIFT, SCALE = (-0.030, -0.088, -0.188), (0.458, 0.448, 0.450)
SMALLEST = 32  # pixels; smaller crops would vanish in the pooling, so they are enlarged


class Lpips:
    def __init__(self, file: Path) -> None:
        self.device = find_device()
        with reading(file, "LPIPS weights"):
            weights = {name: each.float() for name, each in load_file(file, self.device.kind).items()}
            self.layers = [
                (weights[f"net.{name}.weight"], weights[f"net.{name}.bias"], stride, weights[f"lin{i}.model.1.weight"])
                for i, (name, stride) in enumerate(LAYERS)
            ]
            self._distance(torch.zeros(2, 3, SMALLEST, SMALLEST))  # which fails on tensors of other shapes

    def __call__(self, pictures: Bytes, truths: Bytes) -> float:
        """The mean over sRGB [K, S, S, 3]."""
        both = torch.cat([torch.tensor(pictures), torch.tensor(truths)]).permute(0, 3, 1, 2) / 127.5 - 1
        with computing(self.device):
            return self._distance(functional.interpolate(both, max(both.shape[-1], SMALLEST), mode="bilinear"))

    def _distance(self, both: Tensor) -> float:
        features = ((both - torch.tensor(SHIFT)[:, None, None]) / torch.tensor(SCALE)[:, None, None]).to(
            self.device.kind
        )
        total = 0.0
        for number, (weight, bias, stride, head) in enumerate(self.layers):
            features = functional.max_pool2d(features, 3, 2) if number in (1, 2) else features
            features = functional.conv2d(features, weight, bias, stride, min(2, weight.shape[-1] // 2)).relu()
            first, second = functional.normalize(features, eps=1e-10).chunk(2)
            total += functional.conv2d((first - second).square(), head).mean().item()
        return total
