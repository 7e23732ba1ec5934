"""Frames to score, and their truth, from a video, a transforms.json or a folder of numbered PNGs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from pydantic import Field

from pantheon360 import limits, sphere
from pantheon360.arrays import Floats
from pantheon360.cache.model import Cache
from pantheon360.errors import UserError
from pantheon360.evaluation.scores import Truth
from pantheon360.evaluation.warping import inverse_with_fills
from pantheon360.media import images, transforms
from pantheon360.media.frame_folder import numbered_frames
from pantheon360.media.photos import DepthFiles, open_photo
from pantheon360.media.projection import same_shape
from pantheon360.media.video.read import is_video, open_video
from pantheon360.pixels import Pixels
from pantheon360.render.warp import CacheWarper


@dataclass(frozen=True)
class Frames:
    count: int
    width: int  # pixels
    poses: Floats | None  # [N, 4, 4]
    read: Callable[[], Iterator[Pixels]]


class _PosedPhoto(transforms.Posed, transforms.PhotoFiles):
    pass


class _Listed(transforms.PhotoSet):
    frames: list[_PosedPhoto] = Field(min_length=1, max_length=limits.FRAMES)  # type: ignore[assignment]


def open_frames(path: Path) -> Frames:
    """They are taken to be spheres, since a bad seam would make them pass for ordinary photos."""
    if is_video(path):
        video = open_video(path, "sphere")
        _check_shape(path, video.aspect)
        return Frames(video.count, video.width, None, lambda: (Pixels(video.colour(each)) for each in video.frames()))
    files: list[tuple[Path, DepthFiles | None]]  # each picture, and its depth
    listing = path / transforms.FILE_NAME if path.is_dir() else path
    if path.is_dir() and (not listing.exists() or transforms.has_key(listing, transforms.PATH_KEY)):
        files, poses = [(file, None) for file in numbered_frames(path)], None
    else:
        listed, beside = transforms.parse(listing, transforms.read_json(listing), _Listed), listing.parent
        units = listed.depth_unit_scale_factor, listed.integer_depth_scale
        poses = np.array([frame.pose for frame in listed.frames])
        files = [
            (beside / each.file_path, DepthFiles(beside / depth, None, *units) if depth else None)
            for each in listed.frames
            for depth in [each.depth_file_path]
        ]
    photos = [open_photo(file, "sphere", None, depth) for file, depth in files]
    for file, _ in files:
        header = images.read_header(file)
        _check_shape(file, header.width / header.height)
    return Frames(len(photos), photos[0].width, poses, lambda: (photo.read() for photo in photos))


def _check_shape(file: Path, aspect: float) -> None:
    if not same_shape(aspect, 2):
        raise UserError(f"{file}: is {aspect:.2f}:1, but a 360° frame is 2:1.")


def truths(truth: Frames, width: int, cache: Cache | None, poses: Floats | None) -> Iterator[Truth]:
    """At `width`. A `cache`, with the frames' `poses` [N, 4, 4] in it, tells the holes, and any missing distances."""
    warper = CacheWarper(cache, width) if cache else None
    for number, pixels in enumerate(truth.read()):
        pose, inverse, holes = None if poses is None else poses[number], None, None
        if warper and pose is not None:
            drawing, seen = warper.draw(pose)
            inverse, holes = inverse_with_fills(drawing.distance, drawing.coverage > 0), seen == 0
        if pixels.distance is not None and truth.poses is not None:
            pose = truth.poses[number]  # whose world need not be the cache's
            inverse = sphere.inverted(sphere.resize(pixels.distance, width, cv2.INTER_NEAREST_EXACT))
        yield Truth(sphere.resize(pixels.photo, width), pose, inverse, holes)
