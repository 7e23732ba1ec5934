"""Keeping a trained model's picture where the path check finds the photos likely to look wrong."""

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats
from pantheon360.cache.model import Cache
from pantheon360.diffusion.colour import agreement
from pantheon360.diffusion.fill_depth import fill_behind
from pantheon360.diffusion.guides import Guide
from pantheon360.paths.doubt import Doubt, sphere_share
from pantheon360.pixels import Pixels
from pantheon360.render.drawing import Drawing

# Chances of looking wrong, between which a repair fades in. They are under a half, since the model must also disagree.
UNLIKELY, LIKELY = 0.2, 0.4
LEAST_SHARE = 0.005  # of the sphere, that is worth repairing
NEAR = 0.6  # of the spacing of key views: a repair this near has mended a key view already


class Repairer:
    def __init__(self, cache: Cache, enabled: bool) -> None:
        self.doubt = Doubt(cache) if enabled else None
        self.mended = [view.pose[:3, 3] for view in cache.views if view.repairs]

    def weights(self, pose: Floats, spacing: float) -> Floats | None:
        """[h, w] in 0..1: what to repaint at `pose` [4, 4], among key views `spacing` metres apart. None is nothing."""
        if not self.doubt or any(np.linalg.norm(each - pose[:3, 3]) < NEAR * spacing for each in self.mended):
            return None
        frame, chances = self.doubt.at(pose)
        weights = ((chances - UNLIKELY) / (LIKELY - UNLIKELY)).clip(0, 1) * frame.seen
        return weights.astype(np.float32) if sphere_share(weights) > LEAST_SHARE else None


def repaired_pixels(picture: Bytes, guide: Guide, drawing: Drawing, weights: Floats) -> Pixels | None:
    """The view that shows `picture` [H, W, 3] by `weights` [h, w], except where the photos agree, being sharper."""
    share = sphere.sample(weights, sphere.ray_grid(picture.shape[1]), cv2.INTER_LINEAR) * guide.known
    share *= 1 - agreement(picture, guide.colour)
    if not share.any():
        return None
    photo = (guide.colour + share[..., None] * (picture.astype(np.float32) - guide.colour)).round().astype(np.uint8)
    distance = Drawing(photo, fill_behind(drawing.inverse, guide.known), share).distance
    # The renderer fades a view out over this margin, inside its mask.
    margin = max(2, picture.shape[1] // 200)
    return Pixels(photo, sphere.dilate(share > 0, margin) & guide.known, distance)
