"""Checkpoints at a size that trains on a CPU, with fixed stand-ins for the VAE and CLIP."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from diffusers import UNetSpatioTemporalConditionModel
from scipy.fft import dct
from transformers import CLIPVisionConfig, CLIPVisionModelWithProjection

from pantheon360.cli.reporters import Terminal
from pantheon360.diffusion.checkpoint import write_settings
from pantheon360.diffusion.kernel_net import KernelNet
from pantheon360.diffusion.patch_vae import PatchVae
from pantheon360.diffusion.settings import Settings
from pantheon360.jobs.train import train
from pantheon360.training.recipe import Recipe
from pantheon360.training.run_folder import earlier_run

SIDE = 4  # pixels along a latent cell
ORDERS = (4, 2, 2)  # how many diagonals of frequencies are kept: of brightness, and of two colour differences
# A network this small leaves nearly unit noise in its samples. Large latents make that faint, and detail needs it most.
SCALE, DETAIL_GAIN = 4.5, 2.0
CHANNELS, TOKEN = 64, 32
PIXEL_SCALE = 10.0  # gives a correction about unit variance
CLIP_SPACING = 0.3  # of the scene's depth, between the 5 frames of a generated clip
BRANCH_ENDS = ("conv2", "proj_out", "conv_out")  # the last layer of each residual branch, and of all


def make_vae() -> PatchVae:
    """As in JPEG, it keeps each square's lowest frequencies: 16 numbers for 48."""
    waves, colours = dct(np.eye(SIDE), axis=0, norm="ortho"), dct(np.eye(3), axis=0, norm="ortho")
    kept = [(c, y, x) for c, order in enumerate(ORDERS) for y in range(order) for x in range(order - y)]
    basis = np.array([np.einsum("c,y,x->cyx", colours[c], waves[y], waves[x]) for c, y, x in kept])
    basis[[y + x > 0 for _, y, x in kept]] *= DETAIL_GAIN
    vae = PatchVae(len(basis), block_out_channels=(3, 3, 3), scaling_factor=SCALE)
    vae.basis.data.copy_(torch.from_numpy(basis))
    return vae


@torch.no_grad()
def make_unet(latent_channels: int) -> UNetSpatioTemporalConditionModel:
    """Its output starts at zero, and its input reaches the last layer unblurred, which shortens training."""
    unet = UNetSpatioTemporalConditionModel(
        in_channels=2 * latent_channels,
        out_channels=latent_channels,
        block_out_channels=(CHANNELS, CHANNELS),
        layers_per_block=1,
        down_block_types=("DownBlockSpatioTemporal",) * 2,  # attention is only in the middle block
        up_block_types=("UpBlockSpatioTemporal",) * 2,
        cross_attention_dim=TOKEN,
        num_attention_heads=2,
        addition_time_embed_dim=8,
        projection_class_embeddings_input_dim=24,
    )
    for name, module in unet.named_modules():
        if name.endswith(BRANCH_ENDS):
            module.weight.zero_()
            module.bias.zero_()
    unet.conv_in.weight.zero_()
    unet.conv_in.weight[..., 1, 1] = torch.nn.init.orthogonal_(torch.empty(CHANNELS, 2 * latent_channels))
    skip = unet.up_blocks[-1].resnets[-1].spatial_res_block.conv_shortcut.weight
    skip *= 0.2
    skip[:, -CHANNELS:, 0, 0] = torch.eye(CHANNELS)
    unet.conv_norm_out.weight.fill_(SCALE)
    return unet


def make_clip() -> CLIPVisionModelWithProjection:
    sizes = dict.fromkeys(("hidden_size", "intermediate_size", "projection_dim"), TOKEN)
    return CLIPVisionModelWithProjection(
        CLIPVisionConfig(**sizes, num_hidden_layers=1, num_attention_heads=2, image_size=16, patch_size=8)
    )


def write_untrained(folder: Path) -> None:
    """SVD's UNet, with the paper's conditioning."""
    torch.manual_seed(0)
    vae = make_vae()
    _save(folder, Settings(guidance=(1, 1)), vae=vae, image_encoder=make_clip(), unet=make_unet(len(vae.basis)))


def write_untrained_corrector(folder: Path) -> None:
    """The kernel-predicting network, whose latents are the pixels. Its answer is the same at every denoising step."""
    torch.manual_seed(0)
    vae = PatchVae(3, block_out_channels=(3,), scaling_factor=PIXEL_SCALE)
    vae.basis.data.copy_(torch.eye(3)[..., None, None])
    settings = Settings(
        scaffold="filled", guidance=(1, 1), steps=2, spacing=CLIP_SPACING, tokens="whole", augmentation=0, fusion=False
    )
    _save(folder, settings, vae=vae, image_encoder=make_clip(), unet=KernelNet((96,), TOKEN))


def trained(folder: Path, name: str, base: str, recipe: Recipe) -> Path:
    """The checkpoint `name`, trained from `base` on the dataset `scenes` unless that is done. All are in `folder`."""
    run = earlier_run(folder / name)
    if not (run and run.finished and run.recipe == recipe.essentials()):
        shown = folder / "unseen"
        train(folder / "scenes", folder / name, recipe, base=folder / base, validation=shown, report=Terminal())
    return folder / name


def _save(folder: Path, settings: Settings, **networks: Any) -> None:
    for name, network in networks.items():
        network.save_pretrained(folder / name)
    write_settings(folder, settings)
