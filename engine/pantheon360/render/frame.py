"""What every generator returns for one pose."""

from dataclasses import dataclass

from pantheon360.arrays import Bytes, Floats, Mask


@dataclass(frozen=True)
class Frame:
    colour: Bytes  # [H, W, 3] sRGB
    seen: Mask  # [H, W] True where the colour comes from a photo or a point
    distance: Floats  # [H, W] float32 metres along the ray; 0 is sky or unknown
