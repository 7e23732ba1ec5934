"""Frames or a video made elsewhere to a tagged 360° MP4."""

from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import av
from av.container import OutputContainer
from av.stream import Stream

from pantheon360 import limits
from pantheon360.choices import DEFAULT_FPS
from pantheon360.errors import UserError
from pantheon360.events import SILENT, Reporter
from pantheon360.media import images
from pantheon360.media.frame_folder import numbered_frames
from pantheon360.media.projection import SMALLEST_WIDTH, same_shape
from pantheon360.media.video.read import check_video, opened, picture_of, sounds_of
from pantheon360.media.video.write import even_width, writing_mp4, writing_video


def encode(
    folder: Path, output: Path, *, fps: float = DEFAULT_FPS, overwrite: bool = False, report: Reporter = SILENT
) -> None:
    """Encode the numbered PNGs in `folder`."""
    frames = numbered_frames(folder)
    sizes = [(header.width, header.height) for header in map(images.read_header, frames)]
    width, height = sizes[0]
    limits.check(frames[0], width, limits.FRAME_WIDTH, "pixels across")
    if width < SMALLEST_WIDTH:
        raise UserError(f"{frames[0]}: at {width}x{height} it is too small to be a 360° frame.")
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
    """Copy the video `source` into an MP4 with 360° metadata. Picture and sound are not encoded again."""
    if source.suffix.lower() in (".mkv", ".webm"):
        raise UserError(f"{source}: only MP4, M4V and MOV files can be tagged. Export it as an MP4.")
    check_video(source)
    # Copying only the packets turns fragmented and QuickTime files into ordinary MP4s, and leaves GPS tags behind.
    with writing_mp4(output, overwrite) as copy, closing(_packets(source, copy, report)) as packets:
        try:
            for packet in packets:
                copy.mux(packet)
        except av.error.ArgumentError:
            raise UserError(f"{source}: its timing or its tracks do not fit an MP4. Export it again.") from None


def _packets(source: Path, copy: OutputContainer, report: Reporter) -> Generator[av.Packet, None, None]:
    """The picture and sound of `source`, for streams that are added to `copy`."""
    with opened(source) as original:
        picture = picture_of(source, original)
        tracks: list[Stream] = [picture, *sounds_of(source, original)]
        try:
            streams = {track: copy.add_stream_from_template(track) for track in tracks}
        except ValueError as error:
            raise UserError(f"{source}: cannot be copied ({error}). Export it as H.264 or H.265 with AAC.") from None
        if not same_shape(picture.width / max(picture.height, 1), 2):
            size = f"{picture.width}x{picture.height}"
            report.warning(f"{source.name} is {size}, not 2:1; players will stretch it all round.")
        for packet in original.demux(*tracks):
            if packet.size:  # each stream ends with an empty one
                packet.stream = streams[packet.stream]
                yield packet
