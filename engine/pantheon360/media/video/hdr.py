"""Frames of HLG and PQ video (ITU-R BT.2100) as sRGB. PyAV converts the colour matrix only."""

from functools import cache

import av
import cv2
import numpy as np
from av.video.reformatter import ColorTrc

from pantheon360.arrays import Bytes, Floats
from pantheon360.media.images import linear_to_srgb
from pantheon360.media.primaries import BT2020, to_bt709

WHITE = 203  # nits: diffuse white, by BT.2408
KNEE = 0.6  # of diffuse white; brighter light is rolled off instead of clipped


def is_hdr(frame: av.VideoFrame) -> bool:
    return frame.color_trc in (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)


def to_srgb(frame: av.VideoFrame) -> Bytes:
    """[H, W, 3]. The curve is fixed, so that brightness does not pump from frame to frame."""
    levels = np.asarray(frame.to_ndarray(format="rgb48le"), np.uint16)
    light = cv2.transform(_light(frame.color_trc)[levels], to_bt709(BT2020))
    light = np.maximum(light, 0)
    light = np.minimum(light, KNEE) + (1 - KNEE) * np.tanh(np.maximum(light - KNEE, 0) / (1 - KNEE))
    return linear_to_srgb(light)


@cache
def _light(transfer: int) -> Floats:
    """Linear light [65536], 1 at diffuse white, for each 16-bit level."""
    signal = np.linspace(0, 1, 1 << 16)
    if transfer == ColorTrc.SMPTE2084:
        root = signal ** (1 / 78.84375)
        nits = 10000 * (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)
    else:
        scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        nits = 1000 * scene**1.2
    return (nits / WHITE).astype(np.float32)
