"""A small U-Net (Ronneberger et al. 2015). Training runs `forward` on tensors, and the engine on arrays."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pantheon360.arrays import Floats
from pantheon360.files import read_arrays

STRIP = 512  # pixels whose windows are copied out at once, so that they stay in a core's cache


class Shape(NamedTuple):
    channels: tuple[int, ...]  # at each scale, from half the input's size down
    blocks: tuple[tuple[int, int], ...]  # residual ones at each, on the way down and on the way up
    outputs: int


# (name, values, output channels, kernel size, stride)
Convolve = Callable[[str, Any, int, int, int], Any]


def forward(
    shape: Shape, values: Any, convolve: Convolve, relu: Callable[[Any], Any], double: Callable[[Any], Any]
) -> Any:
    """The outputs, at half the size of `values`. `double` repeats each pixel to twice the size."""

    def blocks(name: str, values: Any, scale: int, count: int) -> Any:
        for number in range(count):
            inner = relu(convolve(f"{name}{scale}.{number}a", relu(values), shape.channels[scale], 3, 1))
            values = values + convolve(f"{name}{scale}.{number}b", inner, shape.channels[scale], 3 if scale else 1, 1)
        return values

    skips = []
    for scale, channels in enumerate(shape.channels):
        values = convolve(f"halve{scale}", relu(values) if scale else values, channels, 3, 2)
        skips.append(values := blocks("down", values, scale, shape.blocks[scale][0]))
    for scale in reversed(range(len(skips) - 1)):
        values = skips[scale] + double(convolve(f"double{scale}", values, shape.channels[scale], 1, 1))
        values = blocks("up", values, scale, shape.blocks[scale][1])
    return convolve("head", values, shape.outputs, 1, 1)


@cache
def trained(file: Path) -> dict[str, Floats]:
    return {name: layer.astype(np.float32) for name, layer in read_arrays(file).items()}


def run(shape: Shape, weights: dict[str, Floats], inputs: Floats) -> Floats:
    """[N, h/2, w/2, outputs] from `inputs` [N, h, w, C]. Each of `weights` is [size² * C + 1, outputs], bias last."""

    def convolve(name: str, values: Floats, channels: int, size: int, stride: int) -> Floats:
        padded = np.pad(values, [(0, 0), *[(size // 2, size // 2)] * 2, (0, 0)])
        windows = np.moveaxis(sliding_window_view(padded, (size, size), (1, 2))[:, ::stride, ::stride], 3, -1)
        result, kernel = np.empty((*windows.shape[:3], channels), np.float32), weights[name][:-1]
        rows = STRIP // (len(values) * windows.shape[2]) + 1
        for top in range(0, result.shape[1], rows):
            strip = result[:, top : top + rows]
            strip[:] = (windows[:, top : top + rows].reshape(-1, len(kernel)) @ kernel).reshape(strip.shape)
            strip += weights[name][-1]
        return result

    return np.asarray(
        forward(shape, inputs, convolve, lambda x: np.maximum(x, 0), lambda x: x.repeat(2, 1).repeat(2, 2))
    )
