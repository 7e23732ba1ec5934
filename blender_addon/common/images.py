"""Image files, through Blender's own readers and writers. Rows run from the bottom up."""

from pathlib import Path
from typing import Any

import bpy
import numpy as np

from ..errors import UserError
from .geometry import Array


def pixels_of(image: Any) -> Array:
    """[H, W, C] from 0 to 1. A byte image's values stay in its own colour space."""
    pixels = np.empty((image.size[1], image.size[0], image.channels), np.float32)
    image.pixels.foreach_get(pixels.ravel())
    return pixels


def read_pixels(source: Path | bpy.types.Image, width: int) -> Array:
    """A 2:1 picture from a file or a packed image, scaled to [width / 2, width, 4]."""
    image: Any = bpy.data.images.load(str(source)) if isinstance(source, Path) else source.copy()
    try:
        if not image.size[0]:
            raise UserError(f"{image.filepath} cannot be read as a picture.")
        image.scale(width, width // 2)
        return pixels_of(image)
    finally:
        bpy.data.images.remove(image)


def new_image(name: str, pixels: Array) -> bpy.types.Image:
    """A byte image from `pixels` [H, W, 4]."""
    image: Any = bpy.data.images.new(name, pixels.shape[1], pixels.shape[0])
    image.pixels.foreach_set(np.ascontiguousarray(pixels, np.float32).ravel())
    return image


def write_mask(file: Path, mask: Array) -> None:
    """A PNG that is white where `mask` [H, W] is true."""
    image = new_image(file.name, np.stack([mask, mask, mask, np.ones_like(mask)], -1))
    try:
        image.filepath_raw, image.file_format = str(file), "PNG"
        image.save()
    finally:
        bpy.data.images.remove(image)
