"""Invented views that repaint what the photos are likely to show wrongly, and so are drawn over them."""

import numpy as np

from pantheon360.arrays import Floats
from pantheon360.kernels.backend import Backend
from pantheon360.render.drawing import Drawing

SAME_SURFACE = 0.85  # the least ratio of inverse distances


def repair_strength(position: Floats, repairs: Floats, photos: Floats) -> float:
    """How much repairs at `repairs` [R, 3] count at `position` [3]: nothing where one of `photos` [P, 3] is nearer."""
    to_repair, to_photo = (np.linalg.norm(each - position, axis=1).min() for each in (repairs, photos))
    return float(np.clip(2 - 2 * (to_repair + 1e-9) / (to_photo + 1e-9), 0, 1))


def with_repairs(drawing: Drawing, repairs: Drawing, strength: float, backend: Backend) -> Drawing:
    """`repairs` over `drawing`, except where that shows something nearer. All three are with the backend."""
    in_view = backend.get(repairs.inverse) >= SAME_SURFACE * backend.get(drawing.inverse)
    coverage = backend.get(repairs.coverage) * in_view * np.float32(strength)
    return Drawing(repairs.colour, repairs.inverse, backend.put(coverage)).over(drawing, backend)
