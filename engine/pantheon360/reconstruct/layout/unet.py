"""A small U-Net (Ronneberger et al. 2015). Training runs `forward` on tensors, and the engine on arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pantheon360.arrays import Floats

CHANNELS = (24, 48, 72, 96)  # at each scale, from half the input's size down
BLOCKS = ((1, 1), (1, 1), (1, 1), (2, 0))  # residual blocks at each, on the way down and on the way up

# (name, values, output channels, kernel size, stride)
Convolve = Callable[[str, Any, int, int, int], Any]


def forward(
    values: Any, outputs: int, convolve: Convolve, relu: Callable[[Any], Any], double: Callable[[Any], Any]
) -> Any:
    """`outputs` channels at half the size of `values`. `double` repeats each pixel to twice the size."""

    def blocks(name: str, values: Any, scale: int, count: int) -> Any:
        for number in range(count):
            inner = relu(convolve(f"{name}{scale}.{number}a", relu(values), CHANNELS[scale], 3, 1))
            values = values + convolve(f"{name}{scale}.{number}b", inner, CHANNELS[scale], 3 if scale else 1, 1)
        return values

    skips = []
    for scale, channels in enumerate(CHANNELS):
        values = convolve(f"halve{scale}", relu(values) if scale else values, channels, 3, 2)
        skips.append(values := blocks("down", values, scale, BLOCKS[scale][0]))
    for scale in reversed(range(len(CHANNELS) - 1)):
        values = skips[scale] + double(convolve(f"double{scale}", values, CHANNELS[scale], 1, 1))
        values = blocks("up", values, scale, BLOCKS[scale][1])
    return convolve("head", values, outputs, 1, 1)


def run(weights: dict[str, Floats], inputs: Floats) -> Floats:
    """[N, h/2, w/2, outputs] from `inputs` [N, h, w, C]. Each of `weights` is [size² * C + 1, outputs], bias last."""

    def convolve(name: str, values: Floats, channels: int, size: int, stride: int) -> Floats:
        padded = np.pad(values, [(0, 0), *[(size // 2, size // 2)] * 2, (0, 0)])
        windows = np.moveaxis(sliding_window_view(padded, (size, size), (1, 2))[:, ::stride, ::stride], 3, -1)
        flat = windows.reshape(-1, len(weights[name]) - 1) @ weights[name][:-1] + weights[name][-1]
        return flat.reshape(*windows.shape[:3], channels)

    outputs = weights["head"].shape[1]
    return np.asarray(
        forward(inputs, outputs, convolve, lambda x: np.maximum(x, 0), lambda x: x.repeat(2, 1).repeat(2, 2))
    )
