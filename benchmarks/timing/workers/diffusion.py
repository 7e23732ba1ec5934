"""SVD's architecture with random weights, under our sampler and under diffusers' pipeline."""

import gc
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

import pantheon360 as engine
import svd
import synthetic
from pantheon360.diffusion.approximations import SHORTCUTS
from pantheon360.diffusion.block_cache import BlockCache
from pantheon360.diffusion.budget import Sizes
from pantheon360.diffusion.checkpoint import open_checkpoint, write_settings
from pantheon360.diffusion.conditioning import CLIP_YAWS
from pantheon360.diffusion.guides import Guide
from pantheon360.diffusion.optimizations import streamline
from pantheon360.diffusion.painter import Painter
from pantheon360.diffusion.patch_vae import PatchVae
from pantheon360.diffusion.sampler import noise_levels, unet_passes
from pantheon360.diffusion.seams import wrap_convolutions
from pantheon360.diffusion.settings import Settings
from pantheon360.events import SILENT
from pantheon360.neural.device import find_device
from timing.diffusion import PEER
from timing.workers.clock import now, seconds

PAPER = Settings()
LEVELS = noise_levels(PAPER)
DECODED = 3  # frames
Measure = Callable[[Callable[[], object]], float]


def checkpoint(folder: str, thinner: int, width: int, plain_vae: bool = False) -> str:
    """SVD's VAE cannot be made thin, and would be most of a thin model's work. A `plain_vae` is next to none."""
    networks = {name: build(thinner) for name, build in svd.BUILDERS.items()}
    if plain_vae:
        networks["vae"] = PatchVae(4, (1, 1, 1, 1), 1.0)
        torch.nn.init.normal_(networks["vae"].basis, std=0.1)
    for name, network in networks.items():
        network.half().save_pretrained(Path(folder, "model", name))
    write_settings(Path(folder, "model"), Settings(width=width))
    return "model"


@torch.no_grad()
def count_window(width: int) -> dict[str, float]:
    """Floating-point operations from pictures to pictures, counted on the meta device."""

    def count(work: Callable[[], object]) -> float:
        with FlopCounterMode(display=False) as counter:
            work()
        return counter.get_total_flops()

    with torch.device("meta"):
        unet, vae, clip = (build().to("meta") for build in svd.BUILDERS.values())
        embedding = count(partial(clip, torch.empty(1, 3, 224, 224)))
        parts = _denoising(unet, width, count), _coding(vae, width, count), _sides(embedding, CLIP_YAWS * embedding)
    return _total(*parts)


@torch.no_grad()
def time_window(thinner: int, width: int) -> dict[str, float]:
    """Seconds on the CPU for the UNet and the VAE. The full-size UNet needs 7 GB."""
    with torch.device("meta"):
        unet = svd.unet(thinner)
    # Drawing 1.5 billion numbers would take longer than the passes.
    pattern = 0.02 * torch.randn(max(weight.numel() for weight in unet.parameters()))
    for weight in unet.to_empty(device="cpu").parameters():
        weight.view(-1).copy_(pattern[: weight.numel()])
    del pattern
    unet(*_inputs(1, 1, width, frames=1))
    denoising = _denoising(unet, width, seconds)
    del unet
    gc.collect()
    return _total(denoising, _coding(svd.vae(thinner), width, seconds))


def _sides(theirs: float, ours: float) -> dict[str, float]:
    return {PEER: theirs} | dict.fromkeys(SHORTCUTS, ours)


def _total(*parts: dict[str, float]) -> dict[str, float]:
    return {name: sum(part[name] for part in parts) for name in parts[0]}


def _coding(vae: Any, width: int, measure: Measure) -> dict[str, float]:
    encode = partial(vae.encode, torch.randn(1, 3, width // 2, width))
    decode = partial(vae.decode, torch.randn(DECODED, 4, width // 16, width // 8), DECODED)
    encode()
    theirs = measure(encode) + measure(decode) * PAPER.frames / DECODED
    wrap_convolutions(vae)
    streamline(vae)
    return _sides(theirs, (measure(encode) + measure(decode) / DECODED) * PAPER.frames)


def _denoising(unet: Any, width: int, measure: Measure) -> dict[str, float]:
    """Each kind of pass is measured once, and counted as often as a window makes it."""
    costs = {PEER: PAPER.steps * measure(partial(unet, *_inputs(2, 1, width)))}  # both sides of guidance in one batch
    wrap_convolutions(unet)
    streamline(unet)
    passes = {}
    for tokens in (CLIP_YAWS, 1):
        cache = BlockCache(unet)
        for whole in (True, False):
            passes[tokens, whole] = measure(partial(cache, *_inputs(1, tokens, width)))
    for name, shortcuts in SHORTCUTS.items():
        steps = shortcuts.steps(PAPER, LEVELS)
        costs[name] = sum(passes[CLIP_YAWS, step.whole] + step.guided * passes[1, step.whole] for step in steps)
    return costs


def _inputs(batch: int, tokens: int, width: int, frames: int = PAPER.frames) -> tuple[Tensor, ...]:
    latents = torch.randn(batch, frames, 8, width // 16, width // 8)
    return latents, torch.ones(1), torch.randn(batch, tokens, 1024), torch.ones(batch, 3)


def pipeline_window(folder: str, steps: int) -> float:
    device, width = find_device(), open_checkpoint(Path(folder)).settings.width
    parts = {name: kind.from_pretrained(Path(folder, name), dtype=device.dtype) for name, kind in svd.KINDS.items()}
    pipeline = svd.pipeline(parts).to(device.kind)
    photo = Image.fromarray(window_guides(width)[0].colour)
    run = partial(pipeline, photo, width // 2, width, decode_chunk_size=8, output_type="np")
    run(num_frames=2, num_inference_steps=2)
    return seconds(partial(run, num_frames=PAPER.frames, num_inference_steps=steps))


def our_window(folder: str, steps: int, sampling: str) -> float:
    opened = open_checkpoint(Path(folder))
    painter = Painter(opened, 0, SILENT, SHORTCUTS[sampling])
    guides = window_guides(painter.settings.width)
    painter.with_settings(steps=2).paint(guides[:2], False, 0)
    return seconds(partial(painter.with_settings(steps=steps).paint, guides, False, 0))


def window_guides(width: int) -> list[Guide]:
    return [Guide.whole(synthetic.render(synthetic.POSES[0], width).photo)] * PAPER.frames


def shot(folder: str, cache: str, path: str, steps: int, every_frame: bool, scratch: str) -> dict[str, float]:
    """Seconds in all and for painting, and the operations that the same windows take with the paper's model."""
    costs, paint = {"painting": 0.0, "flop": 0.0}, Painter.paint

    def counted(painter: Painter, guides: list[Guide], ends_on_anchor: bool, number: int) -> Any:
        painter.load(painter.checkpoint)  # loading is not painting
        start, pictures = now(), paint(painter, guides, ends_on_anchor, number)
        costs["painting"] += now() - start
        passes = unet_passes(PAPER, ends_on_anchor, painter.shortcuts)
        costs["flop"] += Sizes().operations(PAPER, *passes) * len(guides) / PAPER.frames
        return pictures

    Painter.paint = counted
    copy = shutil.copytree(cache, Path(scratch, "cache"))
    options = engine.Diffusion(Path(folder), steps=steps, every_frame=bool(every_frame))
    settings = open_checkpoint(Path(folder)).settings
    # At the model's own rate it paints every frame, as in the paper.
    output = engine.Output(Path(scratch, "shot.mp4"), settings.width, settings.fps)
    costs["all"] = seconds(partial(engine.generate, copy, engine.PathRequest(path), output, diffusion=options))
    if not costs["flop"]:
        raise ValueError("The photos cover this path, so nothing was painted.")
    return costs
