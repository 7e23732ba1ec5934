"""A camera path as a file, to edit or to check before rendering."""

from pathlib import Path
from typing import Any

import numpy as np

from pantheon360.cache.model import Cache
from pantheon360.choices import DEFAULT_FPS, ViewKind
from pantheon360.events import SILENT, Reporter
from pantheon360.files import check_replaceable, locked
from pantheon360.jobs.frames.edits import UNEDITED, Edits
from pantheon360.jobs.frames.output import warn_if_unseen
from pantheon360.jobs.frames.writer import unseen_share
from pantheon360.media import transforms
from pantheon360.media.video.write import frame_rate
from pantheon360.paths.camera_path import CameraPath, PathRequest, read_path
from pantheon360.paths.doubt import Doubt, sphere_share
from pantheon360.paths.resolving import cuts_in, resolve_path
from pantheon360.paths.surfaces import Surfaces

MUCH_WRONG = 0.25  # share of the sphere


def make_path(
    cache: Path,
    request: PathRequest,
    file: Path,
    *,
    fps: float | None = None,
    view: ViewKind = "sphere",
    check: bool = False,
    edits: Edits = UNEDITED,
    overwrite: bool = False,
    report: Reporter = SILENT,
) -> CameraPath:
    """Write a path file. Without `fps`, a file keeps its own rate.

    With `check`, each frame gains `likely_wrong` and `unseen`, both shares of the sphere, and `crosses_surface`.
    """
    if fps is None and request.file:
        fps = read_path(request.file).fps
    rate = float(frame_rate(DEFAULT_FPS if fps is None else fps))
    with locked(file):
        check_replaceable(file, overwrite, lambda earlier: transforms.has_key(earlier, transforms.PATH_KEY))
        opened = edits.load(cache)
        surfaces = Surfaces(opened) if check else None
        path = resolve_path(request, opened, rate, surfaces, view)
        frames = path.entries()
        if surfaces:
            for frame, verdict in zip(frames, _check(path, opened, surfaces, report), strict=True):
                frame.update(verdict)
        keys: dict[str, Any] = {transforms.PATH_KEY: 1, "control_points": path.control_points.tolist()}
        transforms.write_transforms(file, frames, **keys, closed=path.closed, fps=rate)
    return path


def _check(path: CameraPath, cache: Cache, surfaces: Surfaces, report: Reporter) -> list[dict[str, Any]]:
    doubt, shares = Doubt(cache), np.zeros((len(path), 2))
    for number in report.track("Checking the path", range(len(path))):
        for pose, weight in path.weighted_poses(number):
            frame, chances = doubt.at(pose)
            shares[number] += weight * np.array([sphere_share(chances), unseen_share(frame)])
    (wrong, unseen), crossings = shares.T.tolist(), surfaces.crossings(path.positions, cuts_in(path, cache))
    warn_if_unseen(unseen, 0, report)
    if max(wrong) > MUCH_WRONG:
        report.warning(
            f"About {max(wrong):.0%} of frame {np.argmax(wrong)} is likely to look wrong. "
            "Keep the path nearer the photos, or take another photo there."
        )
    if crossings.any():
        report.warning(f"The path crosses a surface, first at frame {crossings.argmax()}.")
    keys = "likely_wrong", "unseen", "crosses_surface"
    return [dict(zip(keys, row, strict=True)) for row in zip(wrong, unseen, crossings.tolist(), strict=True)]
