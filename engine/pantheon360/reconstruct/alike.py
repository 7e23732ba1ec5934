"""Image retrieval on small copies: which placed photos a new one may belong with, at a tenth of a survey's cost."""

import numpy as np

from pantheon360 import sphere
from pantheon360.events import Reporter
from pantheon360.kernels.jit import in_parallel
from pantheon360.reconstruct.poses.features import Features, find_features
from pantheon360.reconstruct.poses.matching import match
from pantheon360.reconstruct.poses.retrieval import LARGEST
from pantheon360.reconstruct.scene import Panorama
from pantheon360.reconstruct.upright import find_axes, find_camera_axes, find_lines

LINE_WIDTH, FEATURE_WIDTH = 512, 256  # at twice that, features rank the photos of real tours no better


def most_alike(new: list[Panorama], placed: list[Panorama], count: int, report: Reporter) -> set[Panorama]:
    """For each of the `new` photos, the `count` of the `placed` ones that match it best."""
    if not new:
        return set()
    if count * len(new) >= len(placed):
        return set(placed)
    own = in_parallel(_coarse_features, new)

    def likeness(panorama: Panorama) -> list[float]:
        theirs = _coarse_features(panorama)
        return [(match(each, theirs, LARGEST, True)[1] ** 2).sum() for each in own]

    scores = np.array(in_parallel(likeness, placed, report, "Finding similar photos"))
    return {placed[number] for number in np.argsort(-scores, 0, kind="stable")[:count].flat}


def _coarse_features(panorama: Panorama) -> Features:
    photo = sphere.resize(panorama.photo, min(LINE_WIDTH, panorama.photo.shape[1]))
    lines = find_lines(photo, panorama.mask)
    if panorama.pose is None:
        axes = find_camera_axes(lines, panorama.recorded_up)[0]
    else:
        axes = find_axes(lines, panorama.pose[2, :3], most_tilt=0)[0]
    return find_features(sphere.resize(photo, FEATURE_WIDTH), panorama.usable(LINE_WIDTH), lines, axes)
