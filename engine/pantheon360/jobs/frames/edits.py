"""What an artist takes out of a cache, and the 3D objects that they put into the shot."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats
from pantheon360.cache.model import Cache
from pantheon360.cache.store import load_cache
from pantheon360.errors import UserError
from pantheon360.files import fingerprint, reading
from pantheon360.media import images
from pantheon360.media.fields import check_fields
from pantheon360.render.frame import Frame

# An object that rests on a surface must not flicker through it where the cache's distance is a little short.
DEPTH_SLACK = 1.02
SHADOW_SLACK = 1.25  # a shadow was caught by a mesh, which only follows the surfaces roughly
LEVELS = np.arange(256, dtype=np.float32) / 255
LINEAR = np.where(LEVELS <= 0.04045, LEVELS / 12.92, ((LEVELS + 0.055) / 1.055) ** 2.4)  # of each sRGB byte


@dataclass(frozen=True)
class Edits:
    erase: Path | None = None  # see `cache.erase`
    overlay: Path | None = None  # NNNNN.png with alpha and depth/NNNNN.exr in metres, numbered as the frames are
    proxy: Path | None = None  # see `surface.proxy`

    def __post_init__(self) -> None:
        check_fields(self)
        for file in filter(None, (self.erase, self.proxy)):
            if not file.is_file():
                raise UserError(f"{file}: there is no such file.")
        if self.overlay and not self.overlay.is_dir():
            raise UserError(f"{self.overlay}: there is no such folder.")

    def load(self, folder: Path) -> Cache:
        return self.applied_to(load_cache(folder))

    def applied_to(self, cache: Cache) -> Cache:
        """`cache` with the proxy's surfaces, and without what is erased."""
        if self.proxy:
            from pantheon360.surface.proxy import with_proxy

            cache = with_proxy(cache, self.proxy)
        if self.erase:
            from pantheon360.cache.erase import erase

            cache = erase(cache, self.erase)
        return cache

    def identity(self) -> str:
        """Changes when a file does, so that an interrupted take is not continued with other edits."""
        files = [*filter(None, [self.erase, self.proxy]), *(sorted(self.overlay.rglob("*.*")) if self.overlay else [])]
        stamps = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
        return fingerprint(stamps) if stamps else ""

    def overlaid(self, frame: Frame, number: int, second: bool) -> Frame:
        """`frame` with its layer. That of a dissolve's `second` pose lies in second/, and may be left out."""
        if not self.overlay or (second and not (self.overlay / "second" / f"{number:05}.png").exists()):
            return frame
        return composite(frame, *_read_layer(self.overlay / "second" if second else self.overlay, number, frame))


UNEDITED = Edits()


def composite(frame: Frame, rgba: Bytes, distance: Floats) -> Frame:
    """`frame` with a layer `rgba` [H, W, 4] over it, wherever the layer's `distance` [H, W] is the nearer."""
    # A renderer's depth is not anti-aliased, so the soft edge of an object borrows the depth beside it.
    distance = np.where(distance > 0, distance, sphere.inverted(sphere.dilate(sphere.inverted(distance), 2)))
    shadow = ~rgba[..., :3].any(-1) & (rgba[..., 3] < 255)
    slack = np.where(shadow, np.float32(SHADOW_SLACK), np.float32(DEPTH_SLACK))
    shows = (rgba[..., 3] > 0) & ((frame.distance == 0) | (distance < slack * frame.distance))
    colour, alpha = frame.colour.copy(), rgba[shows][:, 3:] / np.float32(255)
    # Alpha is a share of light, so the mix is made in linear light.
    mixed = LINEAR[rgba[shows][:, :3]] * alpha + LINEAR[colour[shows]] * (1 - alpha)
    colour[shows] = np.searchsorted((LINEAR[1:] + LINEAR[:-1]) / 2, mixed)
    covers = shows & ~shadow & (rgba[..., 3] >= 128)
    return Frame(colour, frame.seen | covers, np.where(covers, distance, frame.distance))


def _read_layer(folder: Path, number: int, frame: Frame) -> tuple[Bytes, Floats]:
    picture = folder / f"{number:05}.png"
    distance = images.read_distance(folder / "depth" / f"{number:05}.exr")
    header = images.read_header(picture)
    if not distance.shape == (header.height, header.width) == frame.distance.shape:
        size = f"{frame.distance.shape[1]}x{frame.distance.shape[0]}"
        raise UserError(f"{picture}: it and its depth must be the frame's size, {size}; for stereo, a mono sphere's.")
    with reading(picture, "an image"), Image.open(picture, formats=["PNG"]) as image:
        return np.asarray(image.convert("RGBA")), distance
