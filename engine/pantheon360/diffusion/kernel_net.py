"""A stand-in for SVD's UNet that learns in minutes on a CPU: a kernel-predicting network (Bako et al. 2017)."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from diffusers import ConfigMixin, ModelMixin, UNetSpatioTemporalConditionModel
from diffusers.configuration_utils import register_to_config
from torch import Tensor, nn
from torch.nn import functional

from pantheon360.media import transforms
from pantheon360.neural.loading import CONFIG

RADII = (1, 2, 4, 8)  # pixels to each ring of 8 taps
BOXES = ((5, 5), (11, 11), (1, 11), (1, 31), (11, 1))  # rows and columns over which the known pixels are averaged
TAPS = 8 * len(RADII) + len(BOXES)


class KernelNet(ModelMixin, ConfigMixin):
    """Corrects each pixel of a guide by a weighted sum of its differences from the colours around it.

    It is for residual conditioning with latents that are the pixels. It ignores the noisy latents, the tokens and the
    other frames, so it predicts the mean of what may be there and draws no samples. Untrained, it corrects nothing.
    """

    _supports_gradient_checkpointing, gradient_checkpointing = True, False  # it is too small to need any

    @register_to_config
    def __init__(self, block_out_channels: tuple[int], cross_attention_dim: int, in_channels: int = 7) -> None:
        super().__init__()
        (width,) = block_out_channels
        self.conv_in = nn.Conv2d(2 * TAPS + 6, width, 1)
        self.levels = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for _ in range(3))
        self.conv_mid, self.conv_out = nn.Conv2d(width, width, 1), nn.Conv2d(width, TAPS, 1, bias=False)
        nn.init.zeros_(self.conv_out.weight)

    def forward(self, inputs: Tensor, time: Tensor, *_: Tensor) -> SimpleNamespace:
        """The velocity [B, T, 3, H, W] for `inputs` [B, T, 7, H, W]: noisy latents, the guide, and its holes."""
        noisy, given = inputs[:, :, :3], inputs[:, :, 3:].flatten(0, 1)
        taps = _taps(given)
        differences = taps[:, :, :3] - given[:, None, :3]
        heights = torch.linspace(-1, 1, given.shape[2]).to(given)[:, None].expand_as(given[:, :1])
        cues = [differences.abs().sum(2), taps[:, :, 3], given, 2 * heights, (20 * heights).tanh()]
        features = coarse = functional.silu(self.conv_in(torch.cat(cues, 1)))
        for level in self.levels:
            coarse = functional.silu(level(functional.avg_pool2d(coarse, 2)))
            features = features + functional.interpolate(coarse, given.shape[2:])
        weights = self.conv_out(functional.silu(self.conv_mid(features)))
        clean = (weights[:, :, None] * differences).sum(1).view_as(noisy)
        sigma = (4 * time).exp()[:, None, None, None, None]
        return SimpleNamespace(sample=(noisy - clean * (sigma**2 + 1).sqrt()) / sigma)


def _taps(given: Tensor) -> Tensor:
    """[N, TAPS, 4, H, W]: the colours and hole shares around each pixel of `given` [N, 4, H, W]."""
    height, width = given.shape[2:]
    taps = []
    for radius in RADII:
        padded = _padded(_box_mean(given, radius // 2 | 1, radius // 2 | 1), radius, radius)
        offsets = [(y, x) for y in range(3) for x in range(3) if (y, x) != (1, 1)]
        taps += [padded[..., y * radius :, x * radius :][..., :height, :width] for y, x in offsets]
    known = 1.001 - given[:, 3:]
    for box in BOXES:
        colour, share = _box_mean(torch.cat([given[:, :3] * known, known], 1), *box).split(3, 1)
        taps.append(torch.cat([colour / share, 1 - share], 1))
    return torch.stack(taps, 1)


def _padded(maps: Tensor, rows: int, columns: int) -> Tensor:
    return functional.pad(functional.pad(maps, (columns, columns, 0, 0), "circular"), (0, 0, rows, rows), "replicate")


def _box_mean(maps: Tensor, rows: int, columns: int) -> Tensor:
    return _padded(maps, rows // 2, columns // 2).unfold(2, rows, 1).mean(-1).unfold(3, columns, 1).mean(-1)


def unet_class(folder: Path) -> Any:
    """The class of the denoiser that is saved in `folder`."""
    saved_as = transforms.read_json(folder / CONFIG).get("_class_name")
    return KernelNet if saved_as == KernelNet.__name__ else UNetSpatioTemporalConditionModel
