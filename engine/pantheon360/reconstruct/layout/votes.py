"""Where the single-view network puts a room's walls and ceiling. Its maps are a level panorama's, [h, w]."""

import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Floats, Mask
from pantheon360.reconstruct.layout.single_view import ACROSS_X, ACROSS_Y, UNDERSIDE, Surfaces
from pantheon360.reconstruct.shapes import bump


def wall_votes(surfaces: Surfaces, shown: Mask, log_inverses: Floats) -> Floats:
    """From 0 to 1 [w, 3, S]: the share of each column's wall at `log_inverses` [S] on the horizon, for each type."""
    width = shown.shape[1]
    rows, kinds = np.s_[width // 6 : width // 3 : 2], [ACROSS_Y, ACROSS_X]
    weights = surfaces.chances[rows][..., kinds] * (surfaces.structure * shown + np.float32(0.05))[rows, :, None]
    guesses = surfaces.log_inverses[rows][..., kinds] - np.log(sphere.solid_angles(width)[rows, None])
    near = _nearness(guesses, surfaces.spreads[rows][..., kinds], log_inverses)
    votes = (weights[..., None] * near).sum(0) / (weights.sum((0, 2))[:, None, None] + 1)
    # A wall of the wrong direction gets half, and a round one three quarters.
    either = votes.sum(1, keepdims=True)
    return np.concatenate([votes + either, 1.5 * either], 1) / 2


def ceiling_votes(surfaces: Surfaces, shown: Mask, log_heights: Floats) -> Floats:
    """From 0 to 1 [K]: the share of the ceiling at each of `log_heights` [K] above the camera."""
    width = shown.shape[1]
    band = np.s_[width // 16 : width // 5 : 2, ::4]
    weights = (surfaces.chances[..., UNDERSIDE] * surfaces.structure * shown)[band]
    guesses = np.log(sphere.ray_grid(width)[band][..., 1]) - surfaces.log_inverses[band][..., UNDERSIDE]
    near = _nearness(guesses, surfaces.spreads[band][..., UNDERSIDE], log_heights)
    return np.tensordot(weights, near, 2) / (weights.sum() + 1)


def _nearness(guesses: Floats, spreads: Floats, values: Floats) -> Floats:
    """From 0 to 1 [..., K], of `guesses` [...] to each of `values` [K]."""
    return bump((guesses[..., None] - values.astype(np.float32)) / spreads[..., None], 3**0.5)
