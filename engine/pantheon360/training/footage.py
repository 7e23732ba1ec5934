"""Cutting a video or a transforms.json into clips, and finding their poses and depth."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats
from pantheon360.diffusion.stage import BARE_DEPTH, Stage
from pantheon360.evaluation.clips import Clip
from pantheon360.events import SILENT
from pantheon360.footage.key_frames import SPACING
from pantheon360.footage.odometry import follow_camera
from pantheon360.media.photos import Photo, mask_beside
from pantheon360.media.video.read import Video, is_video, open_video
from pantheon360.pixels import Pixels
from pantheon360.reconstruct.build import build_cache
from pantheon360.reconstruct.inputs import Inputs, gather_inputs
from pantheon360.training import filters
from pantheon360.training.curation import Curation
from pantheon360.training.filters import Rejected, rejecting
from pantheon360.training.pairs import cache_width


@dataclass(frozen=True, kw_only=True)
class Excerpt(Video):
    """`count` frames of a video."""

    start: int  # the first one's `pts`

    def frames(self, start: int | None = None) -> Iterator[av.VideoFrame]:
        return islice(super().frames(self.start if start is None else start), self.count)


def open_source(file: Path, curation: Curation) -> "VideoSource | PosedSource":
    source = VideoSource(file, curation) if is_video(file) else PosedSource(file, curation)
    if not source.count:
        raise Rejected("length", f"It is shorter than one clip of {curation.frames} frames.")
    return source


class VideoSource:
    def __init__(self, file: Path, curation: Curation) -> None:
        with rejecting("broken"):
            self.video = open_video(file, "sphere")
            self.start = next(self.video.frames()).pts or 0
            mask = mask_beside(file)
            self.mask = self.video.read_mask(mask) if mask else None
        if curation.projection != "sphere":
            with rejecting("projection"):  # the file is readable, so it can now fail only for what it shows
                self.video = open_video(file, curation.projection)
        self.curation, self.stride = curation, max(1, round(self.video.rate / curation.fps))
        self.count = (self.video.count + self.stride - 1) // (self.stride * curation.frames)

    def title(self, number: int) -> str:
        return f"from {float(number * self.stride * self.curation.frames / self.video.rate):.1f} s"

    def clip(self, number: int) -> Clip:
        video, frames, stride = self.video, self.curation.frames, self.stride
        start = self.start + int(number * frames * stride / video.rate / video.time_base)
        excerpt = Excerpt(**{**vars(video), "count": (frames - 1) * stride + 1}, start=start)
        with rejecting("broken"):
            sampled = islice(excerpt.frames(), 0, None, stride)
            pixels = [_reduced(Pixels(video.colour(frame), self.mask), self.curation) for frame in sampled]
        if len(pixels) < frames:
            raise Rejected("length", f"The video ends after {len(pixels)} of its {frames} frames.")
        pictures = _screened(video.path, pixels, self.curation)
        trajectory = follow_camera(excerpt, SILENT)
        if trajectory.lost.any():
            raise Rejected("poses", f"The camera cannot be followed at {trajectory.seconds[trajectory.lost][0]:.1f} s.")
        poses = trajectory.poses[::stride].copy()
        poses[:, :3, 3] *= BARE_DEPTH * np.median(trajectory.typical)  # a video has no scale, so give it a likely one
        travel = _travel(poses) / BARE_DEPTH
        if self.curation.applies("baseline"):
            filters.check_baseline(travel)
        return _annotated(pictures, pixels, poses, SPACING / max(travel, 1e-9), self.curation)


class PosedSource:
    def __init__(self, file: Path, curation: Curation) -> None:
        with rejecting("broken"):
            self.photos = gather_inputs([file], projection=curation.projection).photos
        if unposed := [photo.name for photo in self.photos if photo.pose is None]:
            raise Rejected("poses", f"{unposed[0]} has no transform_matrix, and every frame of a clip needs one.")
        self.file, self.curation, self.count = file, curation, len(self.photos) // curation.frames

    def title(self, number: int) -> str:
        return f"from frame {number * self.curation.frames}"

    def clip(self, number: int) -> Clip:
        photos = self.photos[number * self.curation.frames :][: self.curation.frames]
        with rejecting("broken"):
            pixels = [_reduced(photo.read(), self.curation) for photo in photos]
        pictures, poses = _screened(self.file, pixels, self.curation), np.array([photo.pose for photo in photos])
        clip = _annotated(pictures, pixels, poses, 1, self.curation)
        if self.curation.applies("baseline"):
            filters.check_baseline(_travel(poses) / Stage(clip.cache, 64).depth_at(poses[0]))
        return clip


def _reduced(pixels: Pixels, curation: Curation) -> Pixels:
    width, distance = cache_width(curation.width), pixels.distance
    mask = None if pixels.mask is None else sphere.resize_mask(pixels.mask, width)
    distance = None if distance is None else sphere.resize(distance, width, cv2.INTER_NEAREST_EXACT)
    enlarging = pixels.photo.shape[1] < width
    return Pixels(sphere.resize(pixels.photo, width, cv2.INTER_CUBIC if enlarging else cv2.INTER_AREA), mask, distance)


def _screened(source: Path, pixels: Sequence[Pixels], curation: Curation) -> Bytes:
    """The true frames [T, H, W, 3], if they pass the filters that need no poses."""
    pictures = np.stack([sphere.resize(each.photo, curation.width) for each in pixels])
    if curation.applies("projection"):
        filters.check_projection(source, pictures)
    if curation.applies("motion"):
        filters.check_motion(pictures)
    if curation.applies("overlay"):
        filters.check_overlay(pictures)
    return pictures


def _travel(poses: Floats) -> float:
    return float(np.linalg.norm(np.ptp(poses[:, :3, 3], axis=0)))


def _annotated(pictures: Bytes, pixels: Sequence[Pixels], poses: Floats, reach: float, curation: Curation) -> Clip:
    """An end frame without depth is matched against a frame further in, by at most the share `reach` of the clip."""
    last = len(poses) - 1
    step = max(1, round(last * min(reach, 1 / 3)))
    given = all(pixels[end].distance is not None for end in (0, last))
    photos = [
        Photo(
            f"frame {i}",
            pixels[i].photo.shape[1],
            partial(pixels.__getitem__, i),
            poses[i],
            pixels[i].distance is not None,
        )
        for i in sorted({0, last} if given else {0, step, last - step, last})
    ]
    with rejecting("poses"):
        cache = build_cache(Inputs(photos), reconstructor=curation.reconstructor)
    cache = replace(cache, views=[view for view in cache.views if view.name in (photos[0].name, photos[-1].name)])
    if len(cache.views) < 2:
        raise Rejected("poses", "The reconstruction left out its first or last frame.")
    if curation.applies("points"):
        filters.check_points(cache)
    return Clip(pictures, poses, cache)
