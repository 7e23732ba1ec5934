"""360° video files as full spheres, one frame at a time."""

import logging
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from pathlib import Path

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.sidedata.sidedata import Type
from av.stream import Disposition, Stream
from av.video.reformatter import Interpolation, VideoReformatter

from pantheon360 import limits, sphere
from pantheon360.arrays import Array, Bytes, Mask
from pantheon360.choices import Projection
from pantheon360.errors import UserError
from pantheon360.files import reading
from pantheon360.media.conceal import concealed
from pantheon360.media.images import Header, read_mask
from pantheon360.media.photos import mask_beside
from pantheon360.media.primaries import BT2020
from pantheon360.media.projection import (
    Placement,
    check_content,
    check_video_shape,
    find_placement,
    same_shape,
)
from pantheon360.media.transfer import HLG, PQ, Encoding, linear_to_srgb, rolled_off
from pantheon360.media.video.boxes import read_moov
from pantheon360.media.video.orientation import Orientation, read_orientation
from pantheon360.media.video.spherical_tags import Boxes, read_sound_marks

# Naming the demuxer keeps FFmpeg from following a playlist that poses as a video.
DEMUXERS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mp4", ".mkv": "matroska", ".webm": "matroska"}
MOST_MISSING = 0.25  # seconds by which a Matroska file may fall short of its stated length
EQUIRECTANGULAR, CUBE_MAP = 0, 1  # in AVSphericalProjection
SIDE_BY_SIDE, TOP_BOTTOM = 1, 2  # in AVStereo3DType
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


def packets_of(container: InputContainer, *tracks: Stream) -> Iterator[av.Packet]:
    try:
        for packet in container.demux(*tracks):
            if packet.is_corrupt:
                raise ValueError("it is cut short, or its index is damaged")
            yield packet
    except av.error.MemoryError:
        raise ValueError("its index is damaged") from None  # and gives a packet an absurd size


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


def sound_marks_of(path: Path, tracks: list[av.AudioStream]) -> tuple[Boxes, ...]:
    """The spatial audio boxes of each of `tracks`."""
    marks = read_sound_marks(path) if DEMUXERS[path.suffix.lower()] == "mp4" else {}
    return tuple(marks.get(track.id, ()) for track in tracks)


@dataclass(frozen=True)
class Video:
    """A video that is known to be whole, and whose pixels are still on disk."""

    path: Path
    placement: Placement
    width: int  # pixels around the whole sphere
    aspect: float  # of the picture, turned as a player turns it
    count: int  # frames, by the file's index
    rate: Fraction  # frames a second, on average
    time_base: Fraction  # seconds in one unit of a frame's `pts`
    last_duration: int  # of the last frame, in those units
    has_sound: bool
    orientation: Orientation
    shown: Mask | None = None  # the mask beside the file, which covers the turned picture

    @cached_property
    def mask(self) -> Mask | None:
        """True [width/2, width] where the frames show the scene."""
        return None if self.shown is None else self._placed_mask(self.shown)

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
        """sRGB [width/2, width, 3], painted over where it is masked."""
        picture = concealed(self.orientation.turn_picture(_to_srgb(frame)), self.shown)
        return self.orientation.turn_sphere(self.placement.place(picture, cv2.INTER_CUBIC), cv2.INTER_CUBIC)

    def read_mask(self, path: Path) -> Mask:
        """True [width/2, width] where the image `path`, which covers the frames' picture, is white."""
        return self._placed_mask(_read_mask(path, self))

    def grey(self, frame: av.VideoFrame, width: int) -> Bytes:
        """[width/2, width]"""
        size = (width, width if self.placement.stereo else width // 2)
        across, down = size[::-1] if self.orientation.transposed else size
        grey: Array = frame.to_ndarray(
            width=across, height=down, format="gray", interpolation=Interpolation.AREA, threads=1
        )
        grey = sphere.resize(self.placement.place(self.orientation.turn_picture(grey)), width)
        return np.ascontiguousarray(self.orientation.turn_sphere(grey, cv2.INTER_LINEAR))

    def _placed_mask(self, shown: Mask) -> Mask:
        placed = sphere.resize(self.placement.place(shown.view(np.uint8)), self.width, cv2.INTER_NEAREST_EXACT)
        return self.orientation.turn_sphere(placed, cv2.INTER_NEAREST) > 0


def open_video(path: Path, projection: Projection = "auto") -> Video:
    check_video(path)
    with opened(path) as container:
        stream = picture_of(path, container)
        limits.check(path, max(stream.width, stream.height), limits.FRAME_WIDTH, "pixels across")
        if projection == "auto":
            _check_one_picture(path, container)
        index = _index(path, container)
        assert stream.time_base
        rate = stream.average_rate or stream.guessed_rate or Fraction(1)
        time_base, has_sound = stream.time_base, bool(container.streams.audio)
        last_duration = index[-1][1] or round(1 / (rate * time_base))
        pixel_aspect = float(stream.sample_aspect_ratio or 1)
    with opened(path) as container:
        first = next(container.decode(video=0))
        orientation = read_orientation(first)
        width, height = (first.height, first.width) if orientation.transposed else (first.width, first.height)
        shown_aspect = width / height * (1 / pixel_aspect if orientation.transposed else pixel_aspect)
        if projection == "auto":
            projection = _stated_projection(path, first, width / height, shown_aspect)
    facts = width, width / height, len(index), rate, time_base, last_duration, has_sound, orientation
    video = Video(path, Placement(), *facts)
    # The first frame is often black.
    middle = orientation.turn_picture(video.frame_at(index[len(index) // 2][0]).to_ndarray(format="rgb24"))
    if projection == "auto":
        check_video_shape(path, middle, width / height)
    placement = find_placement(path, Header(width, height), projection)
    check_content(path, middle, placement)
    shown = _read_mask(mask_path, video) if (mask_path := mask_beside(path)) else None
    return replace(video, placement=placement, width=placement.sphere_width(width), shown=shown)


def _to_srgb(frame: av.VideoFrame) -> Bytes:
    """[H, W, 3]. PyAV converts the colour matrix only. HDR's curve is fixed, so that brightness does not pump."""
    if frame.color_trc in (PQ, HLG):
        levels = np.asarray(frame.to_ndarray(format="rgb48le"), np.uint16)
        return linear_to_srgb(rolled_off(Encoding(frame.color_trc, BT2020).to_light(levels)))
    # The frame's own converter would keep its buffers for as long as the frame is held.
    return np.asarray(VideoReformatter().reformat(frame, format="rgb24", interpolation=EXACT).to_ndarray(), np.uint8)


def _read_mask(path: Path, video: Video) -> Mask:
    mask = read_mask(path)
    if not same_shape(mask.shape[1] / len(mask), video.aspect):
        raise UserError(f"{path}: has another shape than {video.path.name}. It must cover the same picture.")
    return mask


def _check_one_picture(path: Path, container: InputContainer) -> None:
    first, *others = container.streams.video
    twins = [each for each in others if each.codec_context and (each.width, each.height) == (first.width, first.height)]
    if any(not each.disposition & Disposition.attached_pic for each in twins):
        raise UserError(
            f"{path}: has two pictures, one for each lens, as GoPro's and Insta360's own files do. Stitch it in the "
            "camera's app and export it as equirectangular."
        )


def _stated_projection(path: Path, frame: av.VideoFrame, aspect: float, shown_aspect: float) -> Projection:
    """What the file's spherical metadata or its pixels' shape say, where its size alone would mislead."""
    # Each of FFmpeg's two structures begins with its kind.
    mapping, eyes = (
        struct.unpack_from("i", bytes(frame.side_data[kind]))[0] if kind in frame.side_data else None
        for kind in (Type.SPHERICAL, Type.STEREO3D)
    )
    if mapping not in (None, EQUIRECTANGULAR) or eyes == SIDE_BY_SIDE:
        marked = {None: "side-by-side stereo", EQUIRECTANGULAR: "side-by-side stereo", CUBE_MAP: "a cube map"}
        raise UserError(
            f"{path}: is marked as {marked.get(mapping, 'a part of a sphere, such as VR180')}. Export it as a full "
            "equirectangular sphere. Only if the mark is wrong, pass --projection sphere."
        )
    if mapping is not None and eyes == TOP_BOTTOM:
        return "top-bottom"
    if same_shape(aspect, 1) or same_shape(aspect, 2):
        return "auto"
    return "sphere" if mapping is not None or same_shape(shown_aspect, 2) else "auto"


def _index(path: Path, container: InputContainer) -> list[tuple[int, int]]:
    """Every frame's `pts` and duration, ascending, without decoding any."""
    stamps, end = [], 0.0
    for packet in packets_of(container):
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
