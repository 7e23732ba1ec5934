"""Keeping a model's picture where no photo saw."""

import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats, Mask
from pantheon360.cache.model import Cache
from pantheon360.diffusion.colour import disagreement, match_surroundings
from pantheon360.diffusion.fill_depth import fill_behind
from pantheon360.diffusion.guides import Guide
from pantheon360.paths.doubt import sphere_share
from pantheon360.pixels import Pixels
from pantheon360.render.drawing import Drawing

LEAST_HOLES = 0.001  # share of the sphere, not counting cracks, that is worth inventing
NEAR = 0.1  # of the spacing of key views: a fill this near was painted for the same holes
MARGIN = 3  # pixels kept around a hole, so that it stays covered from nearby
CONFIDENCE = 0.5
LEAST_CHANGE = 2.0  # 8-bit levels
SAME_DEPTH, FAR = 1.15, 0.005  # the ratio, and the difference in 1/m, within which two pixels are one surface


class Filler:
    def __init__(self, cache: Cache) -> None:
        self.filled = [view.pose[:3, 3] for view in cache.views if view.invented and not view.repairs]

    def is_needed(self, pose: Floats, spacing: float, drawing: Drawing) -> bool:
        """Whether `drawing`, at `pose` [4, 4] among key views `spacing` metres apart, has holes that no model saw."""
        if any(np.linalg.norm(each - pose[:3, 3]) < NEAR * spacing for each in self.filled):
            return False
        return sphere_share(~sphere.dilate(drawing.coverage > 0, 1)) > LEAST_HOLES


def filled_pixels(picture: Bytes, guide: Guide, drawing: Drawing, unseen: Mask, drifts: bool) -> Pixels | None:
    """The view that shows `picture` [H, W, 3] in the holes of `drawing`.

    It holds all that is `unseen` [H, W] by the photos, earlier inventions too, since only the nearest views are drawn.
    It leaves out each hole that the model did not change: the renderer's own fill is better than a copy from one pose.
    """
    changed = ~guide.known & (disagreement(picture, guide.colour) > LEAST_CHANGE)
    holes = sphere.joined_to(unseen, changed | (drawing.coverage == 1))
    if not holes.any():
        return None
    if drifts:
        picture = match_surroundings(picture, guide)
    # Another model's copy of what the photos show is softer than theirs, but a residual one cleans up the rim.
    share = (drawing.coverage if drifts else unseen & (drawing.coverage == 1))[..., None]
    photo = (drawing.colour * share + picture * (1 - share)).round().astype(np.uint8)
    inverse = fill_behind(drawing.inverse, guide.known)
    # The margin leaves out what stands before a hole, whose outline would float there when seen from elsewhere.
    behind = inverse <= SAME_DEPTH * sphere.erode(inverse, MARGIN) + FAR
    mask = holes | (sphere.dilate(holes, MARGIN) & behind)
    confidence = np.full_like(inverse, CONFIDENCE)
    return Pixels(photo, mask, Drawing(photo, inverse, confidence).distance, confidence)
