"""360° video files as full spheres, one frame at a time."""

import logging
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.sidedata.sidedata import Type
from av.video.reformatter import Interpolation, VideoReformatter

from pantheon360 import limits, sphere
from pantheon360.arrays import Bytes, Mask
from pantheon360.choices import Projection
from pantheon360.errors import UserError
from pantheon360.files import reading
from pantheon360.media.images import Header, read_mask
from pantheon360.media.projection import OVERRIDE, Placement, check_content, find_placement, same_shape
from pantheon360.media.video.boxes import read_moov
from pantheon360.media.video.hdr import is_hdr, to_srgb

# Naming the demuxer keeps FFmpeg from following a playlist that poses as a video.
DEMUXERS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mp4", ".mkv": "matroska", ".webm": "matroska"}
MOST_MISSING = 0.25  # seconds by which a Matroska file may fall short of its stated length
EQUIRECTANGULAR, SIDE_BY_SIDE, TOP_BOTTOM = 0, 1, 2  # in AVSphericalProjection and AVStereo3DType
# The default conversion rounds down, which darkens the picture by about a level.
EXACT = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT


def is_video(path: Path) -> bool:
    return path.suffix.lower() in DEMUXERS


@contextmanager
def opened(path: Path) -> Iterator[InputContainer]:
    with reading(path, "a video"):
        name, demuxer = str(path.absolute()), DEMUXERS[path.suffix.lower()]
        try:
            container = av.open(name, "r", demuxer, metadata_errors="ignore")
        except av.error.MemoryError:
            raise ValueError("its index is damaged") from None  # and states an absurd size
        with container:
            yield container


def check_video(path: Path) -> None:
    if not is_video(path):
        raise UserError(f"{path}: is not a video ({', '.join(DEMUXERS)}). Export an equirectangular MP4.")
    if DEMUXERS[path.suffix.lower()] == "mp4":
        read_moov(path)


def picture_of(path: Path, container: InputContainer) -> av.VideoStream:
    if not container.streams.video:
        raise UserError(f"{path}: has no picture.")
    if container.streams.video[0].codec_context is None:
        raise UserError(f"{path}: its picture is in a format that cannot be decoded. Export it as H.264 or H.265.")
    return container.streams.video[0]


def sounds_of(path: Path, container: InputContainer) -> list[av.AudioStream]:
    """Phones add a spatial track that FFmpeg does not know to the ordinary one."""
    known = [track for track in container.streams.audio if track.codec_context is not None]
    if len(known) < len(container.streams.audio):
        logging.getLogger(__package__).warning(f"{path.name}: leaving out a sound track of an unknown format.")
    return known


@dataclass(frozen=True)
class Video:
    """A video that is known to be whole, and whose pixels are still on disk."""

    path: Path
    placement: Placement
    width: int  # pixels around the whole sphere
    aspect: float  # of the stored picture
    count: int  # frames, by the file's index
    rate: Fraction  # frames a second, on average
    time_base: Fraction  # seconds in one unit of a frame's `pts`
    last_duration: int  # of the last frame, in those units
    has_sound: bool

    def frames(self, start: int | None = None) -> Iterator[av.VideoFrame]:
        """In the order shown, from the `pts` `start` on."""
        with opened(self.path) as container:
            stream = container.streams.video[0]
            stream.thread_type = "AUTO"
            if start is not None:
                container.seek(start, stream=stream)
            for frame in container.decode(stream):
                if frame.pts is None:
                    raise ValueError("a frame has no time")
                if frame.is_corrupt:
                    raise ValueError(f"the picture is damaged at {frame.time:.1f} s")
                if start is None or frame.pts >= start:
                    start = frame.pts + 1
                    yield frame

    def frame_at(self, pts: int) -> av.VideoFrame:
        with reading(self.path, "a video"):
            return next(self.frames(pts))

    def colour(self, frame: av.VideoFrame) -> Bytes:
        """sRGB [width/2, width, 3]."""
        if is_hdr(frame):
            return self.placement.place(to_srgb(frame), cv2.INTER_CUBIC)
        # The frame's own converter would keep its buffers for as long as the frame is held.
        rgb = VideoReformatter().reformat(frame, format="rgb24", interpolation=EXACT)
        return self.placement.place(rgb.to_ndarray(), cv2.INTER_CUBIC)

    def read_mask(self, path: Path) -> Mask:
        """True [width/2, width] where the image `path`, which covers the frames' picture, is white."""
        mask = read_mask(path)
        if not same_shape(mask.shape[1] / len(mask), self.aspect):
            raise UserError(f"{path}: has another shape than {self.path.name}. It must cover the same picture.")
        return sphere.resize(self.placement.place(mask.view(np.uint8)), self.width, cv2.INTER_NEAREST_EXACT) > 0

    def grey(self, frame: av.VideoFrame, width: int) -> Bytes:
        """[width/2, width]"""
        height = width if self.placement.stereo else width // 2
        grey = frame.to_ndarray(width=width, height=height, format="gray", interpolation=Interpolation.AREA, threads=1)
        return np.ascontiguousarray(sphere.resize(self.placement.place(grey), width))


def open_video(path: Path, projection: Projection = "auto") -> Video:
    check_video(path)
    with opened(path) as container:
        stream = picture_of(path, container)
        limits.check(path, max(stream.width, stream.height), limits.FRAME_WIDTH, "pixels across")
        if projection == "auto":
            projection = _stated_projection(path)
        placement = find_placement(path, Header(stream.width, stream.height), projection)
        index = _index(path, container)
        assert stream.time_base
        rate = stream.average_rate or stream.guessed_rate or Fraction(1)
        width, has_sound = placement.sphere_width(stream.width), bool(container.streams.audio)
        last_duration = index[-1][1] or round(1 / (rate * stream.time_base))
        aspect = stream.width / stream.height
        video = Video(path, placement, width, aspect, len(index), rate, stream.time_base, last_duration, has_sound)
    # The first frame is often black.
    middle = video.frame_at(index[len(index) // 2][0])
    check_content(path, np.asarray(middle.to_ndarray(format="rgb24"), np.uint8), placement)
    return video


def _stated_projection(path: Path) -> Projection:
    """What the file's spherical metadata says, where its shape alone would mislead."""
    with opened(path) as container:
        frame = next(container.decode(video=0))
    # Each of FFmpeg's two structures begins with its kind.
    mapping, eyes = (
        struct.unpack_from("i", bytes(frame.side_data[kind]))[0] if kind in frame.side_data else None
        for kind in (Type.SPHERICAL, Type.STEREO3D)
    )
    if mapping not in (None, EQUIRECTANGULAR) or eyes == SIDE_BY_SIDE:
        raise UserError(
            f"{path}: is marked as a cube map, a part of a sphere or side-by-side stereo. Export it as a full "
            f"equirectangular sphere. {OVERRIDE}"
        )
    if mapping is None or same_shape(frame.width / frame.height, 1):
        return "auto"
    return "top-bottom" if eyes == TOP_BOTTOM else "auto" if same_shape(frame.width / frame.height, 2) else "sphere"


def _index(path: Path, container: InputContainer) -> list[tuple[int, int]]:
    """Every frame's `pts` and duration, ascending, without decoding any."""
    stamps, end = [], 0.0
    for packet in container.demux():
        if packet.pts is None or packet.is_discard:
            continue
        end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        if packet.stream is container.streams.video[0]:
            stamps.append((packet.pts, packet.duration or 0))
            limits.check(path, len(stamps), limits.FRAMES, "frames")
    if not stamps:
        raise UserError(f"{path}: has no frames.")
    stated = (container.duration or 0) / av.time_base
    if DEMUXERS[path.suffix.lower()] == "matroska" and end < stated - MOST_MISSING:
        raise ValueError(f"it is cut short, at {end:.1f} of {stated:.1f} s")
    return sorted(stamps)
