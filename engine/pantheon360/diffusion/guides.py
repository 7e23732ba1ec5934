"""What a window's frames are conditioned on."""

from dataclasses import dataclass

import numpy as np

from pantheon360.arrays import Bytes, Floats, Mask
from pantheon360.render.fill import fill_image


@dataclass(frozen=True)
class Guide:
    colour: Bytes  # [H, W, 3] sRGB, filled where it is not known
    known: Mask  # [H, W]
    solid: Mask  # [H, W] known, and not sky: where the paper's scaffold has points

    @staticmethod
    def whole(picture: Bytes) -> "Guide":
        """Of a finished frame [H, W, 3]."""
        everywhere = np.ones(picture.shape[:2], bool)
        return Guide(picture, everywhere, everywhere)

    @property
    def points(self) -> Bytes:
        """The paper's scaffold [H, W, 3], on black."""
        return self.colour * self.solid[..., None]

    def turned(self, columns: int) -> "Guide":
        return Guide(*(np.roll(layer, columns, 1) for layer in vars(self).values()))

    def without(self, dropped: Mask) -> "Guide":
        """With holes in place of the points at `dropped` [H, W]. The sky is no point, and stays."""
        return Guide.filled(self.colour.copy(), self.known & ~(self.solid & dropped), self.solid & ~dropped)

    @staticmethod
    def filled(colour: Bytes, known: Mask, solid: Mask) -> "Guide":
        """Paints the holes of `colour` in place."""
        no_depth: Floats = np.zeros(known.shape, np.float32)
        fill_image(colour, known.astype(np.float32), no_depth)
        return Guide(colour, known, solid)
