"""The network, and what its outputs mean. Training reads them as tensors, and the engine as arrays."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from pantheon360.arrays import Floats
from pantheon360.reconstruct import unet
from pantheon360.reconstruct.stereo.refinement.candidates import COUNT
from pantheon360.reconstruct.stereo.refinement.estimate import FAR
from pantheon360.reconstruct.stereo.refinement.inputs import Offer

HOPS = (16, 8, 4, 2, 1)  # pixels at half the size, over which planes are handed on, in turn
WAYS = 5  # to stay, or to take from the left, the right, above or below
CHOICES = COUNT + 3  # the last are the planes across each of the room's axes
PER_PIXEL = CHOICES + 2
SHAPE = unet.Shape((48, 64, 96, 128), ((1, 1), (1, 1), (1, 1), (2, 0)), 4 * PER_PIXEL + 3 * (1 + len(HOPS) * WAYS))
WEIGHTS = Path(__file__).with_name("refinement.npz")
NEAREST = 6  # an inverse distance in camera heights
SHIFT = 0.04  # the nearness that a unit of output adds
ROWS, MARGIN = slice(16, 240), 32  # the poles are left out, and some columns are repeated across the seam


class Verdict(NamedTuple):
    nearness: Any  # [N, h, w]
    choices: Any  # [N, CHOICES, h, w] as nearness
    chances: Any  # [N, CHOICES, h, w] which sum to 1
    rightness: Any  # [N, h, w] the log-odds that `nearness` is right; only training asks for them


def read_outputs(outputs: Any, offer: Offer, library: Any, softmax: Callable[[Any, int], Any]) -> Verdict:
    """`outputs` [N, h/2, w/2, C] stand for two by two pixels each. The `library` is NumPy or PyTorch."""
    count, _, height, width = offer.candidates.shape
    outputs = library.moveaxis(outputs, -1, 1)
    squares = outputs[:, : 4 * PER_PIXEL].reshape(count, PER_PIXEL, 2, 2, height // 2, width // 2)
    maps = library.moveaxis(squares, (2, 3), (3, 5)).reshape(count, PER_PIXEL, height, width)
    # Each plane is a least-squares fit to the pixels that it came from, by their say. Its two sums are handed on.
    says, shares = outputs[:, 4 * PER_PIXEL :][:, :3], outputs[:, 4 * PER_PIXEL :][:, 3:]
    shares = softmax(shares.reshape(count, len(HOPS), WAYS, 3, height // 2, width // 2), 2)
    inverse, ways = library.exp(offer.candidates[:, :1, ::2, ::2]) - FAR, offer.ways[..., ::2, ::2]
    weighed = library.exp(6 * library.tanh(says / 6)) * ways
    products, squares = _handed_on(library.stack([weighed * inverse, weighed * ways]), shares, library)
    planes = (products / (squares + 1e-6))[..., None, :, None]
    inverse = (planes * offer.ways.reshape(count, 3, height // 2, 2, width // 2, 2)).clip(0, NEAREST)
    choices = library.concatenate([offer.candidates, library.log(inverse + FAR).reshape(count, 3, height, width)], 1)
    chances = softmax(maps[:, :CHOICES], 1)
    return Verdict((chances * choices).sum(1) + SHIFT * maps[:, CHOICES], choices, chances, maps[:, -1])


def _handed_on(sums: Any, shares: Any, library: Any) -> Any:
    """`sums` [2, N, 3, h, w] after each of the HOPS, by the `shares` [N, hops, WAYS, 3, h, w]."""
    for hop, (stay, left, right, above, below) in zip(HOPS, library.moveaxis(shares, 0, 2), strict=True):
        sums = (
            stay * sums
            + left * library.concatenate([sums[..., :hop], sums[..., :-hop]], -1)
            + right * library.concatenate([sums[..., hop:], sums[..., -hop:]], -1)
            + above * library.concatenate([sums[..., :hop, :], sums[..., :-hop, :]], -2)
            + below * library.concatenate([sums[..., hop:, :], sums[..., -hop:, :]], -2)
        )
    return sums


def judge(inputs: Floats, offer: Offer) -> Verdict:
    """Of the ROWS of one photo. Its `inputs` [C, H, W] and its `offer` lack the first axis, and so does the verdict."""
    columns = np.arange(-MARGIN, inputs.shape[2] + MARGIN)
    band = np.moveaxis(inputs[:, ROWS], 0, -1).take(columns, 1, mode="wrap")
    outputs = unet.run(SHAPE, unet.trained(WEIGHTS), band[None])
    del band  # it is the largest array
    offer = Offer(*(each[None, :, ROWS].take(columns, 3, mode="wrap") for each in offer))
    # With each channel in one piece, the sums over channels are several times as fast.
    outputs = np.moveaxis(np.moveaxis(outputs, -1, 1).copy(), 1, -1)
    verdict = read_outputs(outputs, offer, np, special.softmax)
    return Verdict(*(each[0, ..., MARGIN:-MARGIN] for each in verdict))
