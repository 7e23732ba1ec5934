"""Transfer functions, and linear light as 8-bit sRGB. Codes are those of ITU-T H.273, which every format shares."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from pantheon360.arrays import Array, Bytes, Floats
from pantheon360.media.primaries import BT709, BT2020, DISPLAY_P3, to_bt709

LINEAR, PQ, HLG = 8, 16, 18
PRIMARIES = {9: BT2020, 12: DISPLAY_P3}  # the other codes in use are BT.709's or close to them
WHITE = 203  # nits: diffuse white, by BT.2408
KNEE = 0.6  # of diffuse white; brighter light is rolled off instead of clipped
MIDDLE_GREY = 0.18
DARK = 0.05  # a linear picture whose highlights stay under this is underexposed


@dataclass(frozen=True)
class Encoding:
    """How stored levels stand for light. The default is sRGB."""

    transfer: int = 13
    primaries: tuple[float, ...] = BT709
    exponent: float | None = None  # of a plain power law, in place of `transfer`

    @staticmethod
    def coded(primaries: int, transfer: int) -> "Encoding | None":
        """None if viewers show the levels as they are."""
        if transfer not in (LINEAR, PQ, HLG) and primaries not in PRIMARIES:
            return None
        return Encoding(transfer, PRIMARIES.get(primaries, BT709))

    @property
    def is_hdr(self) -> bool:
        return self.transfer in (PQ, HLG)

    def to_light(self, levels: Array) -> Floats:
        """Linear BT.709 [H, W, 3], 1 at diffuse white, from uint8 or uint16 `levels`."""
        light = _light_table(self, np.iinfo(levels.dtype).max)[levels]
        return light if self.primaries == BT709 else np.maximum(cv2.transform(light, to_bt709(self.primaries)), 0)


def rolled_off(light: Floats) -> Floats:
    """`light` with what is over the knee compressed to stay under 1."""
    return np.minimum(light, KNEE) + (1 - KNEE) * np.tanh(np.maximum(light - KNEE, 0) / (1 - KNEE))


def still_to_srgb(levels: Array, encoding: Encoding) -> Bytes:
    """An HDR photo is rolled off only if it has highlights, so that an ordinary one saved as HDR stays as it was."""
    light = encoding.to_light(levels)
    has_highlights = encoding.is_hdr and np.percentile(_brightness_sample(light), 99.5) > 1.25
    return linear_to_srgb(rolled_off(light) if has_highlights else light)


def fitting_gain(linear: Floats) -> float:
    """The exposure for scene-linear `linear` [H, W, 3]: 1, unless a quarter would clip or nearly all be dark."""
    lit = (sample := _brightness_sample(linear))[sample > 0]
    if not len(lit):
        return 1.0
    median, upper_quartile, highlight = np.percentile(lit, [50, 75, 95])
    if upper_quartile > 1:
        return float(min(1, max(1 / highlight, MIDDLE_GREY / median)))
    return float(min(1 / highlight, MIDDLE_GREY / median)) if highlight < DARK else 1.0


def linear_to_srgb(linear: Floats) -> Bytes:
    """Scene-linear values as Blender's Standard view transform shows them: what is over 1 is clipped."""
    linear = np.nan_to_num(linear).clip(0, 1)
    encoded = np.where(linear <= 0.0031308, linear * 12.92, 1.055 * linear ** (1 / 2.4) - 0.055)
    return (encoded * 255 + 0.5).astype(np.uint8)


def _brightness_sample(light: Floats) -> Floats:
    step = 1 + light.shape[1] // 512
    return np.nan_to_num(light[::step, ::step].max(-1)).astype(float).ravel()


@lru_cache(4)
def _light_table(encoding: Encoding, top: int) -> Floats:
    """Linear light [top + 1] for each level."""
    signal = np.linspace(0, 1, top + 1)
    if encoding.exponent is not None:
        light = signal**encoding.exponent
    elif encoding.transfer == LINEAR:
        light = signal
    elif encoding.transfer == PQ:
        root = signal ** (1 / 78.84375)
        nits = 10000 * (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)
        light = nits / WHITE
    elif encoding.transfer == HLG:
        scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        light = 1000 * scene**1.2 / WHITE
    else:
        light = np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
    return light.astype(np.float32)
