"""Image files to arrays and back, whatever they show."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pillow_heif
from isal import isal_zlib
from PIL import ExifTags, Image, ImageCms, ImageOps, PngImagePlugin, TiffImagePlugin, UnidentifiedImageError

from pantheon360 import limits
from pantheon360.arrays import Array, Bytes, Floats, Mask
from pantheon360.errors import UserError
from pantheon360.files import map_array, reading, replacing, write_whole
from pantheon360.media import linear_images
from pantheon360.media.transfer import Encoding, fitting_gain, still_to_srgb
from pantheon360.media.transfer import linear_to_srgb as linear_to_srgb

Image.preinit()  # or asking for JPEG before PNG would load the plugins of every format
pillow_heif.register_heif_opener()
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_FATAL)  # a damaged file gets our message, not two
TiffImagePlugin.READ_LIBTIFF = True  # Pillow's own decoder garbles 16-bit planes
Image.MAX_IMAGE_PIXELS = None  # Pillow would warn from 13K up; `read_header` applies our own limit

NEAREST = 1e-6  # metres; the inverse of much less would overflow in the kernels
# Naming the formats keeps Pillow from handing a disguised file to a helper program, as it does with EPS.
PILLOW_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF", "BMP")
STRIP_PIXELS = 1 << 18
PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
JPEG_END = b"\xff\xd9"
SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".tif", ".tiff", ".avif", ".heic", ".heif", ".bmp", ".exr", ".hdr"}
POSE_SUFFIXES = {".xml", ".txt", ".csv", ".bin", ".out", ".xmp", ".nvm", ".sfm", ".pto", ".yaml"}


@dataclass(frozen=True)
class Header:
    width: int
    height: int
    xmp: bytes = b""


def read_header(path: Path) -> Header:
    """The image's upright size and its XMP, without decoding it."""
    with reading(path, "an image"):
        if linear_images.is_linear(path):
            header = Header(*linear_images.read_size_and_xmp(path))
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
        if min(header.width, header.height) < 1:
            raise ValueError("it has no pixels")
    limits.check(path, header.width * header.height, limits.PHOTO_PIXELS, "pixels")
    return header


def read_colour(path: Path) -> tuple[Bytes, Mask | None]:
    """sRGB [H, W, 3] and, if any of the image is transparent, where it is opaque [H, W]."""
    read_header(path)
    with reading(path, "an image"):
        if linear_images.is_linear(path):
            light = linear_images.read_light(path)
            opaque = light[..., 3] >= 0.5 if light.shape[2] > 3 else None
            colour = linear_to_srgb(light[..., :3] * fitting_gain(light[..., :3]))
        else:
            with _opened(path) as stored:
                image = _decoded(path, stored)
                encoding = _stated_encoding(path, image)
                deep = None if encoding is None else _deep_levels(path, image)
                ImageOps.exif_transpose(image, in_place=True)
                if encoding is None:
                    colour = _levels(_in_srgb(image))
                else:
                    colour = still_to_srgb(_levels(image) if deep is None else deep, encoding)
                alpha = image.convert("RGBA").getchannel("A") if image.has_transparency_data else None
                opaque = None if alpha is None else np.asarray(alpha) >= 128
    return colour, None if opaque is None or opaque.all() else opaque


def read_mask(path: Path) -> Mask:
    """[H, W], True where the image is white and opaque. A mask of zeros and ones counts its ones as white."""
    if (grey := _plain_grey(path)) is not None:
        opaque = None
    else:
        colour, opaque = read_colour(path)
        grey = cv2.cvtColor(colour, cv2.COLOR_RGB2GRAY)
    white = grey > (0 if grey.max() <= 1 else 127)
    return white if opaque is None else white & opaque


def _plain_grey(path: Path) -> Array | None:
    """The levels [H, W] of a grey PNG without metadata, such as a cache's mask. Going through RGB is much slower."""
    if path.suffix != ".png":
        return None
    read_header(path)
    with reading(path, "an image"), _opened(path) as image:
        is_plain = image.format == "PNG" and image.mode == "L" and not image.info and not _png_metadata(path)
        return np.asarray(image) if is_plain else None


def read_distance(path: Path) -> Floats:
    return to_metres(path, read_stored_distance(path))


def to_metres(path: Path, stored: Array, unit: float | None = None, integer_unit: float | None = None) -> Floats:
    """The numbers `stored` [H, W] in `path` as float32 metres. What is not a distance becomes 0.

    Floats are metres and 16-bit images millimetres, unless a `unit` is given in metres. An `integer_unit` holds for
    integers alone.
    """
    if stored.dtype.kind != "f":
        is_millimetres = stored.dtype == np.uint16 and path.suffix.lower() != ".npy"
        unit = unit or integer_unit or (0.001 if is_millimetres else None)
        if unit is None or stored.dtype.itemsize == 1:
            raise UserError(f"{path}: holds {stored.dtype}. Depth must be 16-bit millimetres, or floats in metres.")
    with np.errstate(over="ignore"):
        metres = np.asarray(stored, np.float32) if unit is None else np.divide(stored, 1 / unit, dtype=np.float32)
    # Renderers mark the sky with infinity or a huge number.
    return np.where((metres > NEAREST) & (metres < limits.COORDINATE), metres, np.float32(0))


def read_stored_distance(path: Path) -> Array:
    """A depth map's numbers [H, W], as they are in the file."""
    with reading(path, "a depth map"):
        if path.suffix.lower() != ".npy":
            read_header(path)
            if linear_images.is_linear(path):
                return linear_images.read_depth(path)
            return linear_images.decode_with_opencv(path, cv2.IMREAD_ANYDEPTH)
        stored = map_array(path).squeeze()
        limits.check(path, stored.size, limits.PHOTO_PIXELS, "pixels")
        if stored.ndim != 2 or not stored.size or stored.dtype.kind not in "fiu":
            raise UserError(f"{path}: holds {stored.dtype} {stored.shape}; depth must be rows of floats in metres.")
        return np.array(stored)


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
            raise ValueError("damaged, or a rare variant of its format") from None
        if path.suffix.lower() in POSE_SUFFIXES:
            raise UserError(
                f"{path}: is not a photo. If it holds poses, name the photos alone and their poses are solved, or "
                "convert it to nerfstudio's transforms.json."
            ) from None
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
            if start + length > path.stat().st_size:
                raise ValueError("it is cut short")
            if kind in (b"iTXt", b"tEXt", b"zTXt", b"eXIf"):
                chunks.call(kind, start, length)
            elif kind == b"cICP":
                chunks.im_info["cicp"] = file.read(2)
            if file.seek(start + length + 4) >= path.stat().st_size:
                break
        return chunks.im_info


def _decoded(path: Path, image: Image.Image) -> Image.Image:
    """`image` with its pixels loaded. A JPEG that lacks only its end marker is whole, and viewers show it."""
    try:
        image.load()
    except OSError:
        if image.format not in ("JPEG", "MPO"):
            raise
        # libjpeg makes up what is missing before a marker. Nothing is, if more data changes no pixel.
        ended, padded = (Image.open(io.BytesIO(path.read_bytes() + more + JPEG_END)) for more in (b"", b"\x55" * 256))
        if ended.tobytes() != padded.tobytes():
            raise
        return ended
    return image


def _stated_encoding(path: Path, image: Image.Image) -> Encoding | None:
    """What the file says of its levels other than by an ICC profile. None if it is sRGB, or the profile counts."""
    info = image.info
    if image.format == "PNG":
        if len(codes := _png_metadata(path).get("cicp", b"")) == 2:
            return Encoding.coded(*codes)
        # Viewers take a gamma near 1/2.2 as sRGB.
        if "icc_profile" in info or "srgb" in info or not info.get("gamma") or abs(2.2 * info["gamma"] - 1) < 0.05:
            return None
        return Encoding(exponent=1 / info["gamma"])
    encoding = None
    if profile := info.get("nclx_profile"):
        encoding = Encoding.coded(profile["color_primaries"], profile["transfer_characteristics"])
    elif image.format == "AVIF":  # Pillow does not pass the codes on
        with path.open("rb") as file:
            codes = file.read(1 << 16).partition(b"mdat")[0].partition(b"colrnclx")[2][:4]
        encoding = Encoding.coded(*struct.unpack(">2H", codes)) if codes else None
    return encoding if encoding and (encoding.is_hdr or not info.get("icc_profile")) else None


def _deep_levels(path: Path, image: Image.Image) -> Array | None:
    """RGB [H, W, 3] at the file's own bit depth, where Pillow's 8 bits would show bands on another curve."""
    if image.format == "PNG" and image.getexif().get(ExifTags.Base.Orientation, 1) == 1:
        flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
        return linear_images.decode_with_opencv(path, flags)
    if image.format == "HEIF" and image.mode in ("RGB", "RGBA"):
        return np.asarray(pillow_heif.open_heif(path, convert_hdr_to_8bit=False))[..., :3]
    return None


def _in_srgb(image: Image.Image) -> Image.Image:
    """`image` with its ICC profile applied. As in viewers, a profile that is damaged or of another mode is ignored."""
    embedded = image.info.get("icc_profile")
    if not embedded or image.mode.startswith("I"):
        return image
    image = _without_alpha(image)
    with suppress(OSError, UnicodeError, ImageCms.PyCMSError):
        profile = ImageCms.ImageCmsProfile(io.BytesIO(embedded))
        if profile.profile.xcolor_space.strip() == {"L": "GRAY"}.get(image.mode, image.mode):
            return ImageCms.buildTransform(profile, ImageCms.createProfile("sRGB"), image.mode, "RGB").apply(image)
    return image


def _without_alpha(image: Image.Image) -> Image.Image:
    if image.mode in ("RGB", "CMYK", "L"):
        return image
    # By way of RGBA, since Pillow warns when a palette's transparency is dropped.
    return image.convert("L") if image.mode == "LA" else image.convert("RGBA").convert("RGB")


def _levels(image: Image.Image) -> Bytes:
    """RGB [H, W, 3]."""
    if image.mode.startswith("I"):  # 16-bit grey, which Pillow would clip instead of scale
        return np.dstack([(np.asarray(image) >> 8).astype(np.uint8)] * 3)
    image = _without_alpha(image)
    # In strips: Pillow hands pixels over by way of several copies, which then stay in the core's cache.
    colour, rows = np.empty((image.height, image.width, 3), np.uint8), 1 + STRIP_PIXELS // image.width
    for top in range(0, image.height, rows):
        strip = image.crop((0, top, image.width, min(top + rows, image.height)))
        colour[top : top + rows] = np.asarray(strip if strip.mode == "RGB" else strip.convert("RGB"))
    return colour
