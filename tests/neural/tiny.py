"""SVD's three networks at a size that runs in moments, with random weights."""

import torch
from diffusers import AutoencoderKLTemporalDecoder, UNetSpatioTemporalConditionModel
from transformers import CLIPVisionConfig, CLIPVisionModelWithProjection

from pantheon360.diffusion.budget import Budget
from pantheon360.diffusion.checkpoint import open_checkpoint, write_settings
from pantheon360.diffusion.networks import load_networks
from pantheon360.diffusion.settings import Settings
from pantheon360.neural.catalogue import MONOCULAR
from pantheon360.neural.device import Device
from pantheon360.reconstruct import monocular
from pantheon360.reconstruct.pi3 import reconstructor

CPU = Device("cpu", "CPU", 10**10)
SMALL = {"width": 64, "frames": 4, "steps": 2}
SETTINGS = Settings(**SMALL)


def make_networks():
    torch.manual_seed(0)
    unet = UNetSpatioTemporalConditionModel(
        block_out_channels=(32, 32),
        layers_per_block=1,
        down_block_types=("CrossAttnDownBlockSpatioTemporal", "DownBlockSpatioTemporal"),
        up_block_types=("UpBlockSpatioTemporal", "CrossAttnUpBlockSpatioTemporal"),
        cross_attention_dim=32,
        num_attention_heads=2,
        projection_class_embeddings_input_dim=96,
        addition_time_embed_dim=32,
    )
    vae = AutoencoderKLTemporalDecoder(block_out_channels=(32, 32, 32), down_block_types=("DownEncoderBlock2D",) * 3)
    clip = CLIPVisionModelWithProjection(
        CLIPVisionConfig(
            hidden_size=32,
            projection_dim=32,
            intermediate_size=32,
            num_hidden_layers=1,
            num_attention_heads=2,
            image_size=224,
            patch_size=32,
        )
    )
    return {"unet": unet.eval(), "vae": vae.eval(), "image_encoder": clip.eval()}


def write_checkpoint(folder, settings=SETTINGS, parts=("unet", "vae", "image_encoder"), **options):
    for name, network in make_networks().items():
        if name in parts:
            network.save_pretrained(folder / name, **options)
    if settings:
        write_settings(folder, settings)
    return folder


def install_pi3(models_folder, monkeypatch, crops, network):
    """Make `auto` find Pi3's weights and a GPU, and run `network` on `crops` in their place."""
    (models_folder / "pi3").mkdir(parents=True)
    (models_folder / "pi3/model.safetensors").touch()
    monkeypatch.setattr(reconstructor, "CROPS", crops)
    monkeypatch.setattr(reconstructor, "find_device", lambda: Device("cpu", "CPU", 10**11))
    monkeypatch.setattr(reconstructor.Pi3, "from_pretrained", lambda folder: torch.nn.Identity())
    monkeypatch.setattr(reconstructor, "predict", lambda model, device, cut: network(cut))
    # A module that is first imported after the next line would keep the false GPU for good.
    monkeypatch.setattr("pantheon360.diffusion.painter.find_device", lambda: CPU)
    monkeypatch.setattr("pantheon360.neural.device.find_device", lambda: Device("cuda", "GPU", 10**11))


def install_monocular(models_folder, monkeypatch, network):
    """Make `auto` find Depth Anything's weights, and run `network` in their place."""
    (models_folder / "monocular").mkdir(parents=True)
    for name in MONOCULAR.files:
        (models_folder / "monocular" / name).touch()
    monkeypatch.setattr(monocular, "load_network", lambda *_: torch.nn.Identity())
    monkeypatch.setattr(monocular, "predict", lambda model, device, cut: network(cut))


def load(folder, settings, device=CPU, **budget):
    return load_networks(open_checkpoint(write_checkpoint(folder, settings)), device, Budget(**budget))
