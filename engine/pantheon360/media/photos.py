"""Photo files, with their masks and depth, as full spheres."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Array, Bytes, Floats, Mask
from pantheon360.choices import Projection
from pantheon360.errors import UserError
from pantheon360.media import images
from pantheon360.media.conceal import concealed
from pantheon360.media.projection import Placement, check_content, find_placement, same_shape
from pantheon360.pixels import Pixels

MASK_ENDING = ".mask.png"


@dataclass(frozen=True)
class DepthFiles:
    distance: Path
    confidence: Path | None = None
    unit: float | None = None  # metres; see `images.to_metres`
    integer_unit: float | None = None

    def read_distance(self) -> Floats:
        stored = images.read_stored_distance(self.distance)
        return images.to_metres(self.distance, stored, self.unit, self.integer_unit)


@dataclass(frozen=True)
class Photo:
    """A photo whose header has been checked and whose pixels are still on disk."""

    path: Path
    header: images.Header
    placement: Placement
    mask_path: Path | None
    depth: DepthFiles | None

    @property
    def width(self) -> int:
        """Pixels around the whole sphere."""
        return self.placement.sphere_width(self.header.width)

    def read(self) -> Pixels:
        colour, shown = read_masked(self.path, self.mask_path)
        check_content(self.path, colour, self.placement)
        colour = self.placement.place(concealed(colour, shown), cv2.INTER_CUBIC)
        covered = np.ones((self.header.height, self.header.width), bool) if shown is None else shown
        mask = None if shown is None and self.placement.whole else self.placement.place(covered.view(np.uint8)) > 0
        if mask is not None and not mask.any():
            raise UserError(f"{self.mask_path or self.path}: hides the whole photo. White or opaque is what is kept.")
        if self.depth is None:
            return Pixels(colour, mask)
        distance = self._placed(self.depth.distance, self.depth.read_distance(), shown)
        if not distance.any():
            raise UserError(f"{self.depth.distance}: holds no distance above 0. Export it again, or leave it out.")
        if self.depth.confidence is None:
            return Pixels(colour, mask, distance)
        confidence = self._placed(self.depth.confidence, images.read_distance(self.depth.confidence).clip(0, 1), shown)
        return Pixels(colour, mask, distance, sphere.resize(confidence, distance.shape[1]))

    def _placed(self, path: Path, layer: Floats, shown: Mask | None) -> Floats:
        _check_shape(path, layer, self.path, self.header.width, self.header.height)
        return self.placement.place(concealed(layer, shown))


def open_photo(
    path: Path,
    projection: Projection = "auto",
    mask_path: Path | None = None,
    depth: DepthFiles | Path | None = None,
    horizon: float | None = None,
) -> Photo:
    header, depth = images.read_header(path), DepthFiles(depth) if isinstance(depth, Path) else depth
    return Photo(path, header, find_placement(path, header, projection, horizon), mask_path, depth)


def read_masked(path: Path, mask_path: Path | None) -> tuple[Bytes, Mask | None]:
    """sRGB [H, W, 3], and where it is both opaque and white in the mask [H, W]. None is everywhere."""
    colour, opaque = images.read_colour(path)
    if mask_path is None:
        return colour, opaque
    painted, (height, width) = images.read_mask(mask_path), colour.shape[:2]
    _check_shape(mask_path, painted, path, width, height)
    kept = cv2.resize(painted.view(np.uint8), (width, height), interpolation=cv2.INTER_NEAREST_EXACT) > 0
    return colour, kept if opaque is None else opaque & kept


def is_mask(file: Path) -> bool:
    return file.name.lower().endswith(MASK_ENDING)


def mask_beside(photo: Path) -> Path | None:
    stems, endings = (photo.stem, photo.name), (".mask.png", ".mask.PNG", ".MASK.png", ".MASK.PNG")
    return next(filter(Path.is_file, (photo.with_name(stem + ending) for stem in stems for ending in endings)), None)


def _check_shape(path: Path, layer: Array, photo: Path, width: int, height: int) -> None:
    if not same_shape(layer.shape[1] / len(layer), width / height):
        raise UserError(
            f"{path}: is {layer.shape[1]}x{len(layer)}, another shape than {photo.name} ({width}x{height}). "
            "It must cover the same picture."
        )
