"""Sampling one window of frames."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from diffusers import EulerDiscreteScheduler
from torch import Tensor
from torch.nn import functional

from pantheon360 import sphere
from pantheon360.arrays import Bytes
from pantheon360.diffusion.approximations import EXACT, Shortcuts
from pantheon360.diffusion.block_cache import BlockCache
from pantheon360.diffusion.conditioning import Condition, condition, denoise, guide_latents
from pantheon360.diffusion.guides import Guide
from pantheon360.diffusion.networks import Networks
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


def unet_passes(settings: Settings, ends_on_anchor: bool, shortcuts: Shortcuts = EXACT) -> tuple[int, int]:
    """How often a window runs the whole UNet, and how often only its outer layers."""
    directions = 2 if ends_on_anchor and settings.fusion else 1
    steps = shortcuts.steps(settings, noise_levels(settings))
    whole, outer = (sum(1 + step.guided for step in steps if step.whole == kind) for kind in (True, False))
    return directions * whole, directions * outer


def sample_window(
    networks: Networks,
    settings: Settings,
    guides: Sequence[Guide],
    ends_on_anchor: bool,
    random: torch.Generator,
    report: Reporter = SILENT,
    shortcuts: Shortcuts = EXACT,
) -> Bytes:
    """sRGB frames [T, H, W, 3], one for each guide. `random` is on the CPU, so a seed is one noise on any device."""
    forwards = condition(networks, settings, guides, ends_on_anchor, random)
    backwards = (
        condition(networks, settings, guides[::-1], True, random) if ends_on_anchor and settings.fusion else None
    )
    hold = _hold(networks, guides) if settings.steering else None
    shape = forwards.latents[:, :, : networks.vae.config.latent_channels].shape
    noise = torch.randn(shape, generator=random).to(networks.device.kind)
    latents = sample_latents(networks, settings, noise, forwards, backwards, hold, report, shortcuts)
    if settings.residual:
        return _corrected(networks, guides, latents[0], report)
    return networks.decode(latents[0], report)


def _corrected(networks: Networks, guides: Sequence[Guide], residual: Tensor, report: Reporter) -> Bytes:
    """The guides plus what `residual` [T, C, h, w] changes in their decoding, so that the VAE's own loss cancels."""
    base = guide_latents(networks, guides)
    change = networks.decode(base + residual, report).astype(np.int16) - networks.decode(base, report)
    return (np.stack([guide.colour for guide in guides]) + change).clip(0, 255).astype(np.uint8)


def sample_latents(
    networks: Networks,
    settings: Settings,
    noise: Tensor,
    forwards: Condition,
    backwards: Condition | None = None,
    hold: Hold | None = None,
    report: Reporter = SILENT,
    shortcuts: Shortcuts = EXACT,
) -> Tensor:
    """Euler steps from unit `noise` [1, T, C, h, w]. `backwards` conditions the same window in reverse order."""
    unet, steps = networks.ready(networks.unet), shortcuts.steps(settings, noise_levels(settings))
    scales = torch.linspace(*settings.guidance, noise.shape[1], device=noise.device)[:, None, None, None]
    turn = noise.shape[-1] // 4 if settings.seam == "roll" else 0  # columns for each step
    caching = hasattr(unet, "up_blocks") and not all(step.whole for step in steps)  # a stand-in has no deep layers

    def denoiser(given: Condition) -> Callable[[Tensor, int], Tensor]:
        # Any number of equal tokens act as one, which is less work.
        sides = given, replace(given, tokens=given.tokens[:, :1]).dropped()
        caches = BlockCache(unet), BlockCache(unet)

        def estimate(side: int, noisy: Tensor, number: int) -> Tensor:
            caches[side].advance(steps[number].whole, turn)
            rolled = replace(sides[side], latents=sides[side].latents.roll(number * turn, -1))
            sigma = torch.tensor([steps[number].level], device=noisy.device)
            clean = denoise(caches[side] if caching else unet, noisy.roll(number * turn, -1), sigma, rolled)
            return clean.roll(-number * turn, -1)

        def guided(noisy: Tensor, number: int) -> Tensor:
            # One pass after the other, which halves the memory.
            clean = estimate(0, noisy, number)
            return torch.lerp(estimate(1, noisy, number), clean, scales) if steps[number].guided else clean

        return guided

    ahead, behind = denoiser(forwards), denoiser(backwards) if backwards else None
    start = steps[0].level
    latents = hold.latents + noise * start if hold else noise * (start**2 + 1) ** 0.5
    for number, step in enumerate(report.track("Denoising", steps)):
        clean = ahead(latents, number)
        if behind:
            # A step is linear in the clean estimate, so this is the paper's mean of the two next latents.
            clean = (clean + behind(latents.flip(1), number).flip(1)) / 2
        finite(clean, "The UNet")
        if hold and settings.steering and step.level >= settings.steering.release:
            clean = torch.where(hold.where, hold.latents, clean)
        latents = clean + (latents - clean) * (step.following / step.level)
    return latents


def _hold(networks: Networks, guides: Sequence[Guide]) -> Hold:
    latents = guide_latents(networks, guides)
    holes = torch.from_numpy(np.stack([sphere.dilate(~guide.known, HOLE_MARGIN) for guide in guides]))
    where = functional.adaptive_avg_pool2d(holes[:, None].float(), (latents.shape[2], latents.shape[3])) < MOST_HOLE
    return Hold(latents[None], where[None].to(latents.device))
