"""Functions that turn a difference into a bounded feature."""

import numpy as np

from pantheon360.arrays import Floats


def soft_sign(values: Floats, scale: float) -> Floats:
    return values / (np.abs(values) + np.float32(scale))


def bump(values: Floats, scale: float) -> Floats:
    return 1 / (1 + values * values * np.float32(scale**-2))
