"""When and where a camera says that it took a photo. These help to place photos, and are never stored."""

import math
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from PIL import ExifTags, Image
from PIL.ExifTags import GPS

from pantheon360.media.images import PILLOW_FORMATS

EARTH = 6_371_000.0  # metres
DAMAGED = (OSError, ValueError, TypeError, KeyError, ZeroDivisionError, SyntaxError)


@dataclass(frozen=True, repr=False)
class Hints:
    time: datetime | None = None
    position: tuple[float, float, float] | None = None  # metres from the Earth's centre, at sea level
    heading: float | None = None  # radians clockwise from north, of the photo's middle


def read_hints(path: Path) -> Hints:
    """From EXIF. What is missing or damaged is None, since photos are placed without it too."""
    taken, gps, time, position, heading = {}, {}, None, None, None
    with suppress(*DAMAGED), Image.open(path, formats=PILLOW_FORMATS) as image:
        exif = Image.Image.getexif(image)  # a PNG's own decodes the picture
        taken, gps = exif.get_ifd(ExifTags.IFD.Exif), exif.get_ifd(ExifTags.IFD.GPSInfo)
    with suppress(*DAMAGED):
        time = datetime.strptime(taken[ExifTags.Base.DateTimeOriginal], "%Y:%m:%d %H:%M:%S")
    with suppress(*DAMAGED):
        north = _radians(gps[GPS.GPSLatitude]) * {"N": 1, "S": -1}[gps[GPS.GPSLatitudeRef]]
        east = _radians(gps[GPS.GPSLongitude]) * {"E": 1, "W": -1}[gps[GPS.GPSLongitudeRef]]
        if north or east:  # a receiver without a fix writes zeros
            around = EARTH * math.cos(north)
            position = around * math.cos(east), around * math.sin(east), EARTH * math.sin(north)
    with suppress(*DAMAGED):
        heading = _radians([gps[GPS.GPSImgDirection]])
    return Hints(time, position, heading)


def _radians(sexagesimal: list[float]) -> float:
    if not math.isfinite(degrees := sum(float(part) / 60**place for place, part in enumerate(sexagesimal))):
        raise ValueError(degrees)
    return math.radians(degrees)
