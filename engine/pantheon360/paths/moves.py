"""Camera moves in time, and a film of several with dissolves between them."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.interpolate import make_interp_spline

from pantheon360.arrays import Floats
from pantheon360.paths.camera_path import CameraPath
from pantheon360.paths.curves import Curve, level_poses

RATE = 30  # samples each second while a move is planned
EASE_SECONDS = 1.5  # from rest to full speed
DISSOLVE_SECONDS = 1.0
CORNERING = 0.8  # the most sideways acceleration, as a share of the full speed each second


@dataclass(frozen=True)
class Move:
    """One unbroken shot, sampled evenly in time."""

    positions: Floats  # [T, 3] metres
    headings: Floats  # [T] radians right of world +Y, unwrapped
    seconds: float
    knots: Floats  # [K, 3] the places that it was laid through
    closed: bool = False
    shift_up: float = 0  # of a flat view's window, in frame widths; the same for all moves of a film

    def poses_at(self, seconds: Floats) -> Floats:
        times = np.linspace(0, self.seconds, len(self.positions))
        values = make_interp_spline(times, np.c_[self.positions, self.headings])(seconds.clip(0, self.seconds))
        return level_poses(values[:, :3], values[:, 3])


def travel(curve: Curve, speed: float, from_rest: bool, to_rest: bool) -> Floats:
    """Positions [T, 3] at RATE along `curve`, at no more than `speed` metres a second."""
    shares = np.linspace(0, 1, max(4, round(curve.length / speed * RATE)))
    step = curve.length / (len(shares) - 1)
    curvature = np.linalg.norm(np.diff(curve.at(shares), 2, axis=0), axis=1) / step**2
    slowness = np.sqrt(np.pad(curvature, (0, 1), "edge") * speed / CORNERING).clip(1, 4)
    slowness = ndimage.gaussian_filter1d(ndimage.maximum_filter1d(slowness, RATE // 2), RATE / 6)
    passing = np.cumsum([0, *slowness]) * step / speed  # seconds
    seconds = max(passing[-1], EASE_SECONDS) + EASE_SECONDS * (from_rest + to_rest) / 2
    middles = (np.arange(round(seconds * RATE)) + 0.5) / RATE
    ramps = np.sin(np.pi / 2 * (middles / EASE_SECONDS).clip(0, 1)) ** 2
    steps = np.minimum(ramps if from_rest else 1, ramps[::-1] if to_rest else np.ones_like(ramps))
    return curve.at(np.interp(np.cumsum([0, *steps]) / steps.sum() * passing[-1], passing, shares))


def duration(moves: list[Move]) -> float:
    return sum(move.seconds for move in moves) + (DISSOLVE_SECONDS + EASE_SECONDS) * (len(moves) - 1)


def film(moves: list[Move], count: int) -> CameraPath:
    """`count` frames of `moves`. Each comes to rest, and dissolves into the next, on a photo's own spot."""
    times, start = np.linspace(0, duration(moves), count), 0.0
    poses, second_poses, blend = np.zeros((count, 4, 4)), np.tile(np.eye(4), (count, 1, 1)), np.zeros(count)
    for move in moves:
        eases = EASE_SECONDS * (move is not moves[0]), EASE_SECONDS * (move is not moves[-1])
        seconds = move.seconds + sum(eases) / 2
        own = move.poses_at(_ramp(times - start, eases[0]) - _ramp(times - start - seconds + eases[1], eases[1]))
        share = 1 + (times - start) / DISSOLVE_SECONDS
        dissolving = (share > 0) & (share < 1)
        poses[share >= 1], second_poses[dissolving] = own[share >= 1], own[dissolving]
        blend[dissolving] = np.sin(np.pi / 2 * share[dissolving]) ** 2
        start += seconds + DISSOLVE_SECONDS
    knots = np.vstack([move.knots for move in moves])
    shift = np.tile([0, moves[0].shift_up], (count, 1)) if moves[0].shift_up else None
    if len(moves) == 1:
        return CameraPath(poses, knots, moves[0].closed, shift=shift)
    return CameraPath(poses, knots, second_poses=second_poses, blend=blend, shift=shift)


def _ramp(seconds: Floats, ease: float) -> Floats:
    """The time shown by a clock that starts at 0 seconds and takes `ease` seconds to reach its full rate."""
    return seconds.clip(0, ease) ** 2 / (2 * ease or 1) + (seconds - ease).clip(0)
