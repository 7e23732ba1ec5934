"""What two photos' layouts predict under a relative pose: where they should match, and whether their walls cross."""

from dataclasses import dataclass

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats, Ints, Mask
from pantheon360.reconstruct.layout import Layout
from pantheon360.reconstruct.layout.single_view import FLOOR
from pantheon360.reconstruct.shapes import log_levels

WIDTH, CORNER_WIDTH = 96, 768  # of the samples, and of the picture in which corners are measured
COLOUR_WIDTH = 256
CORNER = 3e-4  # the Shi-Tomasi response of log brightness at which a cell is half likely to hold a feature
MARGIN = 0.25  # the logarithm of the ratio by which two layouts may differ about one wall
RIG = np.radians(55)  # below the horizon
MAYBE = 0.3  # a chance
SECTOR = np.radians(40)
RECOGNISABLE = 0.45  # the parallax, as a share of the distance, at which a third of the features still match


@dataclass(frozen=True)
class Appearance:
    layout: Layout
    brightness: Floats  # [h, w] its logarithm; NaN where masked
    floor: Mask  # [h, w] small: what the single-view network may take for floor; all, out of doors
    rays: Floats  # [S, 3] samples of what has texture, in the camera's axes
    inverses: Floats  # [S] per camera height
    cells: Floats  # [S] how many cells' worth of features each holds
    walls: Floats  # [W, 3] points around the horizon, in camera heights
    colours: Floats  # [h, w, 3] small, as logarithms; NaN where masked
    photo: Bytes  # [h, w, 3] CORNER_WIDTH wide
    pixel: float  # radians, in the original

    @staticmethod
    def of(photo: Bytes, usable: Mask, layout: Layout) -> "Appearance":
        pixel, photo = 2 * np.pi / photo.shape[1], sphere.resize(photo, CORNER_WIDTH)
        grey = log_levels(cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY))
        corners = sphere.resize(sphere.dilate(cv2.cornerMinEigenVal(grey, 3), 2), WIDTH)
        grey[~sphere.resize_mask(usable, CORNER_WIDTH)] = np.nan
        rays = sphere.ray_grid(WIDTH)
        inverses, rise = sphere.look_up(layout.inverse, rays), rays @ layout.up
        cells = corners**2 / (corners**2 + CORNER**2) * sphere.solid_angles(WIDTH)
        chosen = sphere.resize_mask(usable, WIDTH) & (rise > -np.sin(RIG)) & (inverses > 0) & (cells > 0.05)
        horizon = (np.abs(rise + 0.05) < np.pi / WIDTH) & (inverses > 0)
        colours = log_levels(sphere.resize(photo, COLOUR_WIDTH))
        colours[~sphere.resize_mask(usable, COLOUR_WIDTH)] = np.nan
        walls = rays[horizon] / inverses[horizon, None]
        guessed = layout.surfaces(sphere.ray_grid(COLOUR_WIDTH // 2))
        floor = guessed.chances[..., FLOOR] > MAYBE if guessed else np.ones(rise.shape, bool)
        samples = rays[chosen], inverses[chosen], cells[chosen]
        return Appearance(layout, grey, floor, *samples, walls, colours, photo, pixel)

    def beyond(self, points: Floats) -> Floats:
        """The logarithm [...] of how much farther off `points` [..., 3] are than the layout."""
        return np.log(np.linalg.norm(points, axis=-1) * sphere.look_up(self.layout.inverse, points) + 1e-3)


def unexplained(own: Appearance, other: Appearance, motion: Floats, matched: Floats) -> float:
    """How much of the first photo ought to match the second and does not.

    `matched` [M, 3] are the rays that do. Two bays of a corridor look alike on one side only. So each sector is judged
    alone, by the negative log-likelihood of its few matches under a geometric distribution, and plenty elsewhere makes
    up for none of it.
    """
    points = sphere.to_world(own.rays / own.inverses[:, None], motion)
    parallax = np.linalg.norm(motion[:3, 3]) * np.maximum(own.inverses, 1 / np.linalg.norm(points, axis=1))
    chances = np.exp(-parallax / RECOGNISABLE) * np.clip(2 - other.beyond(points) / MARGIN, 0, 1)
    chances *= min(2 * np.pi / CORNER_WIDTH / max(own.pixel, other.pixel), 1)  # a small photo has fewer features
    expected, found = (
        np.bincount(_sectors(own.rays), own.cells * chances, 125),
        np.bincount(_sectors(matched), None, 125),
    )
    return float(np.maximum(np.log((1 + expected / 4) / (1 + found)), 0).sum())


def piercing(own: Appearance, other: Appearance, motion: Floats) -> float:
    """The share of the first photo's walls that stand in the second's open space."""
    return float(np.clip(-other.beyond(sphere.to_world(own.walls, motion)) / MARGIN - 1, 0, 1).sum() / WIDTH)


def _sectors(rays: Floats) -> Ints:
    return (np.round(rays / SECTOR).astype(int) + 2) @ [1, 5, 25]
