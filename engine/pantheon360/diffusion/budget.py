"""How to fit a checkpoint into the free memory, and how long it will take. Only file headers are read."""

import math
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, Field
from safetensors import safe_open

from pantheon360.diffusion.checkpoint import Checkpoint
from pantheon360.diffusion.settings import Settings
from pantheon360.files import reading
from pantheon360.media import transforms
from pantheon360.neural.device import Device
from pantheon360.neural.loading import CONFIG, weight_files

# Peak activations, as multiples of one top-level feature map of the network. A full-size test counts them.
UNET_MAPS, CHUNKED_UNET_MAPS, DECODER_MAPS, ENCODER_MAPS = 28, 16, 8, 6
KEPT_MAPS = 5  # deep features for both sides of guidance in both directions, and one for the upsamplers' taps
SPARE = 1.15  # for the allocator's gaps and the libraries' work space
DECODE_CHUNKS = (8, 5, 3, 1)  # frames at a time; fewer flicker more
# Operations for each latent cell of each frame at SVD's size: the UNet, its attention for each other cell, the VAE.
UNET_FLOP, ATTENTION_FLOP, VAE_FLOP = 2.83e8, 7.3e3, 1.04e9
OUTER_SHARE = 0.24  # of a whole pass
SHARE_OF_PEAK = 0.4  # of a plain matrix product's speed; an assumption


class _Widths(BaseModel):
    block_out_channels: list[int] = Field(min_length=1)


@dataclass(frozen=True)
class Sizes:
    """The defaults are SVD's."""

    unet: int = 1_524_623_082  # parameters
    vae: int = 97_742_847
    clip: int = 632_076_800
    unet_channels: int = 320  # at the top level
    vae_channels: int = 128
    shrink: int = 8  # pixels along a latent cell

    def cells(self, settings: Settings) -> int:
        return (settings.width // self.shrink) ** 2 // 2

    def operations(self, settings: Settings, whole: int, outer: int) -> float:
        """For one window, with so many passes of the `whole` UNet and of its `outer` layers."""
        cells, thinner = self.cells(settings), self.unet_channels / Sizes.unet_channels
        unet = (whole + OUTER_SHARE * outer) * (UNET_FLOP * thinner**2 + ATTENTION_FLOP * thinner * cells)
        return settings.frames * cells * (unet + VAE_FLOP * (self.vae_channels / Sizes.vae_channels) ** 2)


@dataclass(frozen=True)
class Budget:
    offload: bool = False  # only the network in use is on the device
    chunk_feed_forward: bool = False
    decode_chunk: int = DECODE_CHUNKS[0]

    def memory(self, sizes: Sizes, settings: Settings, device: Device) -> float:
        """The peak in bytes."""
        number = device.dtype.itemsize
        picture = settings.width**2 // 2 * sizes.vae_channels
        unet_maps = CHUNKED_UNET_MAPS if self.chunk_feed_forward else UNET_MAPS
        denoising = (unet_maps + KEPT_MAPS) * settings.frames * sizes.cells(settings) * sizes.unet_channels * number
        coding = picture * max(4 * ENCODER_MAPS, DECODER_MAPS * min(self.decode_chunk, settings.frames) * number)
        unet, vae, clip = sizes.unet * number, sizes.vae * 4, sizes.clip * number
        if self.offload:
            return SPARE * max(unet + denoising, vae + coding, clip)
        return SPARE * (unet + vae + clip + max(denoising, coding))


def fit(sizes: Sizes, settings: Settings, device: Device) -> Budget:
    """The best that fits: long decoding chunks first, since only they change the picture, and then speed."""
    budgets = [
        Budget(offload, chunked, decode_chunk)
        for decode_chunk in DECODE_CHUNKS
        for chunked in (False, True)
        # Other devices share the computer's memory, so there is nowhere to offload to.
        for offload in ((False, True) if device.kind == "cuda" else (False,))
    ]
    device.require(budgets[-1].memory(sizes, settings, device), "Diffusion")
    return next(budget for budget in budgets if budget.memory(sizes, settings, device) <= device.free)


def measure(checkpoint: Checkpoint) -> Sizes:
    unet, vae = (
        transforms.parse(folder / CONFIG, transforms.read_json(folder / CONFIG), _Widths).block_out_channels
        for folder in (checkpoint.unet, checkpoint.vae)
    )
    counts = _parameters(checkpoint.unet), _parameters(checkpoint.vae), _parameters(checkpoint.clip)
    return Sizes(*counts, unet[0], vae[0], 2 ** (len(vae) - 1))


def _parameters(folder: Path) -> int:
    count = 0
    for file in weight_files(folder):
        with reading(file, "safetensors"), safe_open(file, "pt") as tensors:
            count += sum(math.prod(tensors.get_slice(name).get_shape()) for name in tensors.keys())  # noqa: SIM118
    return count
