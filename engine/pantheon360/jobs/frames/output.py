"""A cache and a path to a folder of frames, an MP4, or both."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pantheon360 import __version__, limits
from pantheon360.arrays import Floats
from pantheon360.cache.model import Cache
from pantheon360.choices import DEFAULT_FPS, DEFAULT_WIDTH_LIMIT, DRAFT_WIDTH_LIMIT
from pantheon360.errors import UserError
from pantheon360.events import SILENT, Reporter
from pantheon360.files import printable
from pantheon360.jobs.frames import generators
from pantheon360.jobs.frames.edits import UNEDITED, Edits
from pantheon360.jobs.frames.writer import stream_frames
from pantheon360.media.frame_folder import FrameFolder, Take, check_frames_output, may_have_written, writing_frames
from pantheon360.media.video.resumable import Reel, writing_reel
from pantheon360.media.video.write import (
    VideoWriter,
    check_video_output,
    even_width,
    frame_rate,
    is_video_name,
    writing_video,
)
from pantheon360.paths.camera_path import PathRequest, read_path

NARROWEST = 32  # pixels
CLOUD_WIDTH = 2048  # pixels, for a cache without photos
MUCH_UNSEEN = 0.25  # share of the sphere


@dataclass(frozen=True)
class Output:
    """Where frames go and in what form. It is checked when it is made, before any long work."""

    path: Path  # a video if it ends in .mp4, or else a folder of frames
    width: int | None = None  # pixels; None is the photos' width, up to DEFAULT_WIDTH_LIMIT
    fps: float = DEFAULT_FPS
    draft: bool = False  # no wider than DRAFT_WIDTH_LIMIT
    mp4: Path | None = None  # a video to encode as well as the folder
    first_number: int = 0
    layers: bool = False  # also write masks/ and depth/
    overwrite: bool = False

    def __post_init__(self) -> None:
        if self.width is not None and not NARROWEST <= self.width <= limits.FRAME_WIDTH:
            raise UserError(f"--width is {self.width}; it must lie between {NARROWEST} and {limits.FRAME_WIDTH}.")
        if self.first_number < 0:
            raise UserError(f"--first-number is {self.first_number}; it cannot be negative.")
        if not self.folder and (self.mp4 or self.layers or self.first_number):
            raise UserError(f"{self.path}: --mp4, --layers and --first-number need a folder as the output.")
        frame_rate(self.fps)
        if self.folder:
            check_frames_output(self.folder, self.overwrite)
        if self.video:
            check_video_output(self.video, self.replaces_video)

    @property
    def replaces_video(self) -> bool:
        return self.overwrite or (self.mp4 is not None and may_have_written(self.path, self.mp4))

    @property
    def folder(self) -> Path | None:
        return None if is_video_name(self.path) else self.path

    @property
    def video(self) -> Path | None:
        return self.mp4 if self.folder else self.path


@dataclass(frozen=True)
class Rendered:
    outputs: list[Path]
    width: int  # pixels
    unseen: list[float]  # for each frame, the share of the sphere that no photo saw


def scaffold(
    cache: Path, path: PathRequest, output: Output, *, edits: Edits = UNEDITED, report: Reporter = SILENT
) -> Rendered:
    """Render the geometry alone, black where nothing is known. A folder always gets masks and depth."""
    output = replace(output, layers=output.folder is not None)
    opened = edits.load(cache)
    poses = poses_along(path, opened, output.fps)
    return render(opened, opened.revision, poses, output, generators.scaffold, report, edits)


def render(
    cache: Cache,
    identity: str,
    poses: Floats,
    output: Output,
    generator: generators.Generator,
    report: Reporter,
    edits: Edits = UNEDITED,
) -> Rendered:
    """`identity` tells this cache from any other, so that an interrupted take is continued only from the same one."""
    width = _frame_width(cache, output, report)
    report.note(f"Rendering {len(poses)} frames at {width}x{width // 2} with {generator.__name__}.")
    fingerprint = _fingerprint(poses, identity + edits.identity(), width, generator.__name__)
    take = Take(fingerprint=fingerprint, first_number=output.first_number, count=len(poses), layers=output.layers)
    with _claimed(output, take, poses, width) as (folder, video):
        if done := len(take.unseen):
            report.note(f"Continuing after the {done} frames that were finished before.")
        frames = edits.overlaid(generator(cache, poses[done:], width), output.first_number + done)
        unseen = stream_frames(frames, len(poses), width, folder, video, report)
    warn_if_unseen(unseen, output.first_number, report)
    return Rendered([place for place in (output.folder, output.video) if place], width, unseen)


@contextmanager
def _claimed(
    output: Output, take: Take, poses: Floats, width: int
) -> Iterator[tuple[FrameFolder | None, VideoWriter | Reel | None]]:
    """What to write frames to. If `take` was interrupted there, it is given the frames that were finished."""
    if not output.folder:
        rate = frame_rate(output.fps)
        take.fingerprint += f" at {rate}"
        with writing_reel(output.path, take, width, rate, output.overwrite) as reel:
            yield None, reel
        return
    overwrite = output.replaces_video
    take.video = printable(output.mp4.name) if output.mp4 else ""
    with writing_frames(output.folder, take, output.overwrite) as folder:
        with writing_video(output.mp4, width, output.fps, overwrite) if output.mp4 else nullcontext() as video:
            yield folder, video
        folder.finish(poses, width, output.fps)


def warn_if_unseen(unseen: list[float], first_number: int, report: Reporter) -> None:
    if max(unseen) > MUCH_UNSEEN:
        report.warning(
            f"No photo saw {max(unseen):.0%} of frame {first_number + int(np.argmax(unseen))}. "
            "Keep the path nearer the photos, or take more of them."
        )


def poses_along(request: PathRequest, cache: Cache, fps: float) -> Floats:
    """[N, 4, 4]"""
    if request.file and request == PathRequest(request.path):
        return read_path(request.file).poses
    # Planning loads much of SciPy, which would be a good part of the wait for a single frame.
    from pantheon360.paths.resolving import resolve_path

    return resolve_path(request, cache, fps).poses


def _frame_width(cache: Cache, output: Output, report: Reporter) -> int:
    wanted = output.width or min(max((view.width for view in cache.photos), default=CLOUD_WIDTH), DEFAULT_WIDTH_LIMIT)
    if output.draft and wanted > DRAFT_WIDTH_LIMIT:
        report.note(f"This is a draft, {DRAFT_WIDTH_LIMIT} pixels wide instead of {wanted}.")
        return DRAFT_WIDTH_LIMIT
    width = even_width(wanted)
    if output.width and width != wanted:
        report.note(f"Using a width of {width} instead of {wanted}: a 2:1 video needs a multiple of 4.")
    return width


def _fingerprint(poses: Floats, *settings: str | int) -> str:
    return hashlib.sha256(repr((__version__, settings)).encode() + poses.tobytes()).hexdigest()
