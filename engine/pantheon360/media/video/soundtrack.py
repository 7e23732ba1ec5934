"""Music under a video: cut or looped to its length, and faded out."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import OutputContainer

from pantheon360.arrays import Floats
from pantheon360.errors import UserError
from pantheon360.files import reading

RATE = 48_000  # Hz
BIT_RATE = 192_000
FADE_SECONDS = 2.0
MOST_FADED = 0.25  # share of a short video
CHECKED_SECONDS = 600
# Playlists would make FFmpeg open other files and addresses.
ALLOWED = {"format_whitelist": "aac,ac3,aiff,caf,flac,matroska,mov,mp3,ogg,wav,asf", "protocol_whitelist": "file"}


@dataclass(frozen=True)
class Music:
    file: Path
    seconds: float  # of the video


def check_audio(file: Path) -> None:
    """Refuse a file that has no sound or is damaged, before any frame is rendered."""
    count = 0
    with closing(_decoded(file)) as blocks:
        for block in blocks:
            if (count := count + block.shape[1]) > CHECKED_SECONDS * RATE:
                break


class Soundtrack:
    """An AAC stream in `container`, to which nothing may have been written yet."""

    def __init__(self, container: OutputContainer, music: Music) -> None:
        self._stream = container.add_stream("aac", RATE, layout="stereo")
        self._stream.bit_rate = BIT_RATE
        self._total = max(1, round(music.seconds * RATE))  # samples
        self._fade = max(1.0, min(FADE_SECONDS * RATE, MOST_FADED * self._total))
        self._blocks, self._written = _looped(music.file), 0

    def packets_until(self, seconds: float) -> list[av.Packet]:
        """The sound up to about that time. Keeping pace with the picture spares the muxer from holding either."""
        packets = []
        while self._written < min(seconds * RATE, self._total):
            block = next(self._blocks)[:, : self._total - self._written]
            left = self._total - self._written - np.arange(block.shape[1])
            faded = np.ascontiguousarray(block * np.minimum(left / self._fade, 1) ** 2, np.float32)
            frame = av.AudioFrame.from_ndarray(faded, "fltp", "stereo")
            frame.sample_rate, frame.pts, frame.time_base = RATE, self._written, Fraction(1, RATE)
            packets += self._stream.encode(frame)
            self._written += block.shape[1]
        return packets

    def last_packets(self) -> list[av.Packet]:
        with closing(self._blocks):
            return self.packets_until(float("inf")) + self._stream.encode()


def _looped(file: Path) -> Generator[Floats, None, None]:
    while True:
        yield from _decoded(file)


def _decoded(file: Path) -> Generator[Floats, None, None]:
    """The first sound track as stereo blocks [2, N] at RATE."""
    with (
        reading(file, "sound"),
        av.open(str(file.absolute()), "r", container_options=ALLOWED, metadata_errors="ignore") as container,
    ):
        if not container.streams.audio or container.streams.audio[0].codec_context is None:
            raise UserError(f"{file}: has no sound that can be read. Use an MP3, WAV, FLAC, M4A or Ogg file.")
        resampler, count = av.AudioResampler("fltp", "stereo", RATE), 0
        for frame in container.decode(audio=0):
            for block in resampler.resample(frame):
                count += block.samples
                yield np.nan_to_num(block.to_ndarray()).clip(-1, 1)
        yield from (np.nan_to_num(block.to_ndarray()).clip(-1, 1) for block in resampler.resample(None))
        if count < RATE // 20:
            raise UserError(f"{file}: holds next to no sound. Use an MP3, WAV, FLAC, M4A or Ogg file.")
