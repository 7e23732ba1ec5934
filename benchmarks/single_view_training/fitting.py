"""Fitting the network."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pantheon360.files import read_arrays
from pantheon360.reconstruct.layout import unet
from pantheon360.reconstruct.layout.single_view import (
    KINDS,
    MEANS,
    OUTPUTS,
    SPREAD_RANGE,
    SPREADS,
    STRUCTURE,
    TOP,
    USUAL_LOG_SPREAD,
)

from .photos import Shot
from .windows import make_example

BATCH = 12
RATE, DECAY, MOMENTUM = 0.012, 0.02, 0.92
# Floors and ceilings fill much of a photo and are easy; tops are few and matter.
KIND_WEIGHTS = torch.tensor([0.8, 2.0, 0.6, 1.0, 1.0])


class Network:
    """Its layers come into being at the first call."""

    def __init__(self) -> None:
        self.kernels: dict[str, Tensor] = {}
        self.biases: dict[str, Tensor] = {}

    def __call__(self, inputs: Tensor) -> Tensor:
        """[N, h/2, w/2, OUTPUTS] from `inputs` [N, h, w, C]."""
        double = partial(functional.interpolate, scale_factor=2)
        return unet.forward(inputs.permute(0, 3, 1, 2), OUTPUTS, self._convolve, torch.relu, double).permute(0, 2, 3, 1)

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


def losses(outputs: Tensor, kinds: Tensor, targets: Tensor, structure: Tensor) -> Tensor:
    """[3] negative log-likelihoods: of the kind, of the offset under Student's t, and of being structure."""
    weights, which = KIND_WEIGHTS[kinds], (kinds - TOP).clamp(min=0)[..., None]
    mean, log_spread = (outputs[..., each].gather(-1, which)[..., 0] for each in (MEANS, SPREADS))
    log_spread = log_spread.clamp(-SPREAD_RANGE, SPREAD_RANGE) + USUAL_LOG_SPREAD
    kind = -outputs[..., KINDS].log_softmax(-1).gather(-1, kinds[..., None])[..., 0]
    offset = (log_spread + 2 * torch.log1p(((targets - mean) * torch.exp(-log_spread)) ** 2 / 3)) * (kinds >= TOP)
    solid = functional.binary_cross_entropy_with_logits(outputs[..., STRUCTURE], structure)
    return torch.stack([(kind * weights).mean(), 0.4 * (offset * weights).mean(), 0.5 * solid])


def _orthogonalised(step: Tensor) -> Tensor:
    """By the Newton-Schulz iteration of Muon (Jordan et al. 2024). PyTorch's runs in bfloat16, which many CPUs lack."""
    matrix = step.flatten(1) / (step.norm() + 1e-9)
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix.view_as(step)


def fit(shots: Sequence[Shot], steps: int, file: Path, resume: bool) -> None:
    """Write the weights to `file`. To `resume`, start from those that it holds."""
    torch.manual_seed(0)
    network, rng, history = Network(), np.random.default_rng(0), []
    network(torch.from_numpy(make_example(shots[0], rng).inputs[None]))
    if resume:
        network.load(file)
    velocities = {name: torch.zeros_like(each) for name, each in network.kernels.items() if name != "head"}
    adam = torch.optim.Adam([network.kernels["head"], *network.biases.values()], betas=(0.9, 0.98))
    for step in range(steps):
        examples = [make_example(shots[each], rng) for each in rng.integers(len(shots), size=BATCH)]
        inputs, *truths = (torch.from_numpy(np.stack(each)) for each in zip(*examples, strict=True))
        (parts := losses(network(inputs), *truths)).sum().backward()
        rate = RATE * (0.4 if resume else 1) * min((step + 1) / 50, 1 - step / steps)
        adam.param_groups[0]["lr"] = rate / 4
        adam.step()
        adam.zero_grad()
        with torch.no_grad():
            for name, velocity in velocities.items():
                kernel = network.kernels[name]
                assert kernel.grad is not None
                velocity.lerp_(kernel.grad, 1 - MOMENTUM)
                kernel -= rate * (DECAY * kernel + _orthogonalised(kernel.grad.lerp(velocity, MOMENTUM)))
                kernel.grad = None
        history.append(parts.detach().numpy())
        if (step + 1) % 200 == 0 or step + 1 == steps:
            print(f"step {step + 1}: losses {np.mean(history[-200:], 0).round(3)}", flush=True)
            network.save(file)
