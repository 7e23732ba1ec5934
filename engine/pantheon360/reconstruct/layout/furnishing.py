"""A layout with the furniture and the open doors that the single-view network guesses."""

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats, Ints
from pantheon360.reconstruct.layout import Layout
from pantheon360.reconstruct.layout.cues import LAB_SCALES, find_kinds, likeness, to_lab
from pantheon360.reconstruct.layout.single_view import FLOOR, WIDTH

FURNITURE = (0.1, 0.5)  # chances of being structure, under which a thing surely is furniture and over which it is not
UNLIKE_FLOOR = (-0.9, -0.5)  # the same, of its `likeness` to the floor
DOORS = 0.2  # the logarithm of how far beyond a wall a guess has to lie to open it
BOLDNESS = 0.7  # the share of the way to a guess, since a flat thing that stands up looks worse than the reverse


def furnished(layout: Layout, photo: Bytes) -> Floats:
    """As `layout.inverse`. The surface bends to the guesses, and does not tear."""
    if not layout.single_view:
        return layout.inverse
    rays = sphere.rotate(sphere.ray_grid(WIDTH), layout.squared.T)
    guessed, in_view = layout.single_view.along(rays), np.abs(rays[..., 1]) < 0.9
    nearer = guessed.likeliest - np.log(sphere.resize(layout.inverse, WIDTH))
    standing = np.interp(guessed.structure, FURNITURE, (1, 0)) * in_view
    # The network may take part of a boldly patterned floor for a bed.
    floor = guessed.chances[..., FLOOR]
    alike = likeness(_kinds(photo), floor**2 * in_view, (1 - floor) ** 2 * in_view)
    standing *= np.interp(sphere.blur(alike, 2.0), UNLIKE_FLOOR, (1, 0))
    change = (
        BOLDNESS * layout.single_view.certainty**2 * (standing * nearer.clip(0, 0.8) + (nearer + DOORS).clip(-1, 0))
    )
    change = sphere.resize(sphere.blur(change.astype(np.float32), 1.5), layout.inverse.shape[1], cv2.INTER_LINEAR)
    rise = sphere.ray_grid(layout.inverse.shape[1]) @ layout.up.astype(np.float32)
    return np.maximum(layout.inverse * np.exp(change), np.maximum(-rise, rise * np.float32(layout.plan.ceiling)))


def _kinds(photo: Bytes) -> Ints:
    lab = to_lab(sphere.resize(photo, 2 * WIDTH))
    roughness = np.log(sphere.blur(np.abs(lab[..., 0] - sphere.blur(lab[..., 0], 1.0)), 2.0) + 0.3)
    return find_kinds(sphere.resize(np.dstack([sphere.blur(lab, 1.5) * LAB_SCALES, 1.5 * roughness]), WIDTH))
