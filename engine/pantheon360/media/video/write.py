"""Frames to an MP4 that tells players how to show it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import av
from av.container import OutputContainer
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc

from pantheon360.arrays import Bytes
from pantheon360.choices import Quality
from pantheon360.errors import UserError
from pantheon360.files import check_replaceable, locked, partial_of, remove, replacing
from pantheon360.media.camera import ASPECTS, Camera
from pantheon360.media.video.soundtrack import Music, Soundtrack
from pantheon360.media.video.spherical_tags import VIEW_MARKS, Marks, is_tagged_by_us, write_tagged

# The preset and the rate factor. With x264, superfast at 20 is as faithful as veryfast at 18, in 60% of the time.
QUALITIES = {"low": ("veryfast", 27), "standard": ("superfast", 20), "high": ("fast", 15)}
# A camera on a path makes no cuts or flashes to search for. That saves a quarter of the time for 0.2 dB at 50 dB.
STEADY_SHOT = "scenecut=0:b-adapt=0:weightp=0:partitions=none"
# H.264 level 5.1, which is as far as common players go, in macroblocks: in a frame, in a second and along a side.
MOST_BLOCKS, MOST_BLOCK_RATE, MOST_BLOCKS_ALONG = 36_864, 983_040, 543
HEVC_TAG = "hvc1"  # Apple's players refuse FFmpeg's default, hev1
KEY_FRAME_SECONDS = 2
REORDER_DELAY = 2  # frames by which the encoders' decoding times lead


def is_video_name(path: Path) -> bool:
    return path.suffix.lower() in (".mp4", ".m4v")


def even_width(width: int) -> int:
    """The nearest width at which a 2:1 frame has the even sides that 4:2:0 video needs."""
    return 4 * round(width / 4)


def encodable(camera: Camera) -> Camera:
    """`camera` at the nearest size that 4:2:0 video can have."""
    if camera.flat:
        return replace(camera, width=camera.width + camera.width % 2, height=camera.height + camera.height % 2)
    width = even_width(camera.width)
    return replace(camera, width=width, height=round(width / ASPECTS[camera.view]))


def needs_hevc(camera: Camera, rate: Fraction) -> bool:
    rows, columns = (-(-side // 16) for side in camera.shape)
    blocks = rows * columns
    return blocks > MOST_BLOCKS or blocks * rate > MOST_BLOCK_RATE or max(rows, columns) > MOST_BLOCKS_ALONG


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
    def __init__(
        self,
        container: OutputContainer,
        camera: Camera | int,
        rate: Fraction,
        quality: Quality = "standard",
        music: Music | None = None,
    ) -> None:
        self.container, self.camera, self._rate = container, Camera.of(camera), rate
        options = {"preset": QUALITIES[quality][0], "crf": str(QUALITIES[quality][1])}
        if needs_hevc(self.camera, rate):
            self.stream = container.add_stream("libx265", rate, options | {"x265-params": "log-level=none"})
            self.stream.codec_context.codec_tag = HEVC_TAG
        else:
            shortcuts = {"x264-params": STEADY_SHOT} if quality == "standard" else {}
            self.stream = container.add_stream("libx264", rate, options | shortcuts)
        self.stream.width, self.stream.height, self.stream.pix_fmt = self.camera.width, self.camera.height, "yuv420p"
        codec = self.stream.codec_context
        codec.colorspace, codec.color_range = Colorspace.ITU709, ColorRange.MPEG
        codec.color_primaries, codec.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
        codec.gop_size = key_frame_interval(rate)
        codec.thread_type = "FRAME"  # PyAV's default, slices, compresses worse
        self._soundtrack, self._written = Soundtrack(container, music) if music else None, 0
        self._failure: Exception | None = None

    def write(self, colour: Bytes) -> None:
        """Append sRGB [H, W, 3], scaled to the video's size if it has another."""
        self.mux(self.encoded(self.converted(colour)))
        if self._soundtrack:
            self.mux(self._soundtrack.packets_until(float(self._written / self._rate)))

    def finish(self) -> None:
        self.mux(self.last_packets())
        if self._soundtrack:
            self.mux(self._soundtrack.last_packets())

    def encoded(self, frame: av.VideoFrame) -> list[av.Packet]:
        self._written += 1
        return self.stream.encode(frame)

    def last_packets(self) -> list[av.Packet]:
        packets = self.stream.encode()
        if self._written <= REORDER_DELAY:
            # In so short a clip x265 takes the decoding times from uninitialised memory. No frame is reordered in it.
            for packet in packets:
                packet.dts = packet.pts
        return packets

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
def tagging(path: Path, marks: Marks = VIEW_MARKS["sphere"]) -> Iterator[OutputContainer]:
    """When the block ends, `path` is written as a tagged MP4 of what the container was given."""
    untagged = partial_of(path)
    try:
        remove(untagged)
        # An absolute name, so that FFmpeg takes no part of it for a protocol.
        with av.open(str(untagged.absolute()), "w", "mp4", options={"movflags": "faststart"}) as container:
            yield container
        write_tagged(untagged, path, marks)
    finally:
        remove(untagged)


@contextmanager
def writing_mp4(path: Path, overwrite: bool = False, marks: Marks = VIEW_MARKS["sphere"]) -> Iterator[OutputContainer]:
    """`path` appears, tagged, when the block ends without an error."""
    with locked(path), replacing(path) as tagged:
        check_video_output(path, overwrite)
        with tagging(tagged, marks) as container:
            yield container


@contextmanager
def writing_video(
    path: Path,
    camera: Camera | int,
    fps: float,
    overwrite: bool = False,
    quality: Quality = "standard",
    music: Music | None = None,
) -> Iterator[VideoWriter]:
    """Encode into a tagged MP4. `camera` is `encodable`."""
    with writing_mp4(path, overwrite, VIEW_MARKS[Camera.of(camera).view]) as container:
        writer = VideoWriter(container, camera, frame_rate(fps), quality, music)
        yield writer
        writer.finish()
