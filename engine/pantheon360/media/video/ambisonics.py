"""Ambisonic sound, turned with the picture. Components are in ACN order with SN3D weights, as in AmbiX."""

import logging
import math
import struct
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np

from pantheon360.arrays import Floats
from pantheon360.media.video.spherical_tags import Boxes

FIRST_ORDER = 4  # components: W, Y, Z and X
HEAD_LOCKED = 0x80  # a flag in `SA3D`'s type: a stereo pair that does not turn follows the components
# From camera axes to the directions of Y, Z and X: left, up and forward.
TO_COMPONENTS = np.diag([-1.0, 1.0, -1.0])


@dataclass(frozen=True)
class SoundField:
    channels: tuple[int, ...]  # of the track: W, Y, Z and X, then the head-locked pair if there is one

    @property
    def layout(self) -> str:
        """One that AAC can carry, with no low-frequency channel."""
        return "4.0" if len(self.channels) == FIRST_ORDER else "6.0"

    @property
    def marks(self) -> Boxes:
        """For a track that holds `channels` in their order."""
        count = len(self.channels)
        kind = HEAD_LOCKED if count > FIRST_ORDER else 0
        return ((b"SA3D", struct.pack(f">2BI2B{1 + count}I", 0, kind, 1, 0, 0, count, *range(count))),)


def find_field(source: Path, track: av.AudioStream, boxes: Boxes) -> SoundField | None:
    """None if `track` is not ambisonic, by its `boxes` or, as in Opus, by its own layout."""
    count, mark = track.channels, dict(boxes).get(b"SA3D", b"")
    if len(mark) >= 12 + 4 * count:
        components = list(struct.unpack_from(f">{count}I", mark, 12))
    elif track.layout.name.startswith("ambisonic"):
        components = list(range(count))
    else:
        return None
    turning = math.isqrt(count) ** 2
    if count < FIRST_ORDER or count - turning not in (0, 2) or sorted(components) != list(range(count)):
        return None
    if turning > FIRST_ORDER:
        logging.getLogger(__package__).warning(f"{source.name}: keeping only the first order of its ambisonic sound.")
    return SoundField(tuple(map(components.index, [*range(FIRST_ORDER), *range(turning, count)])))


class TurningField:
    def __init__(self, field: SoundField, seconds: Floats, turns: Floats) -> None:
        """`turns` [N, 3, 3] are rotations in camera axes at the times `seconds` [N]."""
        self.field, self._seconds = field, seconds
        self._matrices = (TO_COMPONENTS @ turns @ TO_COMPONENTS).reshape(-1, 9).T.copy()
        self._to_floats = av.AudioResampler("flt")

    def turned(self, frame: av.AudioFrame) -> av.AudioFrame:
        """`frame` in the field's layout. The turn changes with every sample, since steps would click."""
        # Interleaved, since PyAV cannot hand over more than eight planes.
        (floats,) = self._to_floats.resample(frame)
        samples = floats.to_ndarray().reshape(frame.samples, -1)[:, self.field.channels]
        times = (frame.time or 0) + np.arange(frame.samples) / frame.sample_rate
        matrices = np.array([np.interp(times, self._seconds, entry) for entry in self._matrices]).reshape(3, 3, -1)
        samples[:, 1:FIRST_ORDER] = np.einsum("ijs,sj->si", matrices, samples[:, 1:FIRST_ORDER])
        result = av.AudioFrame.from_ndarray(samples.reshape(1, -1), "flt", self.field.layout)
        result.sample_rate, result.pts, result.time_base = frame.sample_rate, frame.pts, frame.time_base
        return result
