"""Networks that know the true frames, so that the sampler around them can be held to exact answers."""

from types import SimpleNamespace

import numpy as np
import torch
from torch import nn

from pantheon360.diffusion.budget import Budget
from pantheon360.diffusion.networks import Networks, to_signed
from pantheon360.diffusion.sampler import sample_window
from pantheon360.neural.device import Device

SCALING = 0.18215


class PlainVae(nn.Module):
    """Its latents are the pixels."""

    config, dtype = SimpleNamespace(scaling_factor=SCALING, latent_channels=3), torch.float32

    def encode(self, pictures):
        return SimpleNamespace(latent_dist=SimpleNamespace(mode=lambda: pictures))

    def decode(self, latents, num_frames):
        return SimpleNamespace(sample=latents)


class PlainClip(nn.Module):
    """A picture's token is its mean colour."""

    config, dtype = SimpleNamespace(image_size=8), torch.float32

    def forward(self, pictures):
        return SimpleNamespace(image_embeds=pictures.mean((2, 3)))


class KnowingUnet(nn.Module):
    """For each conditioning frame, it returns the one of `truths` [N, H, W, 3] that its lit pixels resemble most."""

    dtype = torch.float32

    def __init__(self, truths, quarter_turns=1):
        super().__init__()
        signed = to_signed(truths)
        self.truths = torch.cat([signed.roll(k * signed.shape[-1] // 4, -1) for k in range(quarter_turns)])
        self.calls = []

    def forward(self, inputs, timestep, tokens, time_ids):
        scaled, given = inputs[0].chunk(2, 1)
        self.calls.append(SimpleNamespace(given=given, tokens=tokens[0], time_ids=time_ids[0], scaled=scaled))
        lit = (given > -1).any(1, keepdim=True).expand_as(given).flatten(1).float()
        truths = self.truths.flatten(1)
        nearest = (lit @ (truths**2).T - 2 * (given.flatten(1) * lit) @ truths.T).argmin(1)
        sigma = (4 * timestep).exp()
        return SimpleNamespace(sample=((scaled - self.truths[nearest] * SCALING * (sigma**2 + 1).sqrt()) / sigma)[None])


class SilentUnet(nn.Module):
    """It sees nothing but noise in its latents, which for a residual model means no correction."""

    dtype = torch.float32

    def forward(self, inputs, timestep, tokens, time_ids):
        self.given = inputs[0, :, 3:]
        return SimpleNamespace(sample=inputs[:, :, :3] / (4 * timestep).exp())


def plain_networks(unet, **budget):
    return Networks(unet, PlainVae(), PlainClip(), Device("cpu", "CPU", 10**10), Budget(**budget))


class KnowingPainter:
    """The real sampler around a `KnowingUnet`. `spoil` alters what comes out, as a model's drift would."""

    def __init__(self, settings, truths, spoil=lambda pictures: pictures):
        self.settings, self.spoil = settings, spoil
        self.networks = plain_networks(KnowingUnet(np.stack(truths)))
        self.windows = []

    def announce(self, ends_on_anchor):
        self.announced = len(ends_on_anchor)

    def paint(self, guides, ends_on_anchor, number):
        self.windows.append(SimpleNamespace(guides=guides, ends_on_anchor=ends_on_anchor, number=number))
        random = torch.Generator().manual_seed(number)
        return self.spoil(sample_window(self.networks, self.settings, guides, ends_on_anchor, random))
