"""Reusing the UNet's deep features, which change little from one step to the next (DeepCache, arXiv 2312.00858)."""

from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn


class BlockCache:
    """Stands in for `unet` on one side of guidance and in one direction, with a batch of one."""

    def __init__(self, unet: Any) -> None:
        self.unet, self.dtype = unet, unet.dtype
        self.deep: Tensor | None = None  # [T, C, h, w], on their way into the last two up layers

    def advance(self, whole: bool, columns: int) -> None:
        """Go on to a step that runs the `whole` UNet or not, and whose latents are rolled `columns` further."""
        if whole or self.deep is None:
            self.deep = None
        elif columns:
            self.deep = self.deep.roll(columns, -1)

    def __call__(self, *inputs: Tensor) -> Any:
        if self.deep is not None:
            return SimpleNamespace(sample=_outer_layers(self.unet, self.deep, *inputs))
        with self.unet.up_blocks[-1].resnets[-2].register_forward_pre_hook(self._keep):
            return self.unet(*inputs)

    def _keep(self, _: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        self.deep = inputs[0][:, : -self.unet.conv_in.out_channels].clone()  # the rest is a skip connection


def _outer_layers(unet: Any, deep: Tensor, latents: Tensor, time: Tensor, tokens: Tensor, time_ids: Tensor) -> Tensor:
    """The UNet's first down layer, and the two up layers that its skip connections reach."""
    frames = latents.shape[1]
    added = unet.add_time_proj(time_ids.flatten()).reshape(1, -1)
    embedding = unet.time_embedding(unet.time_proj(time).to(unet.dtype)) + unet.add_embedding(added.to(unet.dtype))
    embedding, tokens, stills = embedding.expand(frames, -1), tokens.expand(frames, -1, -1), deep.new_zeros(1, frames)

    def layer(block: Any, index: int, features: Tensor) -> Tensor:
        features = block.resnets[index](features, embedding, image_only_indicator=stills)
        if hasattr(block, "attentions"):
            return block.attentions[index](features, tokens, image_only_indicator=stills).sample
        return features

    first = unet.conv_in(latents[0])
    features = layer(unet.up_blocks[-1], -2, torch.cat([deep, layer(unet.down_blocks[0], 0, first)], 1))
    features = layer(unet.up_blocks[-1], -1, torch.cat([features, first], 1))
    return unet.conv_out(unet.conv_act(unet.conv_norm_out(features)))[None]
