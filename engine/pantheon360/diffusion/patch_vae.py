"""A fixed, linear stand-in for SVD's VAE, with which a small model can be trained on a CPU."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from diffusers import AutoencoderKLTemporalDecoder, ConfigMixin, ModelMixin
from diffusers.configuration_utils import register_to_config
from torch import Tensor
from torch.nn import functional

from pantheon360.media import transforms
from pantheon360.neural.loading import CONFIG


class PatchVae(ModelMixin, ConfigMixin):
    """Projects each square of pixels onto the orthogonal `basis` [C, 3, side, side], and back.

    It has as much of the real VAE's interface as we use. As there, each of `block_out_channels` after the first
    halves the picture.
    """

    @register_to_config
    def __init__(self, latent_channels: int, block_out_channels: tuple[int, ...], scaling_factor: float) -> None:
        super().__init__()
        self.side = 2 ** (len(block_out_channels) - 1)
        self.basis = torch.nn.Parameter(torch.zeros(latent_channels, 3, self.side, self.side))

    def encode(self, pictures: Tensor) -> SimpleNamespace:
        latents = functional.conv2d(pictures, self.basis, stride=self.side)
        return SimpleNamespace(latent_dist=SimpleNamespace(mode=lambda: latents))

    def decode(self, latents: Tensor, num_frames: int) -> SimpleNamespace:
        inverse = self.basis / self.basis.square().sum((1, 2, 3), keepdim=True)
        return SimpleNamespace(sample=functional.conv_transpose2d(latents, inverse, stride=self.side))


def vae_class(folder: Path) -> Any:
    """The class of the VAE that is saved in `folder`."""
    saved_as = transforms.read_json(folder / CONFIG).get("_class_name")
    return PatchVae if saved_as == PatchVae.__name__ else AutoencoderKLTemporalDecoder
