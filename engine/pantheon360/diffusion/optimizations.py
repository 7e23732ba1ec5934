"""Rewrites of SVD's layers that give the same result with less work. They are for sampling, with a batch of one."""

from functools import partial
from typing import Any

import torch
from diffusers.models.attention import BasicTransformerBlock, TemporalBasicTransformerBlock
from diffusers.models.resnet import AlphaBlender
from diffusers.models.upsampling import Upsample2D
from torch import Tensor, nn
from torch.nn import functional

from pantheon360.errors import UserError
from pantheon360.neural.device import find_device

TRANSFORMER_BLOCKS = (BasicTransformerBlock, TemporalBasicTransformerBlock)


def streamline(network: nn.Module) -> None:
    """Rewrite a UNet or a VAE in place. Afterwards it can be neither trained nor saved."""
    for module in list(network.modules()):
        if isinstance(module, TRANSFORMER_BLOCKS):
            module.attn2 = TokenAttention(module.attn2)
        elif isinstance(module, Upsample2D):
            module.register_buffer("taps", _doubled(module.conv.weight), persistent=False)
            module.forward = partial(_upsample, module)
        elif isinstance(module, AlphaBlender):
            module.forward = partial(_blend, module)


def compile_blocks(unet: nn.Module) -> None:
    """Have torch.compile fuse the transformer blocks. They repeat, so this compiles far sooner than the whole."""
    try:
        torch.compile(torch.sin)(torch.ones(2, device=find_device().kind))
    except RuntimeError as error:
        cause = str(error).splitlines()[0]
        raise UserError(f"torch.compile does not work on this machine ({cause}). Leave out --compile.") from error
    for module in unet.modules():
        if isinstance(module, TRANSFORMER_BLOCKS):
            module.compile(dynamic=True)  # windows differ in length, and torch keeps only eight graphs of a function


class TokenAttention(nn.Module):
    """Cross-attention to a few tokens that all frames and pixels share, so that its weights fold into those."""

    def __init__(self, attention: Any) -> None:
        super().__init__()
        self.attention = attention

    def forward(self, features: Tensor, encoder_hidden_states: Tensor, **_: Any) -> Tensor:
        """`features` are [B, L, C], and the tokens [B, N, D]."""
        attention, tokens = self.attention, encoder_hidden_states[0]
        heads, project, values = attention.heads, attention.to_out[0], attention.to_v(tokens)
        if len(tokens) == 1:
            return project(values)  # [1, C]: there is nothing to choose from
        keys, values = (each.unflatten(1, (heads, -1)).transpose(0, 1) for each in (attention.to_k(tokens), values))
        probes = (attention.scale * keys) @ attention.to_q.weight.unflatten(0, (heads, -1))  # [heads, N, C]
        answers = values @ project.weight.T.unflatten(0, (heads, -1))
        shares = functional.linear(features, probes.flatten(0, 1)).unflatten(-1, (heads, -1)).softmax(-1)
        return functional.linear(shares.flatten(-2), answers.flatten(0, 1).T, project.bias)


def _upsample(module: Any, features: Tensor, size: tuple[int, int] | None = None) -> Tensor:
    """Doubling pixels and then a 3x3 convolution is one 4x4 transposed convolution, with 4/9 of the products."""
    if size is not None:
        return Upsample2D.forward(module, features, size)
    wraps = not module.conv.padding[1]  # as `wrap_convolutions` leaves it
    if wraps:
        features = functional.pad(features, (1, 1, 0, 0), "circular")
    return functional.conv_transpose2d(features, module.taps, module.conv.bias, 2, padding=(1, 3 if wraps else 1))


def _doubled(weight: Tensor) -> Tensor:
    """The taps [in, out, 4, 4] by which one pixel, doubled, reaches the output of `weight` [out, in, 3, 3]."""
    taps = functional.pad(weight.detach().float().transpose(0, 1).flip(2, 3), (1, 1, 1, 1))
    taps = taps[:, :, 1:] + taps[:, :, :-1]
    return (taps[..., 1:] + taps[..., :-1]).to(weight.dtype).contiguous()


def _blend(module: Any, x_spatial: Tensor, x_temporal: Tensor, image_only_indicator: Tensor) -> Tensor:
    """In one pass over the features instead of three."""
    ends = (x_spatial, x_temporal) if module.switch_spatial_to_temporal_mix else (x_temporal, x_spatial)
    return torch.lerp(*ends, module.get_alpha(image_only_indicator, x_spatial.ndim).to(x_spatial.dtype))
