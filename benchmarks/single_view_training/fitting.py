"""Fitting the network."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pantheon360.reconstruct.layout.single_view import (
    KINDS,
    MEANS,
    SHAPE,
    SPREAD_RANGE,
    SPREADS,
    STRUCTURE,
    TOP,
    USUAL_LOG_SPREAD,
)

from ..unet_fitting import Network, Optimiser
from .photos import Shot
from .windows import make_example

BATCH = 12
RATE = 0.012
# Floors and ceilings fill much of a photo and are easy; tops are few and matter.
KIND_WEIGHTS = torch.tensor([0.8, 2.0, 0.6, 1.0, 1.0])


def losses(outputs: Tensor, kinds: Tensor, targets: Tensor, structure: Tensor) -> Tensor:
    """[3] negative log-likelihoods: of the kind, of the offset under Student's t, and of being structure."""
    weights, which = KIND_WEIGHTS[kinds], (kinds - TOP).clamp(min=0)[..., None]
    mean, log_spread = (outputs[..., each].gather(-1, which)[..., 0] for each in (MEANS, SPREADS))
    log_spread = log_spread.clamp(-SPREAD_RANGE, SPREAD_RANGE) + USUAL_LOG_SPREAD
    kind = -outputs[..., KINDS].log_softmax(-1).gather(-1, kinds[..., None])[..., 0]
    offset = (log_spread + 2 * torch.log1p(((targets - mean) * torch.exp(-log_spread)) ** 2 / 3)) * (kinds >= TOP)
    solid = functional.binary_cross_entropy_with_logits(outputs[..., STRUCTURE], structure)
    return torch.stack([(kind * weights).mean(), 0.4 * (offset * weights).mean(), 0.5 * solid])


def fit(shots: Sequence[Shot], steps: int, file: Path, resume: bool) -> None:
    """Write the weights to `file`. To `resume`, start from those that it holds."""
    torch.manual_seed(0)
    network, rng, history = Network(SHAPE), np.random.default_rng(0), []
    network(torch.from_numpy(make_example(shots[0], rng).inputs[None]))
    if resume:
        network.load(file)
    optimiser = Optimiser(network, RATE * (0.4 if resume else 1), steps)
    for step in range(steps):
        examples = [make_example(shots[each], rng) for each in rng.integers(len(shots), size=BATCH)]
        inputs, *truths = (torch.from_numpy(np.stack(each)) for each in zip(*examples, strict=True))
        (parts := losses(network(inputs), *truths)).sum().backward()
        optimiser.take(step)
        history.append(parts.detach().numpy())
        if (step + 1) % 200 == 0 or step + 1 == steps:
            print(f"step {step + 1}: losses {np.mean(history[-200:], 0).round(3)}", flush=True)
            network.save(file)
