"""What every generator returns for one pose."""

from dataclasses import dataclass

import cv2

from pantheon360 import sphere
from pantheon360.arrays import Array, Bytes, Floats, Mask


@dataclass(frozen=True)
class Frame:
    colour: Bytes  # [H, W, 3] sRGB
    seen: Mask  # [H, W] True where the colour comes from a photo or a point
    distance: Floats  # [H, W] float32 metres along the ray; 0 is sky or unknown


def dissolve(first: Frame, second: Frame, weight: float) -> Frame:
    """`second` over `first` with `weight`. Inverse distances are mixed too, so that stereo depth does not jump."""
    colour: Array = cv2.addWeighted(first.colour, 1 - weight, second.colour, weight, 0)
    inverse: Array = cv2.addWeighted(
        sphere.inverted(first.distance), 1 - weight, sphere.inverted(second.distance), weight, 0
    )
    return Frame(colour, (first if weight <= 0.5 else second).seen, sphere.inverted(inverse))
