"""Functions that turn a level or a difference into a well-behaved feature."""

import numpy as np

from pantheon360.arrays import Array, Floats


def log_levels(picture: Array) -> Floats:
    """On this scale a change of exposure is nearly an offset, and noise in the shadows stays small."""
    return np.log(picture.astype(np.float32) + 20)


def largest_channel(picture: Floats) -> Floats:
    """[...] of `picture` [..., 3]. NumPy's own maximum along so short an axis is ten times slower."""
    return np.maximum(np.maximum(picture[..., 0], picture[..., 1]), picture[..., 2])


def soft_sign(values: Floats, scale: float) -> Floats:
    return values / (np.abs(values) + np.float32(scale))


def bump(values: Floats, scale: float) -> Floats:
    return 1 / (1 + values * values * np.float32(scale**-2))
