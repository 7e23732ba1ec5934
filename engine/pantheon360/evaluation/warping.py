"""Warp and interpolation errors: how much a frame differs from its neighbours, once they are warped onto it."""

from dataclasses import dataclass

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats, Mask
from pantheon360.evaluation.metrics import area_sums, difference, squared_errors
from pantheon360.geometry.visibility import sight

FLOW_MARGIN = 1 / 8  # of the width, across the seam


@dataclass(frozen=True)
class Warp:
    """Maps [H, W] over a frame."""

    columns: Floats  # where each pixel lies in the next frame
    rows: Floats
    visible: Mask  # there

    @staticmethod
    def by_distance(inverse: Floats, pose: Floats, next_inverse: Floats, next_pose: Floats) -> "Warp":
        """Inverse distances are [H, W] in 1/m."""
        seen = sight(inverse, pose, next_inverse, next_pose)
        return Warp(seen.columns, seen.rows, np.abs(seen.gap) < 1)

    @staticmethod
    def by_flow(truth: Bytes, next_truth: Bytes) -> "Warp":
        """By optical flow, wherever the flow back returns to within a pixel."""
        margin, finder = int(FLOW_MARGIN * truth.shape[1]), cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
        greys = [sphere.pad(cv2.cvtColor(each, cv2.COLOR_RGB2GRAY), margin) for each in (truth, next_truth)]
        flow, back = (finder.calc(*greys[::way], None)[margin:-margin, margin:-margin] for way in (1, -1))  # type: ignore[call-overload]
        rows, columns = np.indices(truth.shape[:2], np.float32) + flow.transpose(2, 0, 1)[::-1]
        return Warp(columns, rows, np.linalg.norm(flow + sphere.fetch(back, columns, rows), axis=-1) < 1)

    def change(self, picture: Bytes, next_picture: Bytes, where: Mask | None = None) -> Floats:
        """[2]: the summed difference in 8-bit levels, and the area summed over."""
        change = difference(picture, self.pull(next_picture))
        return area_sums(change, self.visible if where is None else self.visible & where)

    def pull(self, other: Bytes) -> Bytes:
        """The other frame [H, W, 3], warped onto this one."""
        return sphere.fetch(other, self.columns, self.rows, cv2.INTER_CUBIC)


def interpolation_sums(picture: Bytes, back: Warp, previous: Bytes, ahead: Warp, following: Bytes) -> Floats:
    """[2]: the summed squared difference from the mean of both neighbours, warped onto `picture`, and the area."""
    between = (back.pull(previous).astype(np.float32) + ahead.pull(following)) / 2
    return area_sums(squared_errors(picture, between), back.visible & ahead.visible)


def inverse_with_fills(distance: Floats, seen: Mask) -> Floats:
    """Inverse distances [H, W], in which what was not `seen` lies as far away as the background around it."""
    inverse = np.where(seen, sphere.inverted(distance), np.float32(np.inf))
    for _ in range(32):
        if not np.isinf(inverse).any():
            break
        inverse = np.where(np.isinf(inverse), sphere.erode(inverse, 2), inverse)
    return np.nan_to_num(inverse, posinf=0)
