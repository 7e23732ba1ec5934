"""Where a picture lies on the sphere, and whether it is a panorama at all."""

import re
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from pantheon360 import limits, sphere
from pantheon360.arrays import Array, Bytes, Floats
from pantheon360.choices import Projection
from pantheon360.errors import UserError
from pantheon360.media.images import Header

ASPECT_TOLERANCE = 0.02  # video sizes are rounded to whole blocks, as in 640x322
SMALLEST_WIDTH = 32  # pixels
THUMBNAIL_WIDTH = 256
OVERRIDE = "If it does show a whole sphere, pass --projection sphere."


@dataclass(frozen=True)
class Placement:
    """The part of the sphere that a picture covers, in shares of the sphere's width and height."""

    left: float = 0.0
    top: float = 0.0
    width: float = 1.0
    height: float = 1.0
    stereo: bool = False  # one eye above the other; the upper one is used
    guessed: bool = False  # from the picture's shape alone, so `check_content` must agree

    @property
    def whole(self) -> bool:
        return self.width == self.height == 1

    def sphere_width(self, picture_width: int) -> int:
        return 2 * round(picture_width / self.width / 2)

    def place(self, picture: Array, interpolation: int = cv2.INTER_NEAREST_EXACT) -> Array:
        """`picture` [h, w, ...] on a full sphere [W/2, W, ...] that is zero elsewhere."""
        if self.stereo:
            picture = picture[: len(picture) // 2]
        width = self.sphere_width(picture.shape[1])
        if self.whole:
            return sphere.resize(picture, width, interpolation)
        columns, rows = min(picture.shape[1], width), max(1, round(self.height * width / 2))
        top = min(round(self.top * width / 2), width // 2 - rows)
        placed = np.zeros((width // 2, width, *picture.shape[2:]), picture.dtype)
        placed[top : top + rows, :columns] = cv2.resize(picture, (columns, rows), interpolation=interpolation)
        return np.roll(placed, round(self.left * width), axis=1)


def same_shape(aspect: float, other: float) -> bool:
    return abs(aspect / other - 1) <= ASPECT_TOLERANCE


def find_placement(
    source: Path, header: Header, projection: Projection = "auto", horizon: float | None = None
) -> Placement:
    """`horizon` is for an untagged strip that goes all round: the horizon's row as a share of the strip's height."""
    size, aspect = f"{header.width}x{header.height}", header.width / header.height
    if header.width < SMALLEST_WIDTH or header.height < 2:
        raise UserError(f"{source}: at {size} it is too small to be a panorama.")
    if projection != "auto":
        placement = Placement(stereo=projection == "top-bottom")
    elif horizon is not None and aspect > 2 and not same_shape(aspect, 2):
        placement = _strip_placement(source, 2 / aspect, horizon)
    elif tagged := _tagged_placement(source, header):
        placement = tagged
    elif same_shape(aspect, 2) or same_shape(aspect, 1):
        placement = Placement(stereo=aspect < 1.5, guessed=True)
    elif aspect > 2:
        lowest = f", or {1 - aspect / 4:.3f} if it reaches straight down, as a drone's does" if aspect < 4 else ""
        raise UserError(
            f"{source}: is a {size} strip with no GPano tags to say which part of the sphere it covers. If it goes all "
            f"round, say where its horizon is with --horizon, as a share of its height: 0.5 for the middle{lowest}."
        )
    else:
        raise UserError(f"{source}: at {size} it looks like an ordinary photo; a 360° panorama is 2:1. {OVERRIDE}")
    limits.check(source, placement.sphere_width(header.width), limits.PHOTO_WIDTH, "pixels around the sphere")
    return placement


def check_content(source: Path, picture: Bytes, placement: Placement) -> None:
    """Refuse a `picture` [h, w, 3] that has a panorama's shape but plainly shows something else."""
    if not placement.guessed:
        return
    grey = _thumbnail(picture, placement.stereo)
    if placement.stereo:
        grey, other_eye = np.split(grey, 2)
        if not _are_two_eyes(grey, other_eye):
            raise UserError(
                f"{source}: is square, but its halves differ too much for top-bottom stereo; a 360° panorama is 2:1. "
                "If it is a face of a cube, give all six. If it is stereo, pass --projection top-bottom."
            )
    if cause := _other_projection(grey):
        raise UserError(f"{source}: {cause} {OVERRIDE}")
    if _is_flat(grey):
        raise UserError(f"{source}: looks like an ordinary photo: its left and right edges do not meet. {OVERRIDE}")


def check_video_shape(source: Path, picture: Bytes, aspect: float) -> None:
    """Refuse an unmarked video that has no panorama's shape. The override is offered only if it would work."""
    if same_shape(aspect, 2) or same_shape(aspect, 1):
        return
    grey, size = _thumbnail(picture), f"{picture.shape[1]}x{len(picture)}"
    if cause := _other_projection(grey):
        raise UserError(f"{source}: {cause}")
    if _is_flat(grey) or _has_seam(grey):
        raise UserError(
            f"{source}: is {size} and not equirectangular. It may be an ordinary video, or a 360° one in another "
            "projection, such as the cube map of a YouTube download. Export it as a 2:1 equirectangular video."
        )
    raise UserError(f"{source}: is {size}, but an equirectangular video is 2:1. {OVERRIDE}")


def shows_top_bottom_stereo(picture: Bytes) -> bool:
    return _are_two_eyes(*np.split(_thumbnail(picture, square=True), 2))


def shows_side_by_side_stereo(picture: Bytes) -> bool:
    return _is_side_by_side(_thumbnail(picture))


def recorded_up(header: Header) -> Floats | None:
    """The unit vector [3] in camera axes that GPano's pitch and roll call up; None if they record no tilt."""
    pitch, roll = np.radians([_gpano(header, "PosePitchDegrees"), _gpano(header, "PoseRollDegrees")])
    if pitch == roll == 0:
        return None
    return np.array([-np.sin(roll) * np.cos(pitch), np.cos(roll) * np.cos(pitch), -np.sin(pitch)])


def _gpano(header: Header, tag: str) -> float:
    """A number from the XMP, written as an attribute or as an element; 0 if there is none."""
    number = rb"[-+]?(?:\d{1,9}(?:[.,]\d*)?|\.\d+)(?:[eE][-+]?\d{1,2})?"  # some cameras write their locale's comma
    found = re.search(rb"GPano:%s\s*(?:=\s*[\"']|>)\s*(%s)" % (tag.encode(), number), header.xmp)
    return float(found[1].replace(b",", b".")) if found else 0.0


def _strip_placement(source: Path, height: float, horizon: float) -> Placement:
    """`height` is the strip's, as a share of the sphere's."""
    top = 0.5 - horizon * height
    if not -ASPECT_TOLERANCE <= top <= 1 - height + ASPECT_TOLERANCE:
        raise UserError(
            f"{source}: --horizon is {horizon}, which puts part of this strip beyond a pole. It must lie between "
            f"{1 - 0.5 / height:.3f} and {0.5 / height:.3f}."
        )
    return Placement(top=min(max(top, 0), 1 - height), height=height)


def _tagged_placement(source: Path, header: Header) -> Placement | None:
    """Only the tags' ratios count, because resized files keep their old sizes."""
    names = ("FullPanoWidth", "FullPanoHeight", "CroppedAreaImageWidth", "CroppedAreaImageHeight")
    full_width, full_height, width, height = (int(_gpano(header, f"{name}Pixels")) for name in names)
    if min(full_width, full_height, width, height) <= 0:
        return None
    left, top = int(_gpano(header, "CroppedAreaLeftPixels")), int(_gpano(header, "CroppedAreaTopPixels"))
    aspect = header.width / header.height
    if width >= full_width and height >= full_height and same_shape(aspect, 2):
        return Placement()
    if same_shape(aspect, width / height):
        if width <= full_width and top >= 0 and top + height <= full_height + 1:
            return Placement(left / full_width, top / full_height, width / full_width, min(1, height / full_height))
    elif same_shape(aspect, 2) or same_shape(2 * aspect, width / height):
        return None  # padded to a sphere since it was tagged, or stereo with the tags of one eye
    raise UserError(
        f"{source}: is {header.width}x{header.height}, but its GPano tags describe a {width}x{height} part of a "
        f"{full_width}x{full_height} sphere, {top} rows down. Use the uncropped original. {OVERRIDE}"
    )


def _thumbnail(picture: Bytes, square: bool = False) -> Floats:
    step = max(1, min(picture.shape[1] // (4 * THUMBNAIL_WIDTH), len(picture)))
    size = (THUMBNAIL_WIDTH, THUMBNAIL_WIDTH // (1 if square else 2))
    return cv2.resize(picture[::step, ::step], size, interpolation=cv2.INTER_AREA).mean(-1)


def _are_two_eyes(first: Floats, second: Floats) -> bool:
    return bool(np.abs(first - second).mean() <= 0.4 * np.abs(first - first.mean()).mean() + 1)


def _other_projection(grey: Floats) -> str | None:
    """What the picture shows in place of a sphere, and the remedy, if that can be told."""
    if _is_dual_fisheye(grey):
        return "shows two fisheye circles. Stitch it in the camera's app and export it as equirectangular."
    if _is_side_by_side(grey):
        return "shows two eyes side by side, as VR180 does. Only a whole sphere can be used."
    return None


def _is_side_by_side(grey: Floats) -> bool:
    # Bands that run all round make any two halves alike, so they are taken out first.
    return _has_seam(grey) and _are_two_eyes(*np.hsplit(grey - grey.mean(1, keepdims=True), 2))


def _is_dual_fisheye(grey: Floats) -> bool:
    """Two bright discs side by side in a dark frame."""
    steps = np.linspace(-1, 1, len(grey))
    radius = np.tile(np.hypot(steps, steps[:, None]), 2)
    rim = (radius > 0.75) & (radius < 0.9) & (np.abs(steps) > 0.55)[:, None]
    return bool(np.percentile(grey[radius > 1.1], 90) < min(40, 0.4 * float(np.median(grey[rim]))))


def _has_seam(grey: Floats) -> bool:
    """Whether the left and right edges differ far more than neighbouring columns do."""
    neighbours = np.abs(np.diff(grey, axis=1)).mean(0)
    return bool(np.abs(grey[:, 0] - grey[:, -1]).mean() > 2 * np.percentile(neighbours, 95) + 4)


def _is_flat(grey: Floats) -> bool:
    """A sphere's sides meet, and its top and bottom rows each show a single point."""
    return _has_seam(grey) and bool(grey[[0, -1]].std(axis=1).max() > 12)
