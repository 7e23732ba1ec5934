"""A shaky 360° video to a steady one."""

from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from pantheon360 import __version__
from pantheon360.choices import DEFAULT_SMOOTHING, Projection
from pantheon360.errors import UserError
from pantheon360.events import SILENT, Reporter
from pantheon360.files import fingerprint
from pantheon360.footage.odometry import Trajectory, follow_camera
from pantheon360.footage.steady import steady_frames
from pantheon360.jobs.frames.output import Output
from pantheon360.jobs.frames.writer import stream_frames
from pantheon360.media.frame_folder import Take, writing_frames
from pantheon360.media.video.orientation import NO_POSE
from pantheon360.media.video.read import Video, open_video
from pantheon360.media.video.with_audio import writing_retake
from pantheon360.media.video.write import even_width


@dataclass(frozen=True)
class Stabilized:
    outputs: list[Path]
    width: int  # pixels
    frames: int
    fps: float  # on average


def stabilize(
    source: Path | str,
    output: Path | str,
    *,
    smoothing: float = DEFAULT_SMOOTHING,
    width: int | None = None,
    projection: Projection = "auto",
    overwrite: bool = False,
    report: Reporter = SILENT,
) -> Stabilized:
    """Remove the sway that repeats within `smoothing` seconds. `output` is an MP4, or else a folder of frames."""
    source, output = Path(source), Path(output)
    if not 0.1 <= smoothing <= 60:
        raise UserError(f"--smoothing is {smoothing}; it must lie between 0.1 and 60 seconds.")
    if output.exists() and source.exists() and output.samefile(source):
        raise UserError(f"{output}: is the input. Choose another output.")
    folder = Output(output, width, overwrite=overwrite).folder
    video = open_video(source, projection)
    pose = video.orientation.pose
    if not folder:  # an MP4 keeps its pose as a mark, so that each player shows it as it showed the original
        video = replace(video, orientation=replace(video.orientation, pose=NO_POSE))
    if video.shown is not None:
        report.note(f"{source.name}: painting over what the mask beside it hides.")
    width = even_width(width or video.width)
    if video.placement.stereo:
        report.note(f"{source.name}: taken as top-bottom stereo; using the upper eye.")
    if folder and video.has_sound:
        report.note("A folder of frames holds no sound. Name an .mp4 to keep it.")
    shaky = follow_camera(video, report)
    _warn_if_lost(video, shaky, report)
    poses = shaky.smoothed(smoothing)
    frames, count = steady_frames(video, shaky, poses, width), len(poses)
    if folder:
        identity = fingerprint(__version__, width, poses, shaky.sharpness)
        take = Take(fingerprint=identity, first_number=0, count=count, layers=False)
        with writing_frames(folder, take, overwrite) as files:
            # Each frame's distances build on those before it, so finished frames are worked through again.
            stream_frames(islice(frames, len(files.take.unseen), None), count, width, files, None, report)
            files.finish(poses, width, float(video.rate))
    else:
        turns = poses[:, :3, :3].swapaxes(1, 2) @ shaky.poses[:, :3, :3]
        with writing_retake(output, width, video, shaky.stamps.tolist(), turns, pose, overwrite) as writer:
            stream_frames(frames, count, width, None, writer, report)
    return Stabilized([output], width, count, float(video.rate))


def _warn_if_lost(video: Video, shaky: Trajectory, report: Reporter) -> None:
    if shaky.lost.any():
        report.warning(
            f"{video.path.name}: nothing could be followed into {shaky.lost.sum()} of {len(shaky.lost)} frames, first "
            f"at {shaky.seconds[shaky.lost][0]:.1f} s. Cuts, darkness and heavy blur do that; the view may jump."
        )
