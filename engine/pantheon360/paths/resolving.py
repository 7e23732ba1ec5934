"""From what the user asked for, a preset or a file, to one pose for each frame."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from pantheon360 import limits
from pantheon360.arrays import Floats, Mask
from pantheon360.cache.model import Cache
from pantheon360.choices import DEFAULT_FPS, ViewKind
from pantheon360.paths import curves, moves
from pantheon360.paths.camera_path import CameraPath, PathRequest, read_path
from pantheon360.paths.nerfstudio import in_cache_coordinates
from pantheon360.paths.presets import plan_moves
from pantheon360.paths.surfaces import Surfaces
from pantheon360.render.selection import ViewSelector

FASTEST_TURN = np.radians(360)  # per second, for a preset that faces along its path


def resolve_path(
    request: PathRequest,
    cache: Cache,
    fps: float = DEFAULT_FPS,
    surfaces: Surfaces | None = None,
    view: ViewKind = "sphere",
) -> CameraPath:
    if request.file:
        path = read_path(request.file)
        if path.normalised is not False and cache.photos:
            path = in_cache_coordinates(path, np.array([photo.pose for photo in cache.photos]), request.file)
        if request.frames is not None and request.frames != len(path):
            path = _resampled(path, request.frames, cuts_in(path, cache))
        return _faced_path(path, request, cuts_in(path, cache))
    if view == "stereo" and request.facing is None and request.target is None:
        request = replace(request, facing="fixed")  # in a headset, a turn that the viewer did not make is sickening
    planned = plan_moves(str(request.path) if request.path else None, cache, surfaces or Surfaces(cache))
    count = request.frames or int(np.clip(round(moves.duration(planned) * fps), 2, limits.FRAMES))
    return moves.film([_faced_move(move, request) for move in planned], count)


def cuts_in(path: CameraPath, cache: Cache) -> Mask:
    """[N]: the frames that the camera jumps to, because a dissolve has ended or another group begins."""
    cuts = np.zeros(len(path), bool)
    if path.blend is not None:
        cuts[1:] = (path.blend[:-1] > 0.5) & (path.blend[1:] == 0)
    if len({photo.group for photo in cache.photos}) > 1:
        cuts[1:] |= np.diff(list(map(ViewSelector(cache.photos).group_at, path.positions))) != 0
    return cuts


def _resampled(path: CameraPath, count: int, cuts: Mask) -> CameraPath:
    resampled = path.with_poses(curves.resample(path.poses, count, cuts))
    if path.blend is None or path.second_poses is None:
        return resampled
    has_second = path.blend > 0
    cuts = cuts | ~(has_second & np.roll(has_second, 1))
    blend = np.interp(curves.resampled_frames(count, cuts), np.arange(len(path)), path.blend)
    return replace(resampled, second_poses=curves.resample(path.second_poses, count, cuts), blend=blend)


def _headings(positions: Floats, first: float, closed: bool, request: PathRequest) -> Floats:
    """[N] for one unbroken shot. Only the heading turns: a tilted horizon is hard to bear in a headset."""
    if request.target is not None:
        return curves.headings_along(np.array(request.target) - positions, first)
    if request.facing == "path":
        return curves.headings_along(curves.travel_directions(positions, closed), first)
    return np.full(len(positions), first)


def _faced_move(move: moves.Move, request: PathRequest) -> moves.Move:
    if request.facing is None and request.target is None:
        return move
    headings = _headings(move.positions, move.headings[0], move.closed, request)
    per_second = (len(headings) - 1) / move.seconds
    if request.facing == "path" and not move.closed and np.abs(np.diff(headings)).max() * per_second > FASTEST_TURN:
        headings = ndimage.gaussian_filter1d(headings, per_second, mode="nearest")  # as where a walk doubles back
    return replace(move, headings=headings)


def _faced_path(path: CameraPath, request: PathRequest, cuts: Mask) -> CameraPath:
    if request.facing is None and request.target is None:
        return path
    poses = path.poses.copy()
    second_poses = None if path.second_poses is None else path.second_poses.copy()
    dissolving = np.zeros(len(path), bool) if path.blend is None else path.blend > 0
    before = np.zeros(0, int)
    for shot in np.split(np.arange(len(path)), np.flatnonzero(cuts)):
        # A shot begins as the second pose of the dissolve into it.
        lead_in = before[np.logical_and.accumulate(dissolving[before][::-1])[::-1]]
        whole = poses[shot] if second_poses is None else np.concatenate([second_poses[lead_in], poses[shot]])
        headings = _headings(whole[:, :3, 3], curves.heading_of(whole[0]), path.closed and not cuts.any(), request)
        faced = curves.level_poses(whole[:, :3, 3], headings)
        poses[shot], before = faced[len(lead_in) :], shot
        if second_poses is not None:
            second_poses[lead_in] = faced[: len(lead_in)]
    return replace(path, poses=poses, second_poses=second_poses)
