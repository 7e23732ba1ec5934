"""The errors of a cache whose depth is wrong in places, for a model to learn to repair."""

from collections.abc import Sequence

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Floats
from pantheon360.diffusion.guides import Guide

CELLS = 16  # around the sphere, of the noise that shapes the patches
MOST_AREA = 0.5  # share of the picture
MOST_SHIFT = 0.02  # of the width, as a standard deviation


def misplaced(guides: Sequence[Guide], parallax: Floats, random: np.random.Generator) -> list[Guide]:
    """`guides` with patches of their points shifted, or doubled as two photos that disagree would show them.

    The shift grows with `parallax` [T], which is 0 at a photo and 1 farthest from one.
    """
    height, width = guides[0].known.shape
    noise = sphere.sample(random.standard_normal((CELLS // 2, CELLS, 3), np.float32), sphere.ray_grid(width))
    wrong = noise[..., 0] > np.quantile(noise[..., 0], 1 - MOST_AREA * random.random())
    shift = noise[..., 1:] * wrong[..., None] * (MOST_SHIFT * width * random.random())
    share = float(random.choice([0.5, 1]))
    rows, columns = np.indices((height, width), np.float32)
    changed = []
    for guide, amount in zip(guides, parallax.tolist(), strict=True):
        place = columns + amount * shift[..., 0], rows + amount * shift[..., 1]
        moved = cv2.addWeighted(sphere.fetch(guide.colour, *place), share, guide.colour, 1 - share, 0)
        changed.append(Guide(np.where(guide.solid[..., None], moved, guide.colour), guide.known, guide.solid))
    return changed
