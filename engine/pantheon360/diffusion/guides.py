"""What a window's frames are conditioned on: the cache drawn at their poses, or frames rendered elsewhere."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats, Mask
from pantheon360.errors import UserError
from pantheon360.media import images
from pantheon360.media.frame_folder import numbered_frames
from pantheon360.media.projection import same_shape
from pantheon360.render.fill import fill_image
from pantheon360.render.warp import Drawing


@dataclass(frozen=True)
class Guide:
    colour: Bytes  # [H, W, 3] sRGB, filled smoothly where it is not known
    known: Mask  # [H, W]
    solid: Mask  # [H, W] known, and not sky: where the paper's scaffold has points

    @staticmethod
    def whole(picture: Bytes) -> "Guide":
        """Of a finished frame [H, W, 3]."""
        everywhere = np.ones(picture.shape[:2], bool)
        return Guide(picture, everywhere, everywhere)

    @staticmethod
    def drawn(drawing: Drawing) -> "Guide":
        colour = drawing.colour.copy()
        fill_image(colour, drawing.coverage, drawing.inverse)
        return Guide(colour, drawing.coverage > 0, drawing.distance > 0)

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


def scaffold_files(folder: Path, count: int) -> list[Path]:
    """The frames of a scaffold for `count` poses, checked before any long work."""
    files = numbered_frames(folder)
    if len(files) != count:
        raise UserError(f"{folder}: holds {len(files)} frames, but the path has {count}.")
    for file, header in zip(files, map(images.read_header, files), strict=True):
        if not same_shape(header.width / header.height, 2):
            raise UserError(f"{file}: is {header.width}x{header.height}, but a 360° frame is twice as wide as high.")
    return files


def read_guide(file: Path, cached: Guide) -> Guide:
    """A scaffold frame, whose holes are transparent, or black in masks/, or else pure black.

    A scaffold of points has no sky, so that is taken from `cached`, the cache's own guide at the same pose.
    """
    width = cached.known.shape[1]
    picture, opaque = images.read_colour(file)
    if opaque is None:
        mask = file.parent / "masks" / file.name
        opaque = images.read_mask(mask) if mask.is_file() else picture.max(-1) > 0
    solid = sphere.resize_mask(opaque, width)
    known = solid | (cached.known & ~cached.solid)
    return Guide.filled(np.where(solid[..., None], sphere.resize(picture, width), cached.colour), known, solid)
