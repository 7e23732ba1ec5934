"""A short clip with known frames and poses, on which a model is trained or scored."""

from dataclasses import dataclass, replace
from typing import Literal

from pantheon360.arrays import Bytes, Floats
from pantheon360.cache.model import Cache

Photos = Literal["first", "both", "last"]  # which of a clip's two end frames are in the cache


@dataclass(frozen=True)
class Clip:
    pictures: Bytes  # [T, H, W, 3] sRGB
    poses: Floats  # [T, 4, 4]
    cache: Cache  # two photos: the first and the last frame

    def cache_of(self, photos: Photos) -> Cache:
        first, last = self.cache.photos[0], self.cache.photos[-1]
        return replace(self.cache, views={"first": [first], "both": [first, last], "last": [last]}[photos])
