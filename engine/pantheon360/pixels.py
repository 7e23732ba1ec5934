"""The maps of one panorama, from its file to the cache."""

from dataclasses import dataclass

from pantheon360.arrays import Bytes, Floats, Mask


@dataclass(frozen=True)
class Pixels:
    """What a panorama holds. Every map is a full sphere, twice as wide as high; sizes may differ."""

    photo: Bytes  # [H, W, 3] sRGB
    mask: Mask | None = None  # True where the photo shows the scene; None is everywhere
    distance: Floats | None = None  # [h, w] float32 metres along the ray; 0 is sky, or unknown where masked
    confidence: Floats | None = None  # [h, w] float32 in 0..1, the size of `distance`; None is 1
