"""The UNet, the VAE and CLIP on their device, and the way between pictures and latents."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from transformers import CLIPVisionModelWithProjection
from transformers.image_utils import OPENAI_CLIP_MEAN, OPENAI_CLIP_STD

from pantheon360.arrays import Bytes
from pantheon360.diffusion.budget import Budget
from pantheon360.diffusion.checkpoint import Checkpoint
from pantheon360.diffusion.kernel_net import unet_class
from pantheon360.diffusion.patch_vae import vae_class
from pantheon360.diffusion.seams import wrap_convolutions
from pantheon360.errors import UserError
from pantheon360.events import SILENT, Reporter
from pantheon360.neural.device import Device, finite
from pantheon360.neural.loading import load_network


def to_signed(pictures: Bytes) -> Tensor:
    """sRGB [T, H, W, 3] as float32 [T, 3, H, W] in -1..1."""
    return torch.tensor(pictures).permute(0, 3, 1, 2).contiguous() / 127.5 - 1


def squashed(pictures: Bytes, size: int) -> Tensor:
    """sRGB [N, H, W, 3] as [N, 3, size, size] in 0..1, by the filters SVD was trained with. diffusers' are private."""
    down, across = (max((side / size - 1) / 2, 0.001) for side in pictures.shape[1:3])
    taps = max(int(4 * across), 3) | 1, max(int(4 * down), 3) | 1
    blurred = np.stack([cv2.GaussianBlur(each / np.float32(255), taps, across, sigmaY=down) for each in pictures])
    return functional.interpolate(
        torch.from_numpy(blurred).permute(0, 3, 1, 2), size, mode="bicubic", align_corners=True
    )


@dataclass(frozen=True)
class Networks:
    """Tensors go in on any device, and come out in float32 on this one."""

    unet: Any
    vae: Any
    clip: Any
    device: Device
    budget: Budget

    def ready(self, network: Any, dtype: torch.dtype | None = None) -> Any:
        """`network` on the device. Under offloading the others leave it first."""
        if self.budget.offload:
            for other in (self.unet, self.vae, self.clip):
                if other is not network:
                    other.cpu()
        # diffusers' own `to` logs a warning at every change of type.
        return torch.nn.Module.to(network, self.device.kind, dtype)

    def encode(self, pictures: Tensor) -> Tensor:
        """Unscaled latents [T, C, h, w] of `pictures` [T, 3, H, W] in -1..1. The encoder overflows half precision."""
        vae = self.ready(self.vae, torch.float32)
        latents = [vae.encode(picture.to(self.device.kind)).latent_dist.mode() for picture in pictures.split(1)]
        return finite(torch.cat(latents), "The VAE")

    def encode_scaled(self, pictures: Tensor) -> Tensor:
        """The latents that the UNet denoises. Those that it is conditioned on are not scaled."""
        return self.encode(pictures) * self.vae.config.scaling_factor

    def decode(self, latents: Tensor, report: Reporter = SILENT) -> Bytes:
        """sRGB [T, H, W, 3] from scaled `latents` [T, C, h, w]."""
        vae = self.ready(self.vae, self.device.dtype)
        # Chunks of even length, since a last frame on its own would flicker.
        chunks = (latents / vae.config.scaling_factor).tensor_split(-(-len(latents) // self.budget.decode_chunk))
        pictures = []
        for chunk in report.track("Decoding", chunks):
            signed = finite(vae.decode(chunk.to(self.device.kind, vae.dtype), num_frames=len(chunk)).sample, "The VAE")
            pictures.append(((signed.float() + 1) * 127.5).round().clamp(0, 255).byte().permute(0, 2, 3, 1).cpu())
        return np.ascontiguousarray(torch.cat(pictures).numpy())

    def embed(self, pictures: Bytes) -> Tensor:
        """One CLIP token [N, D] for each of the sRGB `pictures` [N, H, W, 3]."""
        clip = self.ready(self.clip)
        resized = squashed(pictures, clip.config.image_size)
        mean, deviation = (torch.tensor(each)[:, None, None] for each in (OPENAI_CLIP_MEAN, OPENAI_CLIP_STD))
        tokens = clip(((resized - mean) / deviation).to(self.device.kind, clip.dtype)).image_embeds
        return finite(tokens.float(), "CLIP")


def load_networks(checkpoint: Checkpoint, device: Device, budget: Budget, to_train: bool = False) -> Networks:
    """A UNet that is `to_train` gains any input channels that the settings need."""
    unet = load_network(unet_class(checkpoint.unet), checkpoint.unet, device.dtype)
    vae = load_network(vae_class(checkpoint.vae), checkpoint.vae, device.dtype)
    clip = load_network(CLIPVisionModelWithProjection, checkpoint.clip, device.dtype)
    channels, cell = 2 * vae.config.latent_channels, 4 ** (len(vae.config.block_out_channels) - 1)
    if checkpoint.settings.residual:
        if to_train and unet.config.in_channels == channels:
            _add_inputs(unet, cell)
        channels += cell
    takes = unet.config.in_channels, int(np.ravel(unet.config.cross_attention_dim)[0])
    given = channels, clip.config.projection_dim
    if takes != given:
        raise UserError(f"{checkpoint.unet}: takes {takes} latent and token channels; its VAE and CLIP give {given}.")
    if checkpoint.settings.seam == "wrap":
        wrap_convolutions(unet)
    if checkpoint.settings.seam != "none":
        wrap_convolutions(vae)
    if budget.chunk_feed_forward:
        unet.enable_forward_chunking()
    return Networks(unet, vae, clip, device, budget)


def _add_inputs(unet: Any, count: int) -> None:
    """Their weights are zero, so the UNet's answers stay the same until it is trained."""
    first = unet.conv_in
    first.weight.data = functional.pad(first.weight.data, (0, 0, 0, 0, 0, count))
    first.in_channels += count
    unet.register_to_config(in_channels=first.in_channels)
