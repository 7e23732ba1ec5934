"""A video's frames, each shown from its place on the smoothed path."""

from collections import deque
from collections.abc import Iterator

import av
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats
from pantheon360.footage.depth import FLOW_WIDTH, DepthFilter
from pantheon360.footage.odometry import Trajectory
from pantheon360.footage.uncovering import show_from
from pantheon360.media.video.read import Video
from pantheon360.render.frame import Frame

REACH = 6  # frames to each side that may serve as neighbours
BASELINE = 0.05  # of the distance to the surroundings: a neighbour this far off is far enough to measure by

Nearby = dict[int, tuple[av.VideoFrame, Bytes]]  # by frame number: as decoded, and grey at FLOW_WIDTH


def steady_frames(video: Video, shaky: Trajectory, poses: Floats, width: int) -> Iterator[Frame]:
    """`video` from `poses` [N, 4, 4]. Neighbours give only what the shift uncovers, so what moves stays whole."""
    depth, seen = DepthFilter(), np.ones((width // 2, width), bool)
    unknown = np.zeros(seen.shape, np.float32)  # the distances have no scale in metres
    shots = np.cumsum(shaky.lost)
    for number, nearby in enumerate(_with_neighbours(video)):
        if shaky.lost[number]:
            depth.restart()
        own, target = shaky.poses[number], poses[number]
        others = _neighbours(number, [other for other in nearby if shots[other] == shots[number]], shaky, target[:3, 3])
        greys = [(nearby[other][1], shaky.poses[other]) for other in others]
        soft = depth.advance(nearby[number][1], own, float(shaky.typical[number]), greys)
        picture, *pictures = (
            sphere.resize(video.colour(nearby[n][0]), min(width, video.width)) for n in (number, *others)
        )
        colour = show_from(target, width, picture, own, soft, list(zip(pictures, shaky.poses[others], strict=True)))
        yield Frame(colour, seen, unknown)


def _with_neighbours(video: Video) -> Iterator[Nearby]:
    """For each frame in turn, the frames within REACH of it."""
    nearby: Nearby = {}
    waiting: deque[int] = deque()
    for number, frame in enumerate(video.frames()):
        nearby[number] = frame, video.grey(frame, FLOW_WIDTH)
        waiting.append(number)
        if len(waiting) > REACH:
            nearby.pop(waiting.popleft() - REACH - 1, None)
            yield nearby
    for number in waiting:
        nearby.pop(number - REACH - 1, None)
        yield nearby


def _neighbours(number: int, candidates: list[int], shaky: Trajectory, target: Floats) -> list[int]:
    """A frame before and a frame after that stand near `target` [3], and so see what the shift there uncovers."""
    positions, baseline = shaky.poses[:, :3, 3], BASELINE / shaky.typical[number]

    def unfitness(other: int) -> float:
        too_near = max(0.0, float(baseline - np.linalg.norm(positions[other] - positions[number])))
        return float(np.linalg.norm(positions[other] - target)) + 3 * too_near

    sides = [other for other in candidates if other < number], [other for other in candidates if other > number]
    return [min(side, key=unfitness) for side in sides if side]
