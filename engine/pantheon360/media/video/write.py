"""Frames to an H.264 MP4 that players show as a 360° video."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
from av.container import OutputContainer
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc

from pantheon360.arrays import Bytes
from pantheon360.errors import UserError
from pantheon360.files import check_replaceable, locked, partial_of, replacing
from pantheon360.media.video.spherical_tags import is_tagged_by_us, write_tagged

X264_OPTIONS = {"preset": "superfast", "crf": "20"}  # as faithful as veryfast at 18, in 60% of the time
KEY_FRAME_SECONDS = 2


def is_video_name(path: Path) -> bool:
    return path.suffix.lower() == ".mp4"


def even_width(width: int) -> int:
    """The nearest width at which a 2:1 frame has the even sides that 4:2:0 video needs."""
    return 4 * round(width / 4)


def frame_rate(fps: float) -> Fraction:
    """`fps` as a fraction; 23.976, 29.97 and their kin become the exact NTSC rates."""
    if not 0.1 <= fps <= 1000:
        raise UserError(f"--fps is {fps}; it must lie between 0.1 and 1000.")
    ntsc = Fraction(round(fps) * 1000, 1001)
    return ntsc if fps > 20 and abs(ntsc - fps) < 0.005 else Fraction(fps).limit_denominator(1000)


def key_frame_interval(rate: Fraction) -> int:
    """The most frames from one key frame to the next."""
    return max(1, round(KEY_FRAME_SECONDS * rate))


def check_video_output(path: Path, overwrite: bool) -> None:
    if not is_video_name(path):
        raise UserError(f"{path}: a video's name must end in .mp4.")
    check_replaceable(path, overwrite, is_tagged_by_us)


class VideoWriter:
    def __init__(self, container: OutputContainer, width: int, rate: Fraction) -> None:
        self.container = container
        self.stream = container.add_stream("libx264", rate, X264_OPTIONS)
        self.stream.width, self.stream.height, self.stream.pix_fmt = width, width // 2, "yuv420p"
        codec = self.stream.codec_context
        codec.colorspace, codec.color_range = Colorspace.ITU709, ColorRange.MPEG
        codec.color_primaries, codec.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
        codec.gop_size = key_frame_interval(rate)
        codec.thread_type = "FRAME"  # PyAV's default, slices, compresses worse
        self._failure: Exception | None = None

    def write(self, colour: Bytes) -> None:
        """Append sRGB [H, W, 3], scaled to the video's size if it has another."""
        self.mux(self.stream.encode(self.converted(colour)))

    def finish(self) -> None:
        self.mux(self.stream.encode())

    def mux(self, packets: Sequence[av.Packet]) -> None:
        # After a failed write, the next one crashes FFmpeg's muxer. Frames that were queued would make it.
        if self._failure:
            raise self._failure
        try:
            self.container.mux(packets)
        except av.FFmpegError as error:
            self._failure = error
            raise

    def converted(self, colour: Bytes) -> av.VideoFrame:
        # Left to itself, PyAV converts with the BT.601 matrix whatever the stream's tags say.
        return av.VideoFrame.from_numpy_buffer(colour, "rgb24").reformat(
            self.stream.width,
            self.stream.height,
            "yuv420p",
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
        )


@contextmanager
def tagging(path: Path) -> Iterator[OutputContainer]:
    """When the block ends, `path` is written as a tagged MP4 of what the container was given."""
    untagged = partial_of(path)
    try:
        untagged.unlink(missing_ok=True)
        # An absolute name, so that FFmpeg takes no part of it for a protocol.
        with av.open(str(untagged.absolute()), "w", "mp4", options={"movflags": "faststart"}) as container:
            yield container
        write_tagged(untagged, path)
    finally:
        untagged.unlink(missing_ok=True)


@contextmanager
def writing_mp4(path: Path, overwrite: bool = False) -> Iterator[OutputContainer]:
    """`path` appears, tagged, when the block ends without an error."""
    with locked(path), replacing(path) as tagged:
        check_video_output(path, overwrite)
        with tagging(tagged) as container:
            yield container


@contextmanager
def writing_video(path: Path, width: int, fps: float, overwrite: bool = False) -> Iterator[VideoWriter]:
    """Encode into a tagged MP4. `width` is a multiple of 4."""
    with writing_mp4(path, overwrite) as container:
        writer = VideoWriter(container, width, frame_rate(fps))
        yield writer
        writer.finish()
