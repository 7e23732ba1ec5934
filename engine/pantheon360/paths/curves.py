"""Smooth curves through points, travelled at even speed, and which way the camera faces along them."""

import numpy as np
from scipy.interpolate import CubicSpline, make_interp_spline
from scipy.spatial.transform import Rotation, Slerp

from pantheon360 import sphere
from pantheon360.arrays import Floats, Mask

SAMPLES_PER_LEG = 256


def step_lengths(points: Floats) -> Floats:
    """[N - 1] metres between neighbours in `points` [N, 3]."""
    return np.linalg.norm(np.diff(points, axis=0), axis=1)


class Curve:
    """A spline through `knots` [K, 3], of which no two neighbours coincide. A closed one returns to the first."""

    def __init__(self, knots: Floats, closed: bool = False) -> None:
        self.knots, self.closed = knots, closed
        stops = np.vstack([knots, knots[:1]]) if closed else knots
        # Centripetal spacing keeps the curve from swinging wide where a short leg meets a long one.
        times = np.cumsum([0, *np.sqrt(step_lengths(stops))])
        self._spline = CubicSpline(times, stops, bc_type="periodic" if closed else "natural")
        legs = len(stops) - 1
        self._times = np.interp(np.linspace(0, legs, legs * SAMPLES_PER_LEG + 1), np.arange(legs + 1), times)
        self.samples: Floats = self._spline(self._times)  # [legs * SAMPLES_PER_LEG + 1, 3]
        self._travelled = np.cumsum([0, *step_lengths(self.samples)])
        self.length = float(self._travelled[-1])  # metres

    def positions(self, count: int) -> Floats:
        """[count, 3], evenly spaced from start to end."""
        return self.at(np.linspace(0, 1, count))

    def at(self, shares: Floats) -> Floats:
        """The positions [N, 3] at `shares` [N] of the length."""
        return self._spline(np.interp(shares * self.length, self._travelled, self._times))


def heading_of(pose: Floats) -> float:
    """Radians by which the centre of the picture lies to the right of world +Y."""
    return float(np.arctan2(-pose[0, 2], -pose[1, 2]))


def level_poses(positions: Floats, headings: Floats) -> Floats:
    """Poses [N, 4, 4] with a level horizon, from `positions` [N, 3] and `headings` [N]."""
    return sphere.make_pose(Rotation.from_rotvec(-headings[:, None] * sphere.UP).as_matrix() @ sphere.LEVEL, positions)


def headings_along(directions: Floats, fallback: float) -> Floats:
    """The headings [N] of `directions` [N, 3]. Those that are vertical or nil take their neighbours', or `fallback`."""
    flat = np.hypot(directions[:, 0], directions[:, 1])
    (defined,) = np.nonzero(flat > 0.05 * np.abs(directions[:, 2]) + 1e-9)
    if not len(defined):
        return np.full(len(directions), fallback)
    headings = np.unwrap(np.arctan2(directions[defined, 0], directions[defined, 1]))
    return np.interp(np.arange(len(directions)), defined, headings)


def travel_directions(positions: Floats, closed: bool) -> Floats:
    """[N, 3], not of unit length. A closed path's last position is its first, and both get the same direction."""
    before, after = (positions[-2:][:1], positions[:2][-1:]) if closed else (positions[:1], positions[-1:])
    padded = np.vstack([before, positions, after])
    return padded[2:] - padded[:-2]


def resampled_frames(count: int, cuts: Mask) -> Floats:
    """`count` fractional frame numbers over the time of N frames. None lies within the jump to one of `cuts` [N]."""
    wanted = np.linspace(0, len(cuts) - 1, count)
    return np.where(cuts[np.ceil(wanted).astype(int)], wanted.round(), wanted)


def resample(poses: Floats, count: int, cuts: Mask | None = None) -> Floats:
    """`poses` [N, 4, 4] as `count` poses over the same time. The camera jumps to the frames `cuts` [N]."""
    if len(poses) == 1:
        return np.repeat(poses, count, axis=0)
    given, wanted = np.arange(len(poses)), resampled_frames(count, np.zeros(len(poses), bool) if cuts is None else cuts)
    rotations = Slerp(given, Rotation.from_matrix(poses[:, :3, :3]))(wanted).as_matrix()
    return sphere.make_pose(rotations, make_interp_spline(given, poses[:, :3, 3], k=1)(wanted))
