"""Photo files, with their masks and depth, as full spheres."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Array, Bytes, Floats, Mask
from pantheon360.choices import Projection
from pantheon360.errors import UserError
from pantheon360.events import SILENT, Reporter
from pantheon360.media import images
from pantheon360.media.conceal import concealed
from pantheon360.media.hints import Hints, read_hints
from pantheon360.media.projection import Placement, check_content, find_placement, recorded_up, same_shape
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
    """One input panorama, whose pixels are still on disk: in an image, in six cube faces or in a video."""

    name: str  # the file's name, without its folder
    width: int  # pixels around the whole sphere
    read: Callable[[], Pixels]  # decodes anew on each call
    pose: Floats | None = None  # [4, 4] camera to world, if it was given
    has_depth: bool = False
    recorded_up: Floats | None = None  # [3] camera axes, by the camera's sensor; stale if the photo was levelled since
    tracked: Floats | None = None  # [4, 4] from following one unbroken video, at a scale of its own
    approximate: bool = False  # `pose` is only a starting point
    group: int = 0  # of a given pose; see `View.group`
    hints: Hints = field(default_factory=Hints)


def open_photo(
    path: Path,
    projection: Projection = "auto",
    mask_path: Path | None = None,
    depth: DepthFiles | Path | None = None,
    horizon: float | None = None,
    report: Reporter = SILENT,
) -> Photo:
    """The image `path`, with its header checked."""
    header, depth = images.read_header(path), DepthFiles(depth) if isinstance(depth, Path) else depth
    placement = find_placement(path, header, projection, horizon)
    if placement.stereo:
        report.note(f"{path.name}: taken as top-bottom stereo; using the upper eye.")
    elif not placement.whole:
        report.note(f"{path.name}: covers only part of the sphere; the rest is unknown.")
    return Photo(
        path.name,
        placement.sphere_width(header.width),
        partial(_read_pixels, path, header, placement, mask_path, depth),
        has_depth=depth is not None,
        recorded_up=recorded_up(header),
        hints=read_hints(path),
    )


def _read_pixels(
    path: Path, header: images.Header, placement: Placement, mask_path: Path | None, depth: DepthFiles | None
) -> Pixels:
    colour, shown = read_masked(path, mask_path)
    check_content(path, colour, placement)
    colour = placement.place(concealed(colour, shown, in_place=True), cv2.INTER_CUBIC)
    covered = np.ones((header.height, header.width), bool) if shown is None else shown
    mask = None if shown is None and placement.whole else placement.place(covered.view(np.uint8)) > 0
    if mask is not None and not mask.any():
        raise UserError(f"{mask_path or path}: hides the whole photo. White or opaque is what is kept.")
    if depth is None:
        return Pixels(colour, mask)

    def placed(file: Path, layer: Floats) -> Floats:
        _check_shape(file, layer, path, header.width, header.height)
        return placement.place(concealed(layer, shown))

    distance = placed(depth.distance, depth.read_distance())
    if not distance.any():
        raise UserError(f"{depth.distance}: holds no distance above 0. Export it again, or leave it out.")
    if depth.confidence is None:
        return Pixels(colour, mask, distance)
    confidence = placed(depth.confidence, images.read_distance(depth.confidence).clip(0, 1))
    return Pixels(colour, mask, distance, sphere.resize(confidence, distance.shape[1]))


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
