"""Sizes beyond which input is refused before it is read. All lie well above real use."""

from pathlib import Path

from pantheon360.errors import UserError

PHOTO_WIDTH = 24_576  # pixels around the whole sphere
PHOTO_PIXELS = PHOTO_WIDTH**2 // 2
PHOTOS = 2_000
POINTS = 100_000_000
FRAMES = 100_000
FRAME_WIDTH = 16_384  # pixels; also the widest picture that x264 encodes
JSON_BYTES = 128 << 20
COORDINATE = 1e7  # metres from the origin


def check(source: Path | str, count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise UserError(f"{source}: {count:,} {unit} is over the limit of {limit:,}.")
