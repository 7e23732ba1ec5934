"""An MP4 that can be interrupted and continued.

It is encoded in pieces, which wait in a hidden folder until the last is done. Each piece has an encoder of its own, so
the video is the same however often its job was stopped.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from fractions import Fraction
from pathlib import Path

import av
from av.container import OutputContainer

from pantheon360.arrays import Bytes
from pantheon360.choices import Quality
from pantheon360.files import inside, locked, partial_of, remove, replacing
from pantheon360.media.camera import Camera
from pantheon360.media.frame_folder import RECORD, Take, earlier_take
from pantheon360.media.video.read import opened
from pantheon360.media.video.soundtrack import Music, Soundtrack
from pantheon360.media.video.spherical_tags import VIEW_MARKS
from pantheon360.media.video.write import (
    HEVC_TAG,
    VideoWriter,
    check_video_output,
    key_frame_interval,
    needs_hevc,
    tagging,
)


class ResumableVideo:
    def __init__(self, folder: Path, take: Take, camera: Camera, rate: Fraction, quality: Quality) -> None:
        self.folder, self.take, self._camera, self._rate = folder, take, camera, rate
        self._quality: Quality = quality
        self._length = key_frame_interval(rate)  # frames in a piece
        self._starts = range(0, take.count, self._length)
        earlier = earlier_take(folder)
        if earlier and earlier.is_same(take):
            missing = next((start for start in self._starts if not self._piece(start).is_file()), take.count)
            take.unseen = earlier.unseen[:missing]
        else:
            self.clear()
        self._written = len(take.unseen)
        self.open_piece = ExitStack()

    def write(self, colour: Bytes) -> None:
        """Append sRGB [H, W, 3]."""
        if self._written % self._length == 0:
            partial = self.open_piece.enter_context(replacing(self._piece(self._written)))
            container = self.open_piece.enter_context(av.open(str(partial.absolute()), "w", "mp4"))
            self._writer = VideoWriter(container, self._camera, self._rate, self._quality)
        self._writer.write(colour)
        self._written += 1
        if self._ends_a_piece(self._written):
            with self.open_piece:
                self._writer.finish()

    def record(self, unseen: list[float]) -> None:
        """Count the first `len(unseen)` frames as finished, once they are all in whole pieces."""
        if self._ends_a_piece(len(unseen)):
            self.take.record(self.folder, list(unseen))

    def join(self, container: OutputContainer, music: Music | None) -> None:
        for start in self._starts:
            with opened(self._piece(start)) as piece:
                packets = [packet for packet in piece.demux() if packet.size]
                if not start:
                    stream = container.add_stream_from_template(piece.streams.video[0])
                    if needs_hevc(self._camera, self._rate):
                        stream.codec_context.codec_tag = HEVC_TAG
                    soundtrack = Soundtrack(container, music) if music else None
                    step, first_dts = round(1 / (self._rate * packets[0].time_base)), packets[0].dts or 0
            for number, packet in enumerate(packets, start):
                assert packet.pts is not None
                # A very short piece is decoded with less of a lead, which would lower the stated frame rate.
                packet.stream, packet.pts, packet.dts = stream, packet.pts + start * step, first_dts + number * step
                container.mux(packet)
            if soundtrack:
                container.mux(soundtrack.packets_until(float((start + self._length) / self._rate)))
        if soundtrack:
            container.mux(soundtrack.last_packets())

    def clear(self) -> None:
        record = self.folder / RECORD
        for path in (record, partial_of(record), *self.folder.glob("piece-*.mp4"), *self.folder.glob(".piece-*")):
            remove(path)
        with suppress(OSError):  # it is not there, or holds something else
            self.folder.rmdir()

    def _piece(self, start: int) -> Path:
        return self.folder / f"piece-{start:05}.mp4"

    def _ends_a_piece(self, frames: int) -> bool:
        return frames % self._length == 0 or frames == self.take.count


@contextmanager
def writing_resumable(
    path: Path, take: Take, camera: Camera, rate: Fraction, overwrite: bool, quality: Quality, music: Music | None
) -> Iterator[ResumableVideo]:
    """Encode the frames of `take` that the video's record does not count yet. `path` appears when the block ends."""
    with locked(path):
        check_video_output(path, overwrite)
        video = ResumableVideo(inside(path.parent, f".{path.name}.pieces"), take, camera, rate, quality)
        try:
            with video.open_piece:
                yield video
        except BaseException:
            if not take.unseen:
                video.clear()
            raise
        # Windows will not replace a video that a player has open, and the pieces then spare a second render.
        with replacing(path) as tagged, tagging(tagged, VIEW_MARKS[camera.view]) as container:
            video.join(container, music)
        video.clear()
