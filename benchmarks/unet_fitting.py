"""The engine's U-Nets as tensors, and their optimiser."""

from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pantheon360.files import read_arrays
from pantheon360.reconstruct import unet

DECAY, MOMENTUM = 0.02, 0.92
WARM_UP = 50  # steps


class Network:
    """Its layers come into being at the first call."""

    def __init__(self, shape: unet.Shape) -> None:
        self.shape = shape
        self.kernels: dict[str, Tensor] = {}
        self.biases: dict[str, Tensor] = {}

    def __call__(self, inputs: Tensor) -> Tensor:
        """[N, h/2, w/2, outputs] from `inputs` [N, h, w, C]."""
        double = partial(functional.interpolate, scale_factor=2)
        outputs: Tensor = unet.forward(self.shape, inputs.permute(0, 3, 1, 2), self._convolve, torch.relu, double)
        return outputs.permute(0, 2, 3, 1)

    def _convolve(self, name: str, values: Tensor, channels: int, size: int, stride: int) -> Tensor:
        if name not in self.kernels:
            gain = 0.1 if name.endswith(("b", "head")) else 1.2
            kernel = torch.randn(channels, size, size, values.shape[1]) * gain / (size * values.shape[1] ** 0.5)
            self.kernels[name], self.biases[name] = kernel.requires_grad_(), torch.zeros(channels, requires_grad=True)
        return functional.conv2d(values, self.kernels[name].permute(0, 3, 1, 2), self.biases[name], stride, size // 2)

    def load(self, file: Path) -> None:
        with torch.no_grad():
            for name, layer in read_arrays(file).items():
                self.kernels[name].flatten(1).copy_(torch.from_numpy(layer[:-1].T))
                self.biases[name].copy_(torch.from_numpy(layer[-1]))

    def save(self, file: Path) -> None:
        """As `unet.run` takes them."""
        layers = {name: torch.vstack([each.flatten(1).T, self.biases[name]]) for name, each in self.kernels.items()}
        np.savez(file, allow_pickle=False, **{name: each.detach().half().numpy() for name, each in layers.items()})


def _orthogonalised(step: Tensor) -> Tensor:
    """By the Newton-Schulz iteration of Muon (Jordan et al. 2024). PyTorch's runs in bfloat16, which many CPUs lack."""
    matrix = step.flatten(1) / (step.norm() + 1e-9)
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix.view_as(step)


class Optimiser:
    """Muon for the kernels, and Adam for the head and the biases. The `rate` falls to 0 over the `steps`."""

    def __init__(self, network: Network, rate: float, steps: int) -> None:
        self.network, self.rate, self.steps = network, rate, steps
        self.velocities = {name: torch.zeros_like(each) for name, each in network.kernels.items() if name != "head"}
        self.adam = torch.optim.Adam([network.kernels["head"], *network.biases.values()], betas=(0.9, 0.98))

    @torch.no_grad()
    def take(self, step: int) -> None:
        """It uses the gradients up."""
        rate = self.rate * min((step + 1) / WARM_UP, 1 - step / self.steps)
        self.adam.param_groups[0]["lr"] = rate / 4
        self.adam.step()
        self.adam.zero_grad()
        for name, velocity in self.velocities.items():
            kernel = self.network.kernels[name]
            assert kernel.grad is not None
            velocity.lerp_(kernel.grad, 1 - MOMENTUM)
            kernel -= rate * (DECAY * kernel + _orthogonalised(kernel.grad.lerp(velocity, MOMENTUM)))
            kernel.grad = None
