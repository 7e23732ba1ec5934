"""A cache and a path to a folder of frames, an MP4, or both."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from pantheon360 import __version__
from pantheon360.cache.model import Cache
from pantheon360.choices import DEFAULT_FPS, DEFAULT_WIDTH_LIMIT, Quality, ViewKind
from pantheon360.errors import UserError
from pantheon360.events import SILENT, Reporter
from pantheon360.files import fingerprint, printable
from pantheon360.jobs.frames import generators, sizing
from pantheon360.jobs.frames.edits import UNEDITED, Edits
from pantheon360.jobs.frames.logo import Logo, read_logo
from pantheon360.jobs.frames.writer import stream_frames
from pantheon360.media.camera import Camera
from pantheon360.media.fields import check_fields
from pantheon360.media.frame_folder import (
    FrameFolder,
    Take,
    check_frames_output,
    may_have_written,
    would_replace,
    writing_frames,
)
from pantheon360.media.video.resumable import ResumableVideo, writing_resumable
from pantheon360.media.video.soundtrack import Music, check_audio
from pantheon360.media.video.write import VideoWriter, check_video_output, frame_rate, is_video_name, writing_video
from pantheon360.paths.camera_path import CameraPath, PathRequest, read_path
from pantheon360.render.frame import Frame

CLOUD_WIDTH = 2048  # pixels, for a cache without photos
MUCH_UNSEEN = 0.25  # share of a frame


@dataclass(frozen=True)
class Output:
    """Where frames go and in what form. It is checked when it is made, before any long work."""

    path: Path  # a video if it ends in .mp4 or .m4v, or else a folder of frames
    width: int | None = None  # pixels; None follows `height`, or else the photos up to DEFAULT_WIDTH_LIMIT
    fps: float | None = None  # None is the rate that the path file states, or DEFAULT_FPS
    draft: bool = False  # no larger than DRAFT_WIDTH_LIMIT
    mp4: Path | None = None  # a video to encode as well as the folder
    first_number: int = 0
    layers: bool = False  # also write masks/ and depth/
    overwrite: bool = False
    view: ViewKind = "sphere"
    height: int | None = None  # pixels; None follows the width
    fov: float | None = None  # degrees across a flat view; None is the path's own
    audio: Path | None = None  # cut or looped to the video's length
    logo: Path | None = None
    quality: Quality = "standard"  # of the video

    def __post_init__(self) -> None:
        check_fields(self)
        sizing.check_size(self.view, self.width, self.height, self.fov)
        if self.first_number < 0:
            raise UserError(f"--first-number is {self.first_number}; it cannot be negative.")
        if not self.folder and (self.mp4 or self.layers or self.first_number):
            raise UserError(f"{self.path}: --mp4, --layers and --first-number need a folder as the output.")
        if self.audio and not self.video:
            raise UserError(f"{self.path}: a folder of frames holds no sound. Name an .mp4 for --audio to go into.")
        if self.fps is not None:
            frame_rate(self.fps)
        self.check_spares([self.audio, self.logo])
        if self.folder:
            check_frames_output(self.folder, self.overwrite)
        if self.video:
            check_video_output(self.video, self.replaces_video)
        if self.audio:
            check_audio(self.audio)
        if self.logo:
            read_logo(self.logo)

    def check_spares(self, inputs: Iterable[Path | None]) -> None:
        """Refuse to write over any of the job's own `inputs`, which are files or folders."""
        for source in filter(None, inputs):
            is_video = self.video and self.video.exists() and source.exists() and self.video.samefile(source)
            if is_video or (self.folder and would_replace(self.folder, source)):
                raise UserError(f"{source}: is an input, and the output would replace it. Choose another output.")

    def rate_of(self, path: CameraPath) -> float:
        return self.fps or path.fps or DEFAULT_FPS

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
    unseen: list[float]  # for each frame, the share that no photo saw
    height: int


def scaffold(
    cache: Path | str, path: PathRequest, output: Output, *, edits: Edits = UNEDITED, report: Reporter = SILENT
) -> Rendered:
    """Render the geometry alone, black where nothing is known. A folder always gets masks and depth."""
    output = replace(output, layers=output.folder is not None)
    output.check_spares([path.file, edits.overlay])
    opened = edits.load(Path(cache))
    return render(opened, opened.revision, path_for(path, opened, output), output, generators.scaffold, report, edits)


def render(
    cache: Cache,
    identity: str,
    path: CameraPath,
    output: Output,
    generator: generators.Generator,
    report: Reporter,
    edits: Edits = UNEDITED,
    natural_width: int | None = None,
) -> Rendered:
    """`identity` tells this cache from any other, so that an interrupted take is continued only from the same one.

    `natural_width` is a sphere's width if the output states none. It is the photos' by default.
    """
    photo_width = min(max((view.width for view in cache.photos), default=CLOUD_WIDTH), DEFAULT_WIDTH_LIMIT)
    wanted = sizing.wanted_camera(output.view, output.width, output.height, output.fov, natural_width or photo_width)
    camera = sizing.fitted(wanted, output.draft, bool(output.video), bool(output.width or output.height), report)
    report.note(f"Rendering {len(path)} frames at {camera.width}x{camera.height} with {generator.__name__}.")
    settings = fingerprint(
        __version__, identity, edits.identity(), path.digest(), camera, output.logo, generator.__name__
    )
    take = Take(fingerprint=settings, first_number=output.first_number, count=len(path), layers=output.layers)
    with _claimed(output, take, path, camera) as (folder, video):
        if done := len(take.unseen):
            report.note(f"Continuing after the {done} frames that were finished before.")

        def overlaid(frame: Frame, index: int, second: bool) -> Frame:
            return edits.overlaid(frame, output.first_number + done + index, second)

        frames = _finished(generator(cache, path[done:], camera.mono, overlaid), camera, output.logo)
        unseen = stream_frames(frames, len(path), camera, folder, video, report)
    warn_if_unseen(unseen, output.first_number, report)
    return Rendered([place for place in (output.folder, output.video) if place], camera.width, unseen, camera.height)


def _finished(frames: Iterator[Frame], camera: Camera, logo: Path | None) -> Iterator[Frame]:
    """Mono `frames` with the logo, and then for both eyes."""
    if logo:
        frames = map(Logo(logo, camera.mono).on, frames)
    if not camera.stereo:
        return frames
    from pantheon360.render.eyes import stereo_pair
    from pantheon360.render.warp import backend_for

    return map(partial(stereo_pair, camera=camera, backend=backend_for(camera)), frames)


@contextmanager
def _claimed(
    output: Output, take: Take, path: CameraPath, camera: Camera
) -> Iterator[tuple[FrameFolder | None, VideoWriter | ResumableVideo | None]]:
    """What to write frames to. If `take` was interrupted there, it is given the frames that were finished."""
    fps = output.rate_of(path)
    rate = frame_rate(fps)
    music = Music(output.audio, float(len(path) / rate)) if output.audio else None
    if not output.folder:
        take.fingerprint += f" at {rate}, {output.quality}"
        with writing_resumable(output.path, take, camera, rate, output.overwrite, output.quality, music) as video:
            yield None, video
        return
    encoding = camera, fps, output.replaces_video, output.quality, music
    take.video = printable(output.mp4.name) if output.mp4 else ""
    with writing_frames(output.folder, take, output.overwrite) as folder:
        with writing_video(output.mp4, *encoding) if output.mp4 else nullcontext() as video:
            yield folder, video
        folder.finish(path.poses, camera, fps, [path.camera_at(index, camera) for index in range(len(path))])


def warn_if_unseen(unseen: list[float], first_number: int, report: Reporter) -> None:
    if max(unseen) > MUCH_UNSEEN:
        report.warning(
            f"No photo saw {max(unseen):.0%} of frame {first_number + int(np.argmax(unseen))}. "
            "Keep the path nearer the photos, or take more of them."
        )


def read_path_for(file: Path, output: Output) -> CameraPath:
    """The path in `file`, whose fields of view are checked if `output` uses them."""
    path = read_path(file)
    if output.view == "flat" and output.fov is None and path.fov is not None:
        for frame in np.flatnonzero(~np.isnan(path.fov)):
            sizing.check_fov(f"{file}: the field of view of frame {frame}", path.fov[frame])
    return path


def path_for(request: PathRequest, cache: Cache, output: Output) -> CameraPath:
    if request.file:
        path = read_path_for(request.file, output)
        if request == PathRequest(request.path):
            return path
    # Planning loads much of SciPy, which would be a good part of the wait for a single frame.
    from pantheon360.paths.resolving import resolve_path

    return resolve_path(request, cache, output.fps or DEFAULT_FPS, view=output.view)
