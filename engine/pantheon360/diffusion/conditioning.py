"""What the UNet is told, and how its answer is read. Training must go through these same functions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pantheon360.diffusion.guides import Guide
from pantheon360.diffusion.networks import Networks, to_signed
from pantheon360.diffusion.settings import Settings
from pantheon360.reconstruct.crops.cutting import Crops

CLIP_YAWS = 8


@dataclass(frozen=True)
class Condition:
    latents: Tensor  # [B, T, C, h, w] unscaled; a mask of holes adds a channel for each pixel of a latent cell
    tokens: Tensor  # [B, N, D]
    time_ids: Tensor  # [B, 3]

    @staticmethod
    def batch(conditions: Sequence["Condition"]) -> "Condition":
        return Condition(*map(torch.cat, zip(*(vars(each).values() for each in conditions), strict=True)))

    def dropped(self) -> "Condition":
        """The unconditional side of guidance."""
        return Condition(torch.zeros_like(self.latents), torch.zeros_like(self.tokens), self.time_ids)


def condition(
    networks: Networks, settings: Settings, guides: Sequence[Guide], ends_on_anchor: bool, random: torch.Generator
) -> Condition:
    """For one window, as a batch of one. `guides[0]` is its anchor."""
    pictures, known = scaffold_pictures(settings, guides, ends_on_anchor)
    noise = settings.augmentation * torch.randn(pictures.shape, generator=random)
    latents = networks.encode(torch.where(known, pictures + noise, -1)).expand(len(guides), -1, -1, -1)
    if settings.residual:
        holes = torch.from_numpy(np.stack([~each.known for each in guides]))[:, None].to(latents)
        latents = torch.cat([latents, functional.pixel_unshuffle(holes, holes.shape[-1] // latents.shape[-1])], 1)
    anchor = guides[0].colour
    seen = anchor[None] if settings.tokens == "whole" else Crops(len(anchor) // 2, ((0, CLIP_YAWS),)).cut(anchor)
    time_ids = torch.tensor([[settings.fps - 1, settings.motion, settings.augmentation]], device=latents.device)
    return Condition(latents[None], networks.embed(seen)[None], time_ids)


def scaffold_pictures(settings: Settings, guides: Sequence[Guide], ends_on_anchor: bool) -> tuple[Tensor, Tensor]:
    """Pictures [T, 3, H, W] in -1..1, and where [T, 1, H, W] they are not black. T is 1 if all frames share one."""
    if settings.scaffold == "anchor":
        guides = [Guide.whole(guides[0].colour)]
    anchors = (0, len(guides) - 1) if ends_on_anchor and settings.anchors == 2 else (0,)
    known = [
        each.known if settings.scaffold == "dense" or i in anchors else each.solid for i, each in enumerate(guides)
    ]
    shown = torch.from_numpy(np.stack(known) | settings.residual)[:, None]
    return to_signed(np.stack([each.colour for each in guides])), shown


def guide_latents(networks: Networks, guides: Sequence[Guide]) -> Tensor:
    """Scaled latents [T, C, h, w] of the filled reprojection."""
    return networks.encode_scaled(to_signed(np.stack([each.colour for each in guides])))


def denoise(unet: Any, noisy: Tensor, sigma: Tensor, given: Condition) -> Tensor:
    """The clean latents [B, T, C, h, w] that `unet` sees in `noisy`, whose noise levels are `sigma` [B].

    All but the UNet stays in float32, since the square of the highest level overflows half precision.
    """
    level = sigma[:, None, None, None, None]
    spread = (level**2 + 1).sqrt()
    inputs = torch.cat([noisy / spread, given.latents], 2).to(unet.dtype)
    velocity = unet(inputs, sigma.log() / 4, given.tokens.to(unet.dtype), given.time_ids).sample.float()
    return noisy / spread**2 - velocity * level / spread
