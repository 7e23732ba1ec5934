"""Which way is up, and which way the walls run, from a panorama's straight lines."""

from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats, Mask
from pantheon360.kernels.jit import ONE, ZERO, dot, f32, kernel

LINE_WIDTH = 2048  # of the panorama in which lines are found
FACE = 560
FIELD_OF_VIEW = np.radians(100)
SHORTEST = np.radians(2.5)
MOST_TILT = np.radians(40)
# The length of upright lines, in radians, under which the camera's own up is the better guess.
LEAST_SUPPORT = 1.0
CAMERA_UP = np.array([0.0, 1.0, 0.0])
CUBE_VIEWS = [*(sphere.look(k * np.pi / 2) for k in range(4)), sphere.look(0, np.pi / 2), sphere.look(0, -np.pi / 2)]


@dataclass(frozen=True)
class Lines:
    normals: Floats  # [N, 3] of the plane through the camera and each segment
    middles: Floats  # [N, 3] unit rays
    lengths: Floats  # [N] radians

    def rotated(self, rotation: Floats) -> "Lines":
        return Lines(self.normals @ rotation.T, self.middles @ rotation.T, self.lengths)

    @staticmethod
    def pooled(lines: list["Lines"], rotations: Floats) -> "Lines":
        """Several cameras' `lines` in the world, by their camera-to-world `rotations` [N, 3, 3]."""
        parts = [each.rotated(rotation) for each, rotation in zip(lines, rotations, strict=True)]
        return Lines(*(np.concatenate([getattr(p, name) for p in parts]) for name in ("normals", "middles", "lengths")))

    def support(self, directions: Floats, tolerance: float) -> Floats:
        """How much of each segment's length [N, D] runs towards each of `directions` [D, 3], within radians."""
        held = partial(np.array, dtype=np.float32, order="C")
        return _support(held(self.normals), held(self.middles), held(self.lengths), held(directions.T), f32(tolerance))


@kernel
def _support(normals: Floats, middles: Floats, lengths: Floats, directions: Floats, tolerance: float) -> Floats:
    support = np.empty((len(lengths), directions.shape[1]), np.float32)
    for n, length in enumerate(lengths):
        normal, middle = (normals[n, 0], normals[n, 1], normals[n, 2]), (middles[n, 0], middles[n, 1], middles[n, 2])
        for d in range(directions.shape[1]):
            way = directions[0, d], directions[1, d], directions[2, d]
            # A segment beside a vanishing point would pass through it whichever way it ran.
            lever = max(ONE - dot(middle, way) ** 2, f32(1e-4))
            support[n, d] = length * max(ONE - (dot(normal, way) / tolerance) ** 2 / lever, ZERO)
    return support


def find_lines(photo: Bytes, mask: Mask | None) -> Lines:
    """Straight segments of `photo` [H, W, 3], in its camera's axes."""
    grey = cv2.cvtColor(sphere.resize(photo, min(LINE_WIDTH, photo.shape[1])), cv2.COLOR_RGB2GRAY)
    usable = ~sphere.dilate(~sphere.resize_mask(mask, 512), 1)
    size = min(FACE, grey.shape[1] // 2)
    face_rays, detector = sphere.perspective_rays(size, FIELD_OF_VIEW), cv2.createLineSegmentDetector()
    ends: list[Floats] = [np.zeros((0, 2, 3))]
    for view in CUBE_VIEWS:
        segments = detector.detect(sphere.sample(grey, sphere.rotate(face_rays, view)))[0]
        if segments is not None:
            rays = sphere.perspective_to_rays(segments.reshape(-1, 2, 2) + 0.5, size, FIELD_OF_VIEW)
            ends.append(sphere.rotate(rays, view))
    first, second = np.concatenate(ends).transpose(1, 0, 2)
    normals, middles = np.cross(first, second), sphere.normalized(first + second)
    lengths = np.linalg.norm(normals, axis=1)
    keep = (lengths > SHORTEST) & sphere.look_up(usable, middles)
    return Lines(sphere.normalized(normals[keep]), middles[keep], lengths[keep])


def find_axes(lines: Lines, up: Floats, most_tilt: float = MOST_TILT) -> tuple[Floats, bool]:
    """The scene's axes as columns [3, 3]: along one wall, along the other, and up, near the guess `up` [3].

    Also whether the lines bear that out; if not, the third axis is `up` itself.
    """
    start = Rotation.align_vectors([up], [sphere.UP])[0].as_matrix()
    steps = np.arange(-most_tilt, most_tilt + 1e-6, np.radians(1.25))
    tilts = np.stack([*np.meshgrid(steps, steps), np.zeros((len(steps),) * 2)], -1).reshape(-1, 3)
    tilts = tilts[np.linalg.norm(tilts, axis=1) <= most_tilt]
    frames = start @ Rotation.from_rotvec(tilts).as_matrix()
    longest = np.argsort(-lines.lengths)[:1500]
    few = Lines(lines.normals[longest], lines.middles[longest], lines.lengths[longest])
    prior = _prior(np.linalg.norm(tilts, axis=1))
    votes = few.support(frames[:, :, 2], np.radians(2)).sum(0) * prior
    candidates = []
    for _ in range(4):
        best = votes.argmax()
        axes = _refine(lines, _turn_to_walls(few, frames[best]))
        candidates.append((lines.support(axes.T, np.radians(1.5)).max(1, initial=0).sum() * prior[best], axes))
        votes[np.linalg.norm(tilts - tilts[best], axis=1) < np.radians(5)] = -1
    axes = max(candidates, key=lambda candidate: candidate[0])[1]
    return (axes, True) if shows_up(few, axes) else (_turn_to_walls(few, start), False)


def find_camera_axes(lines: Lines, recorded_up: Floats | None) -> tuple[Floats, bool]:
    """`find_axes` in one camera. Lines overrule a recorded tilt, which editors leave in place after levelling."""
    guesses = [CAMERA_UP] if recorded_up is None else [recorded_up, CAMERA_UP]
    found = [find_axes(lines, guess) for guess in guesses]
    # In a square room a wall's axis has as many lines as up has, so nearness to the guess decides.
    scores = [
        upright * lines.support(axes.T, np.radians(1.5)).sum() * _prior(np.arccos(min(axes[:, 2] @ guess, 1)))
        for (axes, upright), guess in zip(found, guesses, strict=True)
    ]
    return found[int(np.argmax(scores))]


def _prior(tilts: Floats) -> Floats:
    """Cameras are mostly held level, so a tilt has to be earned."""
    return 1 - 0.4 * tilts / MOST_TILT


def shows_up(lines: Lines, axes: Floats) -> bool:
    """Whether clearly more of the `lines` run along the third of `axes` [3, 3] than along directions near it."""
    around = (
        axes
        @ Rotation.from_rotvec(
            np.radians(20) * np.c_[np.cos(np.arange(12)), np.sin(np.arange(12)), np.zeros(12)]
        ).as_matrix()
    )
    typical = np.median(lines.support(around[:, :, 2], np.radians(2)).sum(0))
    return bool(lines.support(axes.T[2:], np.radians(2)).sum() > LEAST_SUPPORT + 1.5 * typical)


def _turn_to_walls(lines: Lines, axes: Floats) -> Floats:
    turns = axes @ Rotation.from_rotvec(np.radians(np.arange(90))[:, None] * sphere.UP).as_matrix()
    # Lines on the horizon run towards every level direction alike.
    telling = np.abs(lines.normals @ axes[:, 2]) < 0.995
    votes = sum(lines.support(turns[:, :, axis], np.radians(2))[telling].sum(0) for axis in (0, 1))
    return turns[np.argmax(votes)]


def _refine(lines: Lines, axes: Floats) -> Floats:
    """Reweighted least squares on the lines that run along one of `axes`."""
    for tolerance in np.radians([3, 2, 1.5, 1.5, 1, 1]):
        # Walls need not be square, but they are upright.
        support = lines.support(axes.T, tolerance) * [0.3, 0.3, 1]
        chosen, weights = axes.T[support.argmax(1)], support.max(1) * lines.lengths
        jacobian, residuals = np.cross(chosen, lines.normals), (chosen * lines.normals).sum(1)
        weighted = jacobian.T * weights
        step = np.linalg.solve(weighted @ jacobian + 1e-5 * np.eye(3), -weighted @ residuals)
        axes = Rotation.from_rotvec(step).as_matrix() @ axes
    return axes
