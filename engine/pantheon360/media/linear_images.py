"""Image files that hold floats: OpenEXR, Radiance and floating-point TIFF."""

import math
import re
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import OpenEXR

from pantheon360 import limits
from pantheon360.arrays import Array, Floats
from pantheon360.errors import UserError
from pantheon360.media.primaries import ACES_AP1, BT2020, DISPLAY_P3, to_bt709

SUFFIXES = {".exr", ".hdr"}
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
MOST_CHANNELS = 4
LARGEST_TILE = 1024**2  # pixels, where the picture is smaller still
# By an EXR's colorInteropID. Blender 5 names its working space so, and writes no chromaticities.
NAMED_PRIMARIES = {"lin_ap1_scene": ACES_AP1, "lin_rec2020_scene": BT2020, "lin_p3d65_scene": DISPLAY_P3}


def is_linear(path: Path) -> bool:
    if path.suffix.lower() in SUFFIXES:
        return True
    with path.open("rb") as file:
        if file.read(4) not in TIFF_SIGNATURES:
            return False
    with _tiff(path) as tiff:
        return bool(tiff.pages.first.dtype is not None and tiff.pages.first.dtype.kind == "f")


def read_size_and_xmp(path: Path) -> tuple[int, int, bytes]:
    if path.suffix.lower() == ".exr":
        file = OpenEXR.File(str(path), header_only=True)
        sizes = [np.subtract(*part.header["dataWindow"][::-1], dtype=int) + 1 for part in _parts(file)]
        limits.check(path, max(int(width) * int(height) for width, height in sizes), limits.PHOTO_PIXELS, "pixels")
        return int(sizes[0][0]), int(sizes[0][1]), b""
    if path.suffix.lower() == ".hdr":
        with path.open("rb") as radiance:
            size = re.search(rb"\n-Y (\d+) \+X (\d+)", radiance.read(1 << 16))
        if size is None:
            raise ValueError("no Radiance header")
        return int(size[2]), int(size[1]), b""
    with _tiff(path) as tiff:
        page = tiff.pages.first
        _check_layout(page, path.stat().st_size)
        limits.check(path, page.samplesperpixel * page.imagedepth, MOST_CHANNELS, "channels")
        xmp = page.tags.valueof("XMP", b"")
        return page.imagewidth, page.imagelength, xmp if isinstance(xmp, bytes) else str(xmp).encode()


def read_light(path: Path) -> Floats:
    """[H, W, 3 or 4] float32 in BT.709's primaries; a single channel is repeated."""
    if path.suffix.lower() == ".exr":
        return _exr_light(path, _read_exr(path))
    if path.suffix.lower() == ".hdr":
        return decode_with_opencv(path, cv2.IMREAD_UNCHANGED)[..., ::-1]
    with _tiff(path) as tiff:
        page = tiff.pages.first
        planes = page.asarray()
        planes = np.moveaxis(planes, page.axes.index("S"), -1) if "S" in page.axes else planes[..., None]
    return (planes if planes.shape[2] > 2 else planes[..., [0, 0, 0, 1][: planes.shape[2] + 2]]).astype(np.float32)


def read_depth(path: Path) -> Floats:
    """[H, W] float32. A render holds its distances beside its colours; a depth pass on its own is grey."""
    if path.suffix.lower() == ".exr":
        parts = _read_exr(path)
        channels = {name: channel for part in parts for name, channel in part.channels.items()}
        # A normal or position pass has a Z too, but also an X. Mist runs from 0 to 1.
        depths = [
            name
            for name in channels
            if (name.rpartition(".")[2] == "Z" and name[:-1] + "X" not in channels and not name.endswith("Mist.Z"))
            or name.endswith("Depth.V")
        ]
        if depths:  # the denoiser's own passes through glass and mirrors
            return np.asarray(channels[min(depths, key=lambda name: "Denoising" in name)].pixels, np.float32)
        light = _exr_light(path, parts)
    else:
        light = read_light(path)
    red, green, blue = np.moveaxis(np.nan_to_num(light[..., :3]), -1, 0)
    if (green.any() or blue.any()) and not np.allclose(red, green, rtol=0.02):
        raise UserError(f"{path}: holds colours but no depth. Save the depth as a Z channel, or as a grey image.")
    return np.ascontiguousarray(light[..., 0])


def decode_with_opencv(path: Path, flags: int) -> Array:
    # imread cannot open every Unicode path on Windows.
    image = cv2.imdecode(np.fromfile(path, np.uint8), flags)
    if image is None:
        raise ValueError("damaged or cut short")
    return image


def _tiff(path: Path) -> Any:
    import tifffile  # slow to load, and seldom needed

    return tifffile.TiffFile(path)


def _check_layout(page: Any, file_size: int) -> None:
    """tifffile believes any size that is stated, and fills the strips that are missing with black."""
    sizes = page.imagewidth, page.imagelength, page.imagedepth, page.samplesperpixel, page.tilewidth, page.tilelength
    if not (
        all(isinstance(size, int) for size in sizes)
        and page.tilewidth * page.tilelength <= max(page.imagewidth * page.imagelength, LARGEST_TILE)
        and len(page.dataoffsets) >= math.prod(page.chunked)
        and all(0 < b <= file_size - a for a, b in zip(page.dataoffsets, page.databytecounts, strict=True))
    ):
        raise ValueError("damaged or cut short")


def _read_exr(path: Path) -> list[Any]:
    """The file's parts. Blender 5 writes each pass to a part of its own."""
    parts = _parts(OpenEXR.File(str(path), separate_channels=True))
    if len(parts) < len(OpenEXR.File(str(path), header_only=True).parts):  # the library skips a part that fails
        raise ValueError("damaged or cut short")
    return parts


def _parts(file: Any) -> list[Any]:
    if not file.parts:
        raise ValueError("damaged or cut short")
    return list(file.parts)


def _exr_light(path: Path, parts: list[Any]) -> Floats:
    """The plain RGB channels, or else a render's Combined pass, or else the only channel."""
    layers = [
        (part, name[:-1])
        for part in parts
        for name in part.channels
        if (name == "R" or name.endswith("Combined.R")) and {name[:-1] + "G", name[:-1] + "B"} <= part.channels.keys()
    ]
    if layers:
        part, prefix = min(layers, key=lambda layer: layer[1] != "")
        names = [prefix + name for name in "RGBA" if prefix + name in part.channels]
    elif len(parts) == 1 and len(grey := [*parts[0].channels.keys() - {"A"}]) == 1:
        part, names = parts[0], grey * 3
    else:
        channels = ", ".join(name for part in parts for name in part.channels)
        raise UserError(f"{path}: has the channels {channels}. Save it as plain RGB or as one channel.")
    light = np.stack([part.channels[name].pixels for name in names], -1, dtype=np.float32)
    if primaries := part.header.get("chromaticities") or NAMED_PRIMARIES.get(str(part.header.get("colorInteropID"))):
        light[..., :3] = cv2.transform(light[..., :3], to_bt709(primaries))
    return light
