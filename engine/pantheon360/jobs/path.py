"""A camera path as a file, to edit or to check before rendering."""

from pathlib import Path
from typing import Any

from pantheon360.choices import DEFAULT_FPS
from pantheon360.events import SILENT, Reporter
from pantheon360.files import check_replaceable, locked
from pantheon360.jobs.frames import generators
from pantheon360.jobs.frames.edits import UNEDITED, Edits
from pantheon360.jobs.frames.output import warn_if_unseen
from pantheon360.jobs.frames.writer import unseen_share
from pantheon360.media import transforms
from pantheon360.media.video.write import frame_rate
from pantheon360.paths.camera_path import CameraPath, PathRequest
from pantheon360.paths.resolving import resolve_path
from pantheon360.paths.surfaces import Surfaces

CHECK_WIDTH = 256  # pixels


def make_path(
    cache: Path,
    request: PathRequest,
    file: Path,
    *,
    fps: float = DEFAULT_FPS,
    check: bool = False,
    edits: Edits = UNEDITED,
    overwrite: bool = False,
    report: Reporter = SILENT,
) -> CameraPath:
    """Write a path file. With `check`, each frame says how much of it no photo saw and whether it crosses a surface."""
    with locked(file):
        check_replaceable(file, overwrite, lambda earlier: transforms.has_key(earlier, transforms.PATH_KEY))
        opened = edits.load(cache)
        surfaces = Surfaces(opened) if check else None
        path = resolve_path(request, opened, float(frame_rate(fps)), surfaces)
        frames = [transforms.frame_entry(pose) for pose in path.poses]
        if surfaces:
            previews = report.track(
                "Checking the path", generators.reproject(opened, path.poses, CHECK_WIDTH), len(frames)
            )
            unseen, crossings = [unseen_share(frame) for frame in previews], surfaces.crossings(path.positions)
            for frame, share, crosses in zip(frames, unseen, crossings, strict=True):
                frame.update(unseen=share, crosses_surface=bool(crosses))
            warn_if_unseen(unseen, 0, report)
            if crossings.any():
                report.warning(f"The path crosses a surface, first at frame {crossings.argmax()}.")
        keys: dict[str, Any] = {transforms.PATH_KEY: 1, "control_points": path.control_points.tolist()}
        transforms.write_transforms(file, frames, **keys, closed=path.closed)
    return path
