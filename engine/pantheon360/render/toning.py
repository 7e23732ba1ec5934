"""Exposure that glides from photo to photo, so that each is returned unchanged at its own pose.

Each conversion is a polynomial, which vectorises where a table would not.
"""

from typing import Any

import numpy as np

from pantheon360.arrays import Floats
from pantheon360.cache.tone import conversion
from pantheon360.kernels.jit import ONE, ZERO, clamp, f32, inline

_LEVELS = np.arange(256.0)
_FIT = np.linalg.pinv(np.vander(_LEVELS / 127.5 - 1, 7))


def curves_to_frame(curves: Floats, nearness: Floats) -> Floats:
    """Coefficients [K, 3, 7] of what to add to each photo's red, green and blue, in a frame at `nearness` [K].

    `curves` [K, L, 3] are the photos' tone curves, and `nearness` sums to 1.
    """
    mean = np.tensordot(nearness, curves, 1)
    return np.array([(conversion(curve, mean).T - _LEVELS) @ _FIT.T for curve in curves], np.float32)


@inline
def read_curve(row: Floats) -> Any:
    return row[0], row[1], row[2], row[3], row[4], row[5], row[6]


@inline
def toned(level: Any, curve: Any) -> Any:
    level = clamp(level, ZERO, f32(255))
    x = level * f32(1 / 127.5) - ONE
    high = ((curve[0] * x + curve[1]) * x + curve[2]) * x + curve[3]
    return level + ((high * x + curve[4]) * x + curve[5]) * x + curve[6]
