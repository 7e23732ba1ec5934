"""Every frame's pose, solved in a sliding window, so that memory does not grow with the video's length."""

from array import array
from collections import deque
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats, Ints, Mask
from pantheon360.errors import UserError
from pantheon360.events import Reporter
from pantheon360.footage.corners import CornerTracker
from pantheon360.footage.smoothing import smooth_poses
from pantheon360.geometry.bundle_adjustment import Landmarks, adjust, locate
from pantheon360.geometry.tracks import Tracks
from pantheon360.media.video.read import Video

WIDTH = 1024  # at most; corners are followed at this size
WINDOW, STEP, FIXED = 24, 8, 8  # frames: adjusted together, between adjustments, and held at the window's start
LEAST_CORNERS, LEAST_KEPT = 12, 0.15  # with fewer, or a smaller share of the last frame's, the track is lost
# In pixels. Starting wide and narrowing finds the motion of the whole scene and not of one thing in it.
LOCATING, ADJUSTING = np.array([100, 16, 6, 3]), np.array([8, 3, 1.5, 1.5])
MOST_DRIFT = 1e3  # of the scale, which wanders over a long video until the equations lose their digits
TYPICAL = 0.7  # the quantile of inverse distance; high enough to be ground when half the corners are on the horizon


@dataclass(frozen=True)
class Trajectory:
    """World +Z is the camera's mean up. The unit of length is about the distance to the surroundings at the start."""

    stamps: Ints  # [N] each frame's `pts`
    seconds: Floats  # [N]
    poses: Floats  # [N, 4, 4]
    typical: Floats  # [N] the inverse distance of the surroundings
    sharpness: Floats  # [N] comparable between nearby frames
    lost: Mask  # [N] True where nothing could be followed from the frame before, as after a cut

    def smoothed(self, period: float) -> Floats:
        """Poses [N, 4, 4] without the sway that repeats within `period` seconds. Each shot is smoothed on its own."""
        shots = np.split(np.arange(len(self.poses)), np.flatnonzero(self.lost))
        return np.concatenate([smooth_poses(self.poses[s], self.seconds[s], self.typical[s], period) for s in shots])


class Odometer:
    def __init__(self, width: int) -> None:
        self.tracker, self.pixel = CornerTracker(width), 2 * np.pi / width
        self.landmarks = Landmarks(np.zeros(0, int), np.zeros((0, 3)), np.zeros((0, 3)), np.zeros(0))
        self.window: deque[tuple[Ints, Floats]] = deque(maxlen=WINDOW)
        self.age = 0  # frames since the track was last lost
        # Flat arrays, since many small lasting objects would pin the heap between each frame's large passing ones.
        self.matrices, self.typical, self.lost = array("d"), array("d"), array("b")

    @property
    def poses(self) -> Floats:
        """A view [N, 4, 4], which must be let go before the next frame."""
        return np.frombuffer(self.matrices).reshape(-1, 4, 4)

    def add(self, grey: Bytes) -> None:
        """Take the next frame [width/2, width]."""
        pose, typical = (self.poses[-1].copy(), self.typical[-1]) if self.typical else (np.eye(4), 1.0)
        ids, rays = self.tracker.advance(grey)
        old = np.isin(ids, self.landmarks.ids)
        lost = not self.window or old.sum() < max(LEAST_CORNERS, LEAST_KEPT * len(self.window[-1][0]))
        if lost:
            self.adjust()
            self.window.clear()
            self.landmarks, self.age, old[:] = self.landmarks.at(ids[:0]), 0, False
        else:
            known = self.landmarks.at(np.searchsorted(self.landmarks.ids, ids[old]))
            pose = locate(pose, known, rays[old], typical, LOCATING * self.pixel)
        new = int((~old).sum())
        self.landmarks = self.landmarks.joined(
            Landmarks(ids[~old], np.tile(pose[:3, 3], (new, 1)), rays[~old] @ pose[:3, :3].T, np.full(new, typical))
        )
        self.window.append((ids, rays))
        self.lost.append(bool(lost and self.typical))
        self.matrices.extend(pose.flat)
        self.typical.append(typical)
        self.age += 1
        # The first frames start from distances that are mere guesses.
        if self.age % STEP == 0 or self.age == STEP // 2:
            self.adjust()

    def adjust(self) -> None:
        if (count := len(self.window)) < 2:
            return
        seen, rays = map(np.concatenate, zip(*self.window, strict=True))
        frames = np.repeat(np.arange(count), [len(ids) for ids, _ in self.window])
        order = np.argsort(seen, kind="stable")
        ids, point = np.unique(seen[order], return_inverse=True)
        tracks = Tracks(point, frames[order], rays[order])
        self.landmarks = self.landmarks.at(np.searchsorted(self.landmarks.ids, ids))
        fixed = int(np.clip(self.age - WINDOW + FIXED, 1, FIXED))
        poses, typical = self.poses[-count:], self.typical[-1]
        poses[:] = adjust(poses, fixed, self.landmarks, tracks, typical, ADJUSTING * self.pixel)
        inverses = self.landmarks.inverses / np.linalg.norm(self.landmarks.toward(poses[-1, :3, 3]), axis=1)
        typical = max(float(np.quantile(inverses[point[tracks.photo == count - 1]], TYPICAL)), typical / 2)
        typical = float(np.clip(typical, 1 / MOST_DRIFT, MOST_DRIFT))
        self.typical[fixed - count :] = array("d", [typical] * (count - fixed))


def follow_camera(video: Video, report: Reporter) -> Trajectory:
    width = min(WIDTH, video.width // 2 * 2)
    odometer, stamps, sharpness = Odometer(width), array("q"), array("d")
    for frame in report.track("Following the camera", video.frames(), video.count):
        grey = video.grey(frame, width)
        odometer.add(grey)
        stamps.append(frame.pts or 0)
        sharpness.append(cv2.norm(cv2.Laplacian(grey[width // 8 : -width // 8], cv2.CV_16S)))
    if not stamps:
        raise UserError(f"{video.path}: has no frames.")
    odometer.adjust()
    poses = odometer.poses
    first = Rotation.align_vectors([sphere.UP, [0, -1, 0]], [poses[:, :3, 1].mean(0), [0, 0, 1]], [np.inf, 1])[0]
    poses = sphere.make_pose(first.as_matrix(), np.zeros(3)) @ poses
    seconds = np.array(stamps) * float(video.time_base)
    columns = np.array(odometer.typical), np.array(sharpness), np.array(odometer.lost, bool)
    return Trajectory(np.array(stamps), seconds, poses, *columns)
