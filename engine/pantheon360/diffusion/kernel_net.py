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

# Rows and columns for each step along a ray, in order round the pixel. Most things go on sideways.
LINES = ((0, 1), (0.4, 1), (1, 1), (1, 0), (1, -1), (0.4, -1))
RAYS = [(sign * rows, sign * columns) for sign in (1, -1) for rows, columns in LINES]
REACH = 13  # steps within which a ray looks for the hole's rim
# A ray's taps: so many steps from the pixel, and so many past the rim, whose own colour may be a ghost outline.
FROM_PIXEL, PAST_RIM = (1, 3), (0, 1, 3)
MEANS = ((0.7, 0.7), (2, 2), (0.2, 4), (0.3, 16), (1.5, 8), (4, 0.4))  # rows and columns over which a weight falls by e
TAPS = len(RAYS) * len(FROM_PIXEL + PAST_RIM) + len(MEANS)
CUES = TAPS + len(MEANS) + 9 * len(RAYS) + len(LINES) + 3


class KernelNet(ModelMixin, ConfigMixin):
    """Corrects each pixel in and beside a hole by a weighted sum of its differences from the colours around the hole.

    It is for residual conditioning with latents that are the pixels. It ignores the noisy latents, the tokens and the
    other frames, so it predicts the mean of what may be there and draws no samples. Untrained, it corrects nothing.
    """

    _supports_gradient_checkpointing, gradient_checkpointing = True, False  # it is too small to need any

    @register_to_config
    def __init__(self, block_out_channels: tuple[int], cross_attention_dim: int, in_channels: int = 7) -> None:
        super().__init__()
        (width,) = block_out_channels
        last = nn.Linear(width, TAPS, bias=False)
        nn.init.zeros_(last.weight)
        self.layers = nn.Sequential(nn.Linear(CUES, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU(), last)

    def forward(self, inputs: Tensor, time: Tensor, *_: Tensor) -> SimpleNamespace:
        """The velocity [B, T, 3, H, W] for `inputs` [B, T, 7, H, W]: noisy latents, the guide, and its holes."""
        noisy, given = inputs[:, :, :3], inputs[:, :, 3:].flatten(0, 1)
        # A scene is as likely as its mirror image, so each teaches twice.
        clean = (self._correction(given) + self._correction(given.flip(-1)).flip(-1)).view_as(noisy) / 2
        sigma = (4 * time).exp()[:, None, None, None, None]
        return SimpleNamespace(sample=(noisy - clean * (sigma**2 + 1).sqrt()) / sigma)

    def _correction(self, given: Tensor) -> Tensor:
        """[N, 3, H, W] for `given` [N, 4, H, W]."""
        near_holes = functional.max_pool2d(functional.pad(given[:, 3], (1, 1), "circular"), 3, 1, (1, 0))
        frame, row, column = pixels = near_holes.nonzero(as_tuple=True)
        cues, differences = _surroundings(given, near_holes, pixels)
        correction = torch.zeros_like(given[:, :3])
        correction[frame, :, row, column] = (self.layers(cues)[..., None] * differences).sum(1).to(given.dtype)
        return correction


def _surroundings(given: Tensor, near_holes: Tensor, pixels: tuple[Tensor, ...]) -> tuple[Tensor, Tensor]:
    """For P `pixels`, the network's inputs [P, CUES], and how each tap's colour differs from theirs [P, TAPS, 3].

    The inputs hold contrasts and no hue, so that a few scenes stand for many of other colours.
    """
    frame, row, column = pixels
    own = given[frame, :, row, column]
    taps, to_rim = _along_rays(given, pixels)
    means, shares = _known_means(given[:, :3], 1 - near_holes)[frame, :, :, row, column].split(3, -1)
    differences = torch.cat([taps[..., :3].flatten(1, 2), means], 1) - own[:, None, :3]
    rim, beyond, farthest = taps[:, :, -3:, :3].unbind(2)
    one_way, other_way = beyond.chunk(2, 1)
    pairs = rim - beyond, farthest - beyond, beyond - beyond.roll(1, 1), beyond - beyond.roll(3, 1), one_way - other_way
    height = (2 * row / (given.shape[2] - 1) - 1).to(given)[:, None]
    cues = [
        2 * (torch.cat([differences, *pairs], 1).abs().sum(-1) + 0.01).sqrt() - 1,
        3 * (beyond - own[:, None, :3]).mean(-1),
        taps[:, :, [1, -2, -1], 3].flatten(1),
        to_rim.to(given).log() - 1,
        2 * shares[..., 0],
        own[:, 3:],
        2 * height,
        (20 * height).tanh(),
    ]
    return torch.cat(cues, 1), differences


def _along_rays(given: Tensor, pixels: tuple[Tensor, ...]) -> tuple[Tensor, Tensor]:
    """Each ray's taps [P, rays, 5, 4] of `given` [N, 4, H, W], and its steps [P, rays] to the first known pixel."""
    (height, width), (frame, row, column) = given.shape[2:], (each[:, None, None] for each in pixels)
    steps = torch.arange(1, REACH + max(PAST_RIM) + 1)
    down, across = (torch.tensor(RAYS).T[..., None] * steps).round().long().to(given.device)
    places = (frame * height + (row + down).clamp(0, height - 1)) * width + (column + across) % width
    flat = given.permute(0, 2, 3, 1).reshape(-1, 4)
    holes = flat[:, 3][places[..., :REACH]]
    holes[..., -1] = 0
    rim = holes.argmin(-1)
    chosen = [torch.full_like(rim, each - 1) for each in FROM_PIXEL] + [rim + each for each in PAST_RIM]
    return flat[places.gather(2, torch.stack(chosen, -1))], rim + 1


def _known_means(colour: Tensor, known: Tensor) -> Tensor:
    """[N, means, 4, H, W]: the mean of `colour` [N, 3, H, W] where `known` [N, H, W], and the share that is known."""
    rows, columns = (torch.arange(size).to(colour) for size in known.shape[1:])
    down, across = (rows - rows[:, None]).abs(), (columns - columns[:, None]).abs()
    across = torch.minimum(across, len(columns) - across)
    weights = known[:, None] + 1e-3
    weighted = torch.cat([colour * weights, weights], 1)
    sums = torch.stack([(-down / high).softmax(1) @ weighted @ (-across / wide).softmax(0) for high, wide in MEANS], 1)
    return torch.cat([sums[:, :, :3] / sums[:, :, 3:], sums[:, :, 3:]], 2)


def unet_class(folder: Path) -> Any:
    """The class of the denoiser that is saved in `folder`."""
    saved_as = transforms.read_json(folder / CONFIG).get("_class_name")
    return KernelNet if saved_as == KernelNet.__name__ else UNetSpatioTemporalConditionModel
