"""Frames to a tagged 360° MP4."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pantheon360 import limits
from pantheon360.choices import DEFAULT_FPS, Quality, ViewKind
from pantheon360.errors import UserError
from pantheon360.events import SILENT, Reporter
from pantheon360.jobs.frames.sizing import SHAPES
from pantheon360.media import images
from pantheon360.media.camera import ASPECTS, Camera
from pantheon360.media.fields import checked
from pantheon360.media.frame_folder import numbered_frames, recorded_format
from pantheon360.media.projection import SMALLEST_WIDTH, same_shape
from pantheon360.media.video.soundtrack import Music, check_audio
from pantheon360.media.video.write import encodable, frame_rate, writing_video


def encode(
    folder: Path | str,
    output: Path | str,
    *,
    fps: float | None = None,
    view: ViewKind | None = None,
    audio: Path | str | None = None,
    quality: Quality = "standard",
    overwrite: bool = False,
    report: Reporter = SILENT,
) -> None:
    """Encode the numbered PNGs in `folder`. `fps` and `view` are by default what its take says, or 30 and a sphere."""
    folder, output, audio = Path(folder), Path(output), checked("audio", audio, Path | None)
    recorded, quality = recorded_format(folder), checked("quality", quality, Quality)
    view = checked("view", view, ViewKind | None) or recorded.view or "sphere"
    fps = recorded.fps or DEFAULT_FPS if fps is None else checked("fps", fps, float)
    rate, frames = frame_rate(fps), numbered_frames(folder)
    if audio:
        check_audio(audio)
        if output.exists() and output.samefile(audio):
            raise UserError(f"{audio}: is an input, and the output would replace it. Choose another output.")
    sizes = [(header.width, header.height) for header in map(images.read_header, frames)]
    width, height = sizes[0]
    limits.check(frames[0], max(width, height), limits.FRAME_WIDTH, "pixels across")
    if view != "flat" and width < SMALLEST_WIDTH:
        raise UserError(f"{frames[0]}: at {width}x{height} it is too small to be a 360° frame.")
    if view != "flat" and not same_shape(width / height, ASPECTS[view]):
        raise UserError(
            f"{frames[0]}: is {width}x{height}, but a {view} frame is {SHAPES[view]}. Say with --view what it shows."
        )
    for frame, size in zip(frames, sizes, strict=True):
        if size != sizes[0]:
            raise UserError(f"{frame}: is {size[0]}x{size[1]}, but {frames[0].name} is {width}x{height}.")
    camera, music = encodable(Camera(view, width, height)), Music(audio, float(len(frames) / rate)) if audio else None
    with writing_video(output, camera, fps, overwrite, quality, music) as video, ThreadPoolExecutor(1) as reader:
        upcoming = reader.submit(images.read_colour, frames[0])
        for following in report.track("Encoding", [*frames[1:], None]):
            colour, opaque = upcoming.result()
            if following:
                upcoming = reader.submit(images.read_colour, following)
            video.write(colour if opaque is None else colour * opaque[..., None])
