"""Frames or a video made elsewhere to a tagged 360° MP4."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av

from pantheon360 import limits
from pantheon360.choices import DEFAULT_FPS
from pantheon360.errors import UserError
from pantheon360.events import SILENT, Reporter
from pantheon360.media import images
from pantheon360.media.files import reading
from pantheon360.media.frame_folder import numbered_frames
from pantheon360.media.projection import same_shape
from pantheon360.media.spherical import check_whole
from pantheon360.media.video_out import even_width, writing_mp4, writing_video


def encode(
    folder: Path, output: Path, *, fps: float = DEFAULT_FPS, overwrite: bool = False, report: Reporter = SILENT
) -> None:
    """Encode the numbered PNGs in `folder`."""
    frames = numbered_frames(folder)
    sizes = [(header.width, header.height) for header in map(images.read_header, frames)]
    width, height = sizes[0]
    limits.check(frames[0], width, limits.FRAME_WIDTH, "pixels across")
    if not same_shape(width / height, 2):
        raise UserError(f"{frames[0]}: is {width}x{height}, but a 360° frame is twice as wide as high.")
    for frame, size in zip(frames, sizes, strict=True):
        if size != sizes[0]:
            raise UserError(f"{frame}: is {size[0]}x{size[1]}, but {frames[0].name} is {width}x{height}.")
    with writing_video(output, even_width(width), fps, overwrite) as video, ThreadPoolExecutor(1) as reader:
        upcoming = reader.submit(images.read_colour, frames[0])
        for following in report.track("Encoding", [*frames[1:], None]):
            colour, _ = upcoming.result()
            if following:
                upcoming = reader.submit(images.read_colour, following)
            video.write(colour)


def tag(source: Path, output: Path, *, overwrite: bool = False, report: Reporter = SILENT) -> None:
    """Copy the MP4 `source` with 360° metadata added. Picture and sound are not encoded again."""
    with reading(source, "an MP4 video"):
        check_whole(source)
        original = av.open(str(source.absolute()), format="mp4")
    # Copying only the packets turns fragmented and QuickTime files into ordinary MP4s, and leaves GPS tags behind.
    with original, writing_mp4(output, overwrite) as copy:
        with reading(source, "an MP4 video"):
            if not original.streams.video:
                raise UserError(f"{source}: has no picture.")
            picture = original.streams.video[0]
            width, height = picture.width, picture.height
            streams = {stream: copy.add_stream_from_template(stream) for stream in (picture, *original.streams.audio)}
        for packet in _packets(source, original.demux(*streams)):
            packet.stream = streams[packet.stream]
            copy.mux(packet)
    if not same_shape(width / height, 2):
        report.warning(f"{source.name} is {width}x{height}, not 2:1; players will stretch it all round.")


def _packets(source: Path, demuxed: Iterator[av.Packet]) -> Iterator[av.Packet]:
    with reading(source, "an MP4 video"):
        yield from (packet for packet in demuxed if packet.size)  # each stream ends with an empty one
