"""From what the user asked for, a preset or a file, to one pose for each frame."""

from dataclasses import replace

import numpy as np

from pantheon360 import limits
from pantheon360.cache.model import Cache
from pantheon360.choices import DEFAULT_FPS
from pantheon360.paths import curves
from pantheon360.paths.camera_path import CameraPath, PathRequest, read_path
from pantheon360.paths.presets import plan_move
from pantheon360.paths.surfaces import Surfaces


def resolve_path(
    request: PathRequest, cache: Cache, fps: float = DEFAULT_FPS, surfaces: Surfaces | None = None
) -> CameraPath:
    if request.file:
        path = read_path(request.file)
        if request.frames not in (None, len(path.poses)):
            path = replace(path, poses=curves.resample(path.poses, request.frames))
    else:
        move = plan_move(str(request.path) if request.path else None, cache, surfaces or Surfaces(cache))
        count = request.frames or int(np.clip(round(move.seconds * fps), 2, limits.FRAMES))
        poses = curves.level_poses(move.curve.positions(count), np.full(count, move.heading))
        path = CameraPath(poses, move.curve.knots, move.curve.closed)
    return _faced(path, request)


def _faced(path: CameraPath, request: PathRequest) -> CameraPath:
    """Only the heading turns: a tilted horizon is hard to bear in a headset."""
    if request.target is not None:
        directions = np.array(request.target) - path.positions
    elif request.facing == "path":
        directions = curves.travel_directions(path.positions, path.closed)
    elif request.facing == "fixed":
        directions = np.zeros_like(path.positions)
    else:
        return path
    headings = curves.headings_along(directions, fallback=curves.heading_of(path.poses[0]))
    return replace(path, poses=curves.level_poses(path.positions, headings))
