"""Takes the noise out of the shadows in a layer that Cycles did not denoise.

This is Lee's local statistics filter (Lee 1980). Each sample is blocked or not, so the noise of a shadow is that of a
binomial share. Variance beyond it is a real edge, which stays sharp. `cycles_worker` runs this file by itself.
"""

from typing import Any

import numpy as np

RADIUS = 4  # pixels


def smooth_shadows(pixels: Any, samples: int, gain: float) -> None:
    """Changes `pixels` [H, W, 4], from 0 to 1, in which a shadow is black with an alpha under 1.

    A sample that meets a window or a lamp carries `gain` times as much light, and the noise grows by as much.
    """
    alpha = pixels[..., 3]
    is_shadow = ~pixels[..., :3].any(-1) & (alpha < 1)
    count = np.maximum(_window_sums(is_shadow.astype(np.float32)), 1)
    mean, mean_square = (_window_sums(alpha**power * is_shadow) / count for power in (1, 2))
    noise = mean * (1 - mean) * min(gain / samples, 0.5)
    kept = (1 - (noise / np.maximum(mean_square - mean**2, 1e-9)) ** 2).clip(0, 1)  # squared, so edges get no halo
    alpha[is_shadow] = (mean + kept * (alpha - mean))[is_shadow]


def _window_sums(values: Any) -> Any:
    for _ in range(2):
        padded = np.pad(values, ((RADIUS, RADIUS), (0, 0)))
        values = sum(padded[start : start + len(values)] for start in range(2 * RADIUS + 1)).T
    return values
