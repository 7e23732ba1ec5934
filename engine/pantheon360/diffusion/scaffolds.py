"""Scaffold frames that were rendered elsewhere, and the artist's objects in them."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats
from pantheon360.diffusion.guides import Guide
from pantheon360.errors import UserError
from pantheon360.media import images
from pantheon360.media.frame_folder import numbered_frames
from pantheon360.media.projection import same_shape

# An object is nearer than the cache by this ratio, and than all of it within these pixels: points are drawn as spheres,
# which stand out from their surface and its outline.
NEARER, POINT_RADIUS = 1.05, 2


@dataclass(frozen=True)
class Objects:
    colour: Bytes  # [H, W, 3] sRGB
    distance: Floats  # [H, W] metres; 0 where there is none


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

    A scaffold of points has no sky, so that is taken from `cached`, the cache's own guide at the same pose, as is the
    fill of the holes.
    """
    width = cached.known.shape[1]
    picture, opaque = images.read_colour(file)
    if opaque is None:
        mask = file.parent / "masks" / file.name
        opaque = images.read_mask(mask) if mask.is_file() else picture.max(-1) > 0
    solid = sphere.resize_mask(opaque, width)
    known = solid | (cached.known & ~cached.solid)
    return Guide(np.where(solid[..., None], sphere.resize(picture, width), cached.colour), known, solid)


def depth_file(file: Path) -> Path | None:
    """That of the scaffold frame `file`, if it has one."""
    candidates = (file.parent / "depth" / f"{file.stem}{suffix}" for suffix in (".exr", ".npy"))
    return next((each for each in candidates if each.is_file()), None)


def read_objects(file: Path, cached: Floats) -> Objects | None:
    """What the scaffold frame `file` shows in front of the cache, whose inverse distances are `cached` [H, W]."""
    if not (depth := depth_file(file)):
        return None
    width = cached.shape[1]
    distance = sphere.resize(images.read_distance(depth), width, cv2.INTER_NEAREST_EXACT)
    in_front = sphere.inverted(distance) > NEARER * sphere.dilate(cached, POINT_RADIUS)
    if not in_front.any():
        return None
    return Objects(sphere.resize(images.read_colour(file)[0], width), distance * in_front)
