"""Photo files, with their masks and depth, as full spheres."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from pantheon360.arrays import Array
from pantheon360.choices import Projection
from pantheon360.errors import UserError
from pantheon360.media import images
from pantheon360.media.projection import Placement, check_content, find_placement, same_shape
from pantheon360.pixels import Pixels


@dataclass(frozen=True)
class Photo:
    """A photo whose header has been checked and whose pixels are still on disk."""

    path: Path
    header: images.Header
    placement: Placement
    mask_path: Path | None
    depth_path: Path | None

    @property
    def width(self) -> int:
        """Pixels around the whole sphere."""
        return self.placement.sphere_width(self.header.width)

    def read(self) -> Pixels:
        colour, shown = images.read_colour(self.path)
        check_content(self.path, colour, self.placement)
        if self.mask_path:
            painted = self._matching(self.mask_path, images.read_mask(self.mask_path)).view(np.uint8)
            kept = cv2.resize(painted, colour.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT) > 0
            shown = kept if shown is None else shown & kept
        if shown is None and not self.placement.whole:
            shown = np.ones(colour.shape[:2], bool)
        mask = None if shown is None else self.placement.place(shown.view(np.uint8)) > 0
        if mask is not None and not mask.any():
            raise UserError(f"{self.mask_path or self.path}: hides the whole photo. White or opaque is what is kept.")
        distance = None
        if self.depth_path:
            distance = self.placement.place(self._matching(self.depth_path, images.read_distance(self.depth_path)))
            if not distance.any():
                raise UserError(f"{self.depth_path}: holds no distance above 0. Export it again, or leave it out.")
        return Pixels(self.placement.place(colour, cv2.INTER_CUBIC), mask, distance)

    def _matching(self, path: Path, layer: Array) -> Array:
        height, width = layer.shape
        if not same_shape(width / height, self.header.width / self.header.height):
            raise UserError(
                f"{path}: is {width}x{height}, another shape than {self.path.name} "
                f"({self.header.width}x{self.header.height}). It must cover the same picture."
            )
        return layer


def open_photo(
    path: Path, projection: Projection = "auto", mask_path: Path | None = None, depth_path: Path | None = None
) -> Photo:
    header = images.read_header(path)
    return Photo(path, header, find_placement(path, header, projection), mask_path, depth_path)
