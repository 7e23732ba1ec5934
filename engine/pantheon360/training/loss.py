"""The EDM loss, through the sampler's own `condition` and `denoise`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pantheon360.diffusion.conditioning import Condition, condition, denoise, guide_latents
from pantheon360.diffusion.networks import Networks, to_signed
from pantheon360.diffusion.settings import Settings
from pantheon360.training.examples import Example

POLE_WEIGHT = 0.25


def latitude_weights(rows: int) -> Tensor:
    """[rows, 1] with mean 1. This is Argus's curve, under which the poles count little but are not left to chance."""
    heights = (torch.arange(rows) + 0.5) / rows * 2 - 1
    weights = (1 - heights**2).sqrt() + POLE_WEIGHT
    return (weights / weights.mean())[:, None]


def edm_loss(
    unet: Any, networks: Networks, settings: Settings, examples: Sequence[Example], hole_weight: float = 1
) -> Tensor:
    """The mean over `examples`, in which holes count `hole_weight` times. `unet` is that of `networks`, wrapped."""
    cleans, noises, conditions = [], [], []
    with torch.no_grad():
        for example in examples:
            random = torch.Generator().manual_seed(example.noise_seed)
            given = condition(networks, settings, example.guides, example.ends_on_anchor, random)
            conditions.append(given if example.conditioned else given.dropped())
            truth = networks.encode_scaled(to_signed(example.truth))
            cleans.append(truth - guide_latents(networks, example.guides) if settings.residual else truth)
            noises.append(example.sigma * torch.randn(cleans[-1].shape, generator=random))
    clean = torch.stack(cleans)
    sigma = torch.tensor([example.sigma for example in examples], device=clean.device)
    estimate = denoise(unet, clean + torch.stack(noises).to(clean.device), sigma, Condition.batch(conditions))
    holes = torch.from_numpy(np.array([[~guide.known for guide in example.guides] for example in examples]))
    shares = functional.avg_pool2d(holes.float(), holes.shape[-1] // clean.shape[-1])[:, :, None]
    weights = latitude_weights(clean.shape[-2]) * (1 + (hole_weight - 1) * shares)
    errors = (estimate - clean).square() * weights.to(clean.device)
    return (errors.flatten(1).mean(1) * (1 + sigma**2) / sigma**2).mean()
