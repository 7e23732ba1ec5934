"""Ambisonic sound, turned with the picture. Components are in ACN order with SN3D weights, as in AmbiX."""

import math
import struct
from dataclasses import dataclass
from typing import cast

import av
import numpy as np
from av.container import OutputContainer
from scipy.special import lpmv

from pantheon360 import sphere
from pantheon360.arrays import Floats
from pantheon360.media.video.spherical_tags import Boxes

FIRST_ORDER = 4  # components: W, Y, Z and X
HEAD_LOCKED = 0x80  # a flag in `SA3D`'s type: a stereo pair that does not turn follows the components
BIT_RATE = 96_000  # for each channel


@dataclass(frozen=True)
class SoundField:
    channels: tuple[int, ...]  # of the track: the components in ACN order, then the head-locked pair if there is one

    @property
    def order(self) -> int:
        return math.isqrt(len(self.channels)) - 1

    @property
    def head_locked(self) -> bool:
        return len(self.channels) > (self.order + 1) ** 2

    @property
    def layout(self) -> str:
        if self.order == 1:  # one that AAC can carry, with no low-frequency channel
            return "6.0" if self.head_locked else "4.0"
        return f"ambisonic {self.order}" + "+stereo" * self.head_locked

    @property
    def marks(self) -> Boxes:
        """For a track that holds `channels` in their order."""
        count, kind = len(self.channels), HEAD_LOCKED * self.head_locked
        return ((b"SA3D", struct.pack(f">2BI2B{1 + count}I", 0, kind, self.order, 0, 0, count, *range(count))),)

    def add_stream(self, container: OutputContainer, rate: int) -> av.AudioStream:
        """AAC, which video sites expect. It has too few channels for the higher orders, which take Opus."""
        codec, options = ("aac", {}) if self.order == 1 else ("libopus", {"mapping_family": "2"})
        stream = cast(av.AudioStream, container.add_stream(codec, rate, options, layout=self.layout))
        stream.bit_rate = BIT_RATE * len(self.channels)
        return stream


def find_field(track: av.AudioStream, boxes: Boxes) -> SoundField | None:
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
    return SoundField(tuple(map(components.index, range(count))))


def harmonics(directions: Floats, order: int) -> Floats:
    """The components [..., (order + 1)²] of a source in each of the unit `directions` [..., 3], in camera axes."""
    right, up, back = np.moveaxis(directions, -1, 0)
    azimuth, components = np.arctan2(-right, -back), []
    for degree in range(order + 1):
        for index in range(-degree, degree + 1):
            m = abs(index)
            # The sign undoes the Condon-Shortley phase of SciPy's Legendre functions.
            weight = (-1) ** m * math.sqrt((2 if m else 1) * math.factorial(degree - m) / math.factorial(degree + m))
            wave = np.sin(m * azimuth) if index < 0 else np.cos(m * azimuth)
            components.append(weight * lpmv(m, degree, up.clip(-1, 1)) * wave)
    return np.stack(components, -1)


class TurningField:
    def __init__(self, field: SoundField, seconds: Floats, turns: Floats) -> None:
        """`turns` [N, 3, 3] are rotations in camera axes at the times `seconds` [N]."""
        self.field, self._seconds, self._turns = field, seconds, turns
        # A field is a sum of sources in these directions, and turns as they do.
        self._directions = sphere.ray_grid(4 * field.order + 4).reshape(-1, 3).astype(float)
        self._to_sources = np.linalg.pinv(harmonics(self._directions, field.order))
        self._to_floats = av.AudioResampler("flt")

    def turned(self, frame: av.AudioFrame) -> av.AudioFrame:
        """`frame` in the field's layout. The turn changes with every sample, since steps would click."""
        # Interleaved, since PyAV cannot hand over more than eight planes.
        (floats,) = self._to_floats.resample(frame)
        samples = floats.to_ndarray().reshape(frame.samples, -1)[:, self.field.channels]
        times = (frame.time or 0) + np.arange(frame.samples) / frame.sample_rate
        first, last = np.searchsorted(self._seconds, times[[0, -1]])
        near, turning = slice(max(first - 1, 0), last + 1), samples[:, : len(self._to_sources)]
        seconds, turns = self._seconds[near], self._turns[near]
        weights = np.array([np.interp(times, seconds, only) for only in np.eye(len(seconds))])
        matrices = self._to_sources @ harmonics(self._directions @ turns.mT, self.field.order)
        turning[:] = (weights[..., None] * (turning @ matrices)).sum(0)
        result = av.AudioFrame.from_ndarray(samples.reshape(1, -1), "flt", self.field.layout)
        result.sample_rate, result.pts, result.time_base = frame.sample_rate, frame.pts, frame.time_base
        return result
