"""Making a convolutional network see a panorama's left and right edges as neighbours."""

from functools import partial

import torch
from diffusers.models.downsampling import Downsample2D
from torch import Tensor, nn
from torch.nn import functional


def wrap_convolutions(network: nn.Module) -> None:
    """Pad every 2D convolution of `network` across the seam. Its weights, and what it saves, stay the same."""
    for module in network.modules():
        if isinstance(module, Downsample2D) and module.padding == 0:
            module.conv.register_forward_pre_hook(_replace_last_column)
        elif isinstance(module, nn.Conv2d) and not isinstance(module.padding, str) and module.padding[1]:
            rows, columns = module.padding
            module.register_forward_pre_hook(partial(_pad_columns, columns))
            module.padding = (rows, 0)


def _pad_columns(columns: int, _: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
    return functional.pad(inputs[0], (columns, columns, 0, 0), "circular")


def _replace_last_column(_: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
    """The VAE's downsamplers add a column of zeros before they call their convolution."""
    return torch.cat([inputs[0][..., :-1], inputs[0][..., :1]], -1)
