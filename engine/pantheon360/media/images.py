"""Image files to arrays and back, whatever they show."""

import io
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import OpenEXR
import pillow_heif
from isal import isal_zlib
from PIL import ExifTags, Image, ImageCms, ImageOps, PngImagePlugin, UnidentifiedImageError

from pantheon360 import limits
from pantheon360.arrays import Array, Bytes, Floats, Mask
from pantheon360.errors import UserError
from pantheon360.files import reading, replacing, write_whole
from pantheon360.media.primaries import to_bt709

Image.preinit()  # or asking for JPEG before PNG would load the plugins of every format
pillow_heif.register_heif_opener()
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_FATAL)  # a damaged file gets our message, not two
Image.MAX_IMAGE_PIXELS = None  # Pillow would warn from 13K up; `read_header` applies our own limit

NEAREST = 1e-6  # metres; the inverse of much less would overflow in the kernels
# Naming the formats keeps Pillow from handing a disguised file to a helper program, as it does with EPS.
PILLOW_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF", "BMP")
STRIP_PIXELS = 1 << 18
PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
LINEAR_SUFFIXES = {".exr", ".hdr"}
SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".tif", ".tiff", ".avif", ".heic", ".heif", ".bmp", *LINEAR_SUFFIXES}


@dataclass(frozen=True)
class Header:
    width: int
    height: int
    xmp: bytes = b""


def read_header(path: Path) -> Header:
    """The image's upright size and its XMP, without decoding it."""
    with reading(path, "an image"):
        if path.suffix.lower() == ".exr":
            low, high = OpenEXR.File(str(path), header_only=True).header()["dataWindow"]
            header = Header(int(high[0]) - int(low[0]) + 1, int(high[1]) - int(low[1]) + 1)
        elif path.suffix.lower() == ".hdr":
            with path.open("rb") as file:
                size = re.search(rb"\n-Y (\d+) \+X (\d+)", file.read(1 << 16))
            if size is None:
                raise ValueError("no Radiance header")
            header = Header(int(size[2]), int(size[1]))
        else:
            with _opened(path) as image:
                if image.format == "PNG":
                    image.info.update(_png_metadata(path))
                # A PNG's own getexif decodes the picture, and TIFF reports its upright size already.
                orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
                sideways = orientation in (5, 6, 7, 8) and image.format != "TIFF"
                width, height = image.size[::-1] if sideways else image.size
                xmp = image.info.get("xmp") or image.info.get("XML:com.adobe.xmp", "").encode()
                header = Header(width, height, xmp)
    limits.check(path, header.width * header.height, limits.PHOTO_PIXELS, "pixels")
    return header


def read_colour(path: Path) -> tuple[Bytes, Mask | None]:
    """sRGB [H, W, 3] and, if any of the image is transparent, where it is opaque [H, W]."""
    read_header(path)
    with reading(path, "an image"):
        if path.suffix.lower() in LINEAR_SUFFIXES:
            linear = _read_linear(path)
            colour, opaque = linear_to_srgb(linear[..., :3]), linear[..., 3] >= 0.5 if linear.shape[2] > 3 else None
        else:
            with _opened(path) as image:
                ImageOps.exif_transpose(image, in_place=True)
                colour = _to_srgb(image)
                alpha = image.convert("RGBA").getchannel("A") if image.has_transparency_data else None
                opaque = None if alpha is None else np.asarray(alpha) >= 128
    return colour, None if opaque is None or opaque.all() else opaque


def read_mask(path: Path) -> Mask:
    """[H, W], True where the image is white and opaque. A mask of zeros and ones counts its ones as white."""
    colour, opaque = read_colour(path)
    grey = cv2.cvtColor(colour, cv2.COLOR_RGB2GRAY)
    white = grey > (0 if grey.max() <= 1 else 127)
    return white if opaque is None else white & opaque


def read_distance(path: Path) -> Floats:
    """[H, W] float32 metres, from 16-bit millimetres or from EXR or NPY metres. What is not a distance becomes 0."""
    with reading(path, "a depth map"):
        if path.suffix.lower() == ".npy":
            stored = np.load(path, mmap_mode="r", allow_pickle=False).squeeze()
            limits.check(path, stored.size, limits.PHOTO_PIXELS, "pixels")
            if stored.ndim != 2 or stored.dtype.kind != "f":
                raise UserError(f"{path}: holds {stored.dtype} {stored.shape}; depth must be rows of floats in metres.")
            metres = np.array(stored, np.float32)
        elif path.suffix.lower() == ".exr":
            read_header(path)
            channels = _read_exr(path).channels()
            # A render holds its distances beside its colours; a depth pass on its own is grey.
            named = [name for name in channels if name.rpartition(".")[2] == "Z" and name[:-1] + "X" not in channels]
            grey = channels[named[0]].pixels if named else _read_linear(path)[..., 0]
            metres = grey.astype(np.float32)
        else:
            read_header(path)
            millimetres = _decode(path, cv2.IMREAD_ANYDEPTH)
            if millimetres.dtype != np.uint16:
                raise UserError(f"{path}: is not 16-bit. Depth must be 16-bit millimetres, or EXR or NPY in metres.")
            metres = np.divide(millimetres, 1000, dtype=np.float32)
    # Renderers mark the sky with infinity or a huge number.
    return np.where((metres > NEAREST) & (metres < limits.COORDINATE), metres, np.float32(0))


def linear_to_srgb(linear: Floats) -> Bytes:
    """Scene-linear values as Blender's Standard view transform shows them: what is over 1 is clipped."""
    linear = np.nan_to_num(linear).clip(0, 1)
    encoded = np.where(linear <= 0.0031308, linear * 12.92, 1.055 * linear ** (1 / 2.4) - 0.055)
    return (encoded * 255 + 0.5).astype(np.uint8)


def write_png(path: Path, image: Bytes | Mask) -> None:
    """Write sRGB [H, W, 3] or a mask [H, W], whole or not at all.

    Pillow and OpenCV compress with zlib, which takes four times as long as ISA-L for a file of the same size.
    """
    height, width = image.shape[:2]
    channels, colour_type = (1, 0) if image.ndim == 2 else (3, 2)
    rows = (image * np.uint8(255) if image.ndim == 2 else image).reshape(height, -1)
    filtered = np.empty((height, 1 + width * channels), np.uint8)
    filtered[:, 0] = 1  # PNG's Sub filter: each byte less the same channel's to its left
    filtered[:, 1 : 1 + channels] = rows[:, :channels]
    np.subtract(rows[:, channels:], rows[:, :-channels], out=filtered[:, 1 + channels :])
    with replacing(path) as partial, partial.open("wb") as file:
        file.write(PNG_SIGNATURE)
        for kind, payload in (
            (b"IHDR", struct.pack(">2I5B", width, height, 8, colour_type, 0, 0, 0)),
            (b"IDAT", isal_zlib.compress(filtered.data, 1)),
            (b"IEND", b""),
        ):
            checksum = isal_zlib.crc32(payload, isal_zlib.crc32(kind))
            file.writelines((struct.pack(">I4s", len(payload), kind), payload, struct.pack(">I", checksum)))


def write_npy(path: Path, values: Floats) -> None:
    content = io.BytesIO()
    np.save(content, values.astype(np.float32, copy=False))
    write_whole(path, content.getvalue())


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        image = Image.open(path, formats=PILLOW_FORMATS)
    except UnidentifiedImageError:
        if path.suffix.lower() in SUFFIXES:
            raise ValueError("damaged, or a rare variant of its format, such as TIFF with floats") from None
        raise UserError(
            f"{path}: is not a kind of photo or video that can be read. If it comes straight from the camera, "
            "export it from the camera's app as an equirectangular JPEG or MP4."
        ) from None
    with image:
        yield image


def _png_metadata(path: Path) -> dict[Any, Any]:
    """Some editors put it after the picture, where Pillow finds it only by decoding all that."""
    with path.open("rb") as file:
        file.seek(len(PNG_SIGNATURE))
        chunks = PngImagePlugin.PngStream(file)
        while (chunk := chunks.read())[0] != b"IEND":
            kind, start, length = chunk
            if kind in (b"iTXt", b"tEXt", b"zTXt", b"eXIf"):
                chunks.call(kind, start, length)
            if file.seek(start + length + 4) >= path.stat().st_size:
                break
        return chunks.im_info


def _decode(path: Path, flags: int) -> Array:
    # imread cannot open every Unicode path on Windows.
    image = cv2.imdecode(np.fromfile(path, np.uint8), flags)
    if image is None:
        raise ValueError("damaged or cut short")
    return image


def _read_linear(path: Path) -> Floats:
    """[H, W, 3 or 4] float32 from an EXR or Radiance file; a single channel is repeated."""
    if path.suffix.lower() == ".hdr":
        return _decode(path, cv2.IMREAD_UNCHANGED)[..., ::-1]
    file = _read_exr(path)
    channels = file.channels()
    names = [name for name in "RGBA" if name in channels] if {*"RGB"} <= channels.keys() else [*channels.keys() - {"A"}]
    if len(names) == 1:
        names *= 3
    elif "R" not in names:
        raise UserError(f"{path}: has the channels {', '.join(channels)}. Save it as plain RGB or as one channel.")
    linear = np.stack([channels[name].pixels for name in names], -1, dtype=np.float32)
    if "chromaticities" in file.header():
        linear[..., :3] = cv2.transform(linear[..., :3], to_bt709(file.header()["chromaticities"]))
    return linear


def _read_exr(path: Path) -> Any:
    file = OpenEXR.File(str(path), separate_channels=True)
    if not file.parts:
        raise ValueError("damaged or cut short")
    return file


def _to_srgb(image: Image.Image) -> Bytes:
    if image.mode.startswith("I"):  # 16-bit grey, which Pillow would clip instead of scale
        return np.dstack([(np.asarray(image) >> 8).astype(np.uint8)] * 3)
    if image.mode == "F":
        return np.dstack([linear_to_srgb(np.asarray(image))] * 3)
    embedded = image.info.get("icc_profile")
    if image.mode not in ("RGB", "CMYK", "L"):
        # By way of RGBA, since Pillow warns when a palette's transparency is dropped.
        image = image.convert("L") if image.mode == "LA" else image.convert("RGBA").convert("RGB")
    if embedded:
        profile = ImageCms.ImageCmsProfile(io.BytesIO(embedded))
        # Editors that change an image's mode may leave the old mode's profile in it.
        if profile.profile.xcolor_space.strip() == {"L": "GRAY"}.get(image.mode, image.mode):
            image = ImageCms.buildTransform(profile, ImageCms.createProfile("sRGB"), image.mode, "RGB").apply(image)
    # In strips: Pillow hands pixels over by way of several copies, which then stay in the core's cache.
    colour, rows = np.empty((image.height, image.width, 3), np.uint8), 1 + STRIP_PIXELS // image.width
    for top in range(0, image.height, rows):
        strip = image.crop((0, top, image.width, min(top + rows, image.height)))
        colour[top : top + rows] = np.asarray(strip if strip.mode == "RGB" else strip.convert("RGB"))
    return colour
