"""A logo on every frame: under the camera in a sphere, and in the lower right corner of a flat view."""

import math
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from pantheon360 import limits, sphere
from pantheon360.arrays import Floats
from pantheon360.files import reading
from pantheon360.media.camera import Camera
from pantheon360.render.frame import Frame

FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF")
MOST_PIXELS = 64_000_000
NADIR_ANGLE = math.radians(20)  # from straight down to the middle of the logo's farther sides
CORNER_SIZE = (0.25, 0.14)  # the most width and height, as shares of the frame's shorter side
CORNER_MARGIN = 0.04


def read_logo(file: Path) -> Image.Image:
    """With its colour premultiplied by alpha, so that filters leave no dark rim."""
    with reading(file, "an image"), Image.open(file, formats=FORMATS) as opened:
        limits.check(file, opened.width * opened.height, MOST_PIXELS, "pixels")
        image = ImageOps.exif_transpose(opened)
        if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        return image.convert("RGBA").convert("RGBa")


class Logo:
    def __init__(self, file: Path, camera: Camera) -> None:
        """For the frames of a mono `camera`."""
        self._place, layer = (_in_corner if camera.flat else _at_nadir)(read_logo(file), camera)
        self._colour, self._through = layer[..., :3] + 0.5, 1 - layer[..., 3:] / 255

    def on(self, frame: Frame) -> Frame:
        colour = frame.colour.copy()
        colour[self._place] = (colour[self._place] * self._through + self._colour).clip(0, 255)
        return replace(frame, colour=colour)


def _scaled(logo: Image.Image, scale: float) -> Floats:
    size = max(1, round(logo.width * scale)), max(1, round(logo.height * scale))
    return np.asarray(logo.resize(size, Image.Resampling.LANCZOS), np.float32)


def _in_corner(logo: Image.Image, camera: Camera) -> tuple[tuple[slice, slice], Floats]:
    side = min(camera.shape)
    layer = _scaled(logo, side * min(CORNER_SIZE[0] / logo.width, CORNER_SIZE[1] / logo.height))
    bottom, right = (size - round(CORNER_MARGIN * side) for size in camera.shape)
    return (slice(bottom - layer.shape[0], bottom), slice(right - layer.shape[1], right)), layer


def _at_nadir(logo: Image.Image, camera: Camera) -> tuple[tuple[slice, slice], Floats]:
    """The logo lies on a level plane, and reads upright to a viewer who looks down from the frame's centre."""
    flat = _scaled(logo, 2 * math.tan(NADIR_ANGLE) * camera.focal / max(logo.size))
    top = camera.height - math.ceil(math.atan(math.sqrt(2) * math.tan(NADIR_ANGLE)) * camera.focal) - 1
    steps = np.arange(camera.width, dtype=float)
    rays = sphere.pixels_to_rays(steps, steps[top : camera.height, None], camera.width)
    columns, rows = (
        (rays[..., axis] / -rays[..., 1] * camera.focal + size / 2 - 0.5).astype(np.float32)
        for axis, size in ((0, flat.shape[1]), (2, flat.shape[0]))
    )
    return (slice(top, None), slice(None)), np.asarray(cv2.remap(flat, columns, rows, cv2.INTER_LINEAR), np.float32)
