"""New pictures in an MP4 that keeps another video's timing and sound."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import cast

import av
import numpy as np
from av.container import OutputContainer

from pantheon360.arrays import Bytes, Floats
from pantheon360.media.video.ambisonics import TurningField, find_field
from pantheon360.media.video.orientation import Pose, pose_rotation
from pantheon360.media.video.read import Video, opened, packets_of, sound_marks_of, sounds_of
from pantheon360.media.video.spherical_tags import equirectangular
from pantheon360.media.video.write import VideoWriter, writing_mp4

COPIED_SOUND = {"aac", "mp3", "ac3", "eac3", "opus"}  # what players take from an MP4; the rest becomes AAC
SOUND_RATE = 48_000  # Hz

Fields = dict[int, TurningField | None]  # of the sound tracks that are kept, by their streams' indexes


class RetakeWriter(VideoWriter):
    """Shows each frame at the next of `stamps`, in the time base of `source`."""

    def __init__(
        self, container: OutputContainer, width: int, source: Video, stamps: list[int], fields: Fields
    ) -> None:
        # At the usual quality, the noise of compression is as large as the shake that is left.
        super().__init__(container, width, source.rate, "high")
        self.stream.time_base = self.stream.codec_context.time_base = self.time_base = source.time_base
        self.stamps = iter(stamps)
        ends = [*stamps[1:], stamps[-1] + source.last_duration]
        self.durations = {stamp: end - stamp for stamp, end in zip(stamps, ends, strict=True)}
        self.sound = _sound(source.path, container, fields)
        # Taking the first packet adds the sound's streams, which must precede all writing.
        self.next_sound = next(self.sound, None)

    def write(self, colour: Bytes) -> None:
        frame = self.converted(colour)
        frame.pts, frame.time_base = next(self.stamps), self.time_base
        self._write_picture(self.encoded(frame))
        self._write_sound(frame.time)

    def finish(self) -> None:
        self._write_picture(self.last_packets())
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


def _sound(source: Path, output: OutputContainer, fields: Fields) -> Generator[av.Packet, None, None]:
    """The packets of the sound tracks of `source`, for streams that are added to `output`."""
    with opened(source) as original:
        copies, encoders = {}, {}
        tracks = [track for track in original.streams.audio if track.index in fields]
        for track in tracks:
            if turning := fields[track.index]:
                encoders[track.index] = turning.field.add_stream(output, SOUND_RATE)
            elif track.codec_context.codec.canonical_name in COPIED_SOUND:
                copies[track.index] = output.add_stream_from_template(track)
            else:
                layout = track.layout.name if track.channels > 2 else ("mono", "stereo")[track.channels - 1]
                encoders[track.index] = output.add_stream("aac", SOUND_RATE, layout=layout)
        if not tracks:
            return
        for packet in packets_of(original, *tracks):
            if encoder := encoders.get(packet.stream.index):
                turning = fields[packet.stream.index]
                for samples in cast(list[av.AudioFrame], packet.decode()):
                    yield from encoder.encode(turning.turned(samples) if turning else samples)
            elif packet.size:
                packet.stream = copies[packet.stream.index]
                yield packet
        for encoder in encoders.values():
            yield from encoder.encode()


@contextmanager
def writing_retake(
    path: Path, width: int, source: Video, stamps: list[int], turns: Floats, pose: Pose, overwrite: bool
) -> Iterator[VideoWriter]:
    """Encode one frame for each of `stamps` into an MP4 that is marked with `pose`. `width` is a multiple of 4.

    `turns` [N, 3, 3] lead from each old frame's camera axes to the new one's. Ambisonic sound turns with them.
    """
    seconds = np.array(stamps) * float(source.time_base)
    heard_turns = pose_rotation(pose) @ turns @ pose_rotation(pose).T  # the pose does not apply to sound
    fields: Fields = {}
    sounds = []
    with opened(source.path) as original:
        tracks = sounds_of(source.path, original)
        for track, boxes in zip(tracks, sound_marks_of(source.path, tracks), strict=True):
            field = find_field(track, boxes)
            fields[track.index] = TurningField(field, seconds, heard_turns) if field else None
            sounds.append(field.marks if field else boxes)
    with writing_mp4(path, overwrite, replace(equirectangular(pose=pose), sounds=tuple(sounds))) as container:
        writer = RetakeWriter(container, width, source, stamps, fields)
        with closing(writer.sound):
            yield writer
            writer.finish()
