"""Sampling one window of frames."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from diffusers import EulerDiscreteScheduler
from torch import Tensor
from torch.nn import functional

from pantheon360 import sphere
from pantheon360.arrays import Bytes
from pantheon360.diffusion.conditioning import Condition, condition, denoise
from pantheon360.diffusion.guides import Guide
from pantheon360.diffusion.networks import Networks, to_signed
from pantheon360.diffusion.settings import Settings
from pantheon360.events import SILENT, Reporter
from pantheon360.neural.device import finite

HOLE_MARGIN = 2  # pixels around a hole that are not held either
MOST_HOLE = 0.2  # share of a latent cell that is held


@dataclass(frozen=True)
class Hold:
    """The reprojection that steers a model."""

    latents: Tensor  # [1, T, C, h, w] scaled
    where: Tensor  # [1, T, 1, h, w] True where they are known


def noise_levels(settings: Settings) -> list[float]:
    """SVD's schedule, from the first level that is used down to 0."""
    scheduler = EulerDiscreteScheduler(use_karras_sigmas=True, sigma_min=0.002, sigma_max=700.0)
    scheduler.set_timesteps(settings.steps)
    levels = scheduler.sigmas.tolist()
    if not settings.steering:
        return levels
    start, lower = settings.steering.start, [level for level in levels if level < 0.75 * settings.steering.start]
    return [start, *lower]


def unet_passes(settings: Settings, ends_on_anchor: bool) -> int:
    directions = 2 if ends_on_anchor and settings.fusion else 1
    return (len(noise_levels(settings)) - 1) * directions * (1 if settings.guidance == (1, 1) else 2)


def sample_window(
    networks: Networks,
    settings: Settings,
    guides: Sequence[Guide],
    ends_on_anchor: bool,
    random: torch.Generator,
    report: Reporter = SILENT,
) -> Bytes:
    """sRGB frames [T, H, W, 3], one for each guide. `random` is on the CPU, so a seed is one noise on any device."""
    forwards = condition(networks, settings, guides, ends_on_anchor, random)
    backwards = (
        condition(networks, settings, guides[::-1], True, random) if ends_on_anchor and settings.fusion else None
    )
    hold = _hold(networks, guides) if settings.steering else None
    noise = torch.randn(forwards.latents.shape, generator=random).to(networks.device.kind)
    return networks.decode(sample_latents(networks, settings, noise, forwards, backwards, hold, report)[0], report)


def sample_latents(
    networks: Networks,
    settings: Settings,
    noise: Tensor,
    forwards: Condition,
    backwards: Condition | None = None,
    hold: Hold | None = None,
    report: Reporter = SILENT,
) -> Tensor:
    """Euler steps from unit `noise` [1, T, C, h, w]. `backwards` conditions the same window in reverse order."""
    unet, levels = networks.ready(networks.unet), noise_levels(settings)
    scales = torch.linspace(*settings.guidance, noise.shape[1], device=noise.device)[:, None, None, None]

    def guided(noisy: Tensor, level: float, given: Condition, shift: int) -> Tensor:
        noisy, given = noisy.roll(shift, -1), replace(given, latents=given.latents.roll(shift, -1))
        sigma = torch.tensor([level], device=noisy.device)
        clean = denoise(unet, noisy, sigma, given)
        if settings.guidance != (1, 1):
            # One pass after the other, which halves the memory.
            clean = torch.lerp(denoise(unet, noisy, sigma, given.dropped()), clean, scales)
        return clean.roll(-shift, -1)

    latents = hold.latents + noise * levels[0] if hold else noise * (levels[0] ** 2 + 1) ** 0.5
    for step in report.track("Denoising", range(len(levels) - 1)):
        level, following = levels[step : step + 2]
        shift = step * (noise.shape[-1] // 4) if settings.seam == "roll" else 0
        clean = guided(latents, level, forwards, shift)
        if backwards:
            # A step is linear in the clean estimate, so this is the paper's mean of the two next latents.
            clean = (clean + guided(latents.flip(1), level, backwards, shift).flip(1)) / 2
        finite(clean, "The UNet")
        if hold and settings.steering and level >= settings.steering.release:
            clean = torch.where(hold.where, hold.latents, clean)
        latents = clean + (latents - clean) * (following / level)
    return latents


def _hold(networks: Networks, guides: Sequence[Guide]) -> Hold:
    latents = networks.encode_scaled(to_signed(np.stack([guide.colour for guide in guides])))
    holes = torch.from_numpy(np.stack([sphere.dilate(~guide.known, HOLE_MARGIN) for guide in guides]))
    where = functional.adaptive_avg_pool2d(holes[:, None].float(), (latents.shape[2], latents.shape[3])) < MOST_HOLE
    return Hold(latents[None], where[None].to(latents.device))
