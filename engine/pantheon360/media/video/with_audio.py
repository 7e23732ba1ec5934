"""New pictures in an MP4 that keeps another video's timing and sound."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import cast

import av
from av.container import OutputContainer

from pantheon360.arrays import Bytes
from pantheon360.media.video.read import Video, opened, sounds_of
from pantheon360.media.video.write import VideoWriter, writing_mp4

COPIED_SOUND = {"aac", "mp3", "ac3", "eac3", "opus"}  # what players take from an MP4; the rest becomes AAC
AAC_RATE = 48_000  # Hz


class RetakeWriter(VideoWriter):
    """Shows each frame at the next of `stamps`, in the time base of `source`."""

    def __init__(self, container: OutputContainer, width: int, source: Video, stamps: list[int]) -> None:
        super().__init__(container, width, source.rate)
        self.stream.time_base = self.stream.codec_context.time_base = self.time_base = source.time_base
        self.stamps = iter(stamps)
        ends = [*stamps[1:], stamps[-1] + source.last_duration]
        self.durations = {stamp: end - stamp for stamp, end in zip(stamps, ends, strict=True)}
        self.sound = _sound(source.path, container)
        # Taking the first packet adds the sound's streams, which must precede all writing.
        self.next_sound = next(self.sound, None)

    def write(self, colour: Bytes) -> None:
        frame = self.converted(colour)
        frame.pts, frame.time_base = next(self.stamps), self.time_base
        self._write_picture(self.stream.encode(frame))
        self._write_sound(frame.time)

    def finish(self) -> None:
        self._write_picture(self.stream.encode())
        self._write_sound(float("inf"))

    def _write_picture(self, packets: Iterable[av.Packet]) -> None:
        for packet in packets:
            assert packet.pts is not None
            packet.duration = self.durations[packet.pts]
            self.mux([packet])

    def _write_sound(self, until: float) -> None:
        """Keeping pace with the picture spares the muxer from holding either in memory."""
        while (packet := self.next_sound) is not None and (packet.pts or 0) * packet.time_base <= until:
            self.mux([packet])
            self.next_sound = next(self.sound, None)


def _sound(source: Path, output: OutputContainer) -> Generator[av.Packet, None, None]:
    """The packets of every sound track of `source`, for streams that are added to `output`."""
    with opened(source) as original:
        copies, encoders, tracks = {}, {}, sounds_of(source, original)
        for track in tracks:
            if track.codec_context.codec.canonical_name in COPIED_SOUND:
                copies[track.index] = output.add_stream_from_template(track)
            else:
                layout = track.layout.name if track.channels > 2 else ("mono", "stereo")[track.channels - 1]
                encoders[track.index] = output.add_stream("aac", AAC_RATE, layout=layout)
        if not tracks:
            return
        for packet in original.demux(*tracks):
            if encoder := encoders.get(packet.stream.index):
                for samples in packet.decode():
                    yield from encoder.encode(cast(av.AudioFrame, samples))
            elif packet.size:
                packet.stream = copies[packet.stream.index]
                yield packet
        for encoder in encoders.values():
            yield from encoder.encode()


@contextmanager
def writing_retake(path: Path, width: int, source: Video, stamps: list[int], overwrite: bool) -> Iterator[VideoWriter]:
    """Encode one frame for each of `stamps` into a tagged MP4. `width` is a multiple of 4."""
    with writing_mp4(path, overwrite) as container:
        writer = RetakeWriter(container, width, source, stamps)
        with closing(writer.sound):
            yield writer
            writer.finish()
