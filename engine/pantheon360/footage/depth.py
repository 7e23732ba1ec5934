"""A soft distance map for each frame, from optical flow to its neighbours.

Steadying moves the camera by a few centimetres. For that, a map that is smooth and steady in time is worth more than
one with sharp edges, which would tear whatever moves.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Array, Bytes, Floats
from pantheon360.footage.warping import carry, enlarged, warp
from pantheon360.geometry.bundle_adjustment import NEAREST

FLOW_WIDTH, WIDTH = 512, 256
MARGIN = 16  # pixels across the seam
MEMORY = 0.6  # the share of its evidence that a frame hands to the next
PLAIN = 3.0  # grey levels per pixel; flow over a fainter gradient says little
EPIPOLAR_TOLERANCE = 0.35  # pixels beside the epipolar line at which flow counts half
FILL_WIDTHS = (8, 32, 128, 256)


class DepthFilter:
    """Carries the inverse distances from frame to frame, and corrects them by each frame's flow."""

    def __init__(self) -> None:
        self.flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self.flow.setFinestScale(1)
        longitudes = sphere.longitudes(np.arange(WIDTH, dtype=np.float32), WIDTH)
        self.east = np.stack([np.cos(longitudes), 0 * longitudes, np.sin(longitudes)], -1)
        self.south = np.cross(sphere.ray_grid(WIDTH), self.east)
        self.pose: Floats | None = None
        self.inverse: Floats = np.zeros((WIDTH // 2, WIDTH), np.float32)
        self.evidence: Floats = np.zeros_like(self.inverse)

    def restart(self) -> None:
        self.pose = None

    def advance(self, grey: Bytes, pose: Floats, typical: float, neighbours: Sequence[tuple[Bytes, Floats]]) -> Floats:
        """The inverse distances [WIDTH/2, WIDTH] of the next frame. Pictures are FLOW_WIDTH wide, each with a pose."""
        rounds = 3 if self.pose is None else 1
        if self.pose is None:
            self.inverse, self.evidence = np.full_like(self.inverse, typical), np.zeros_like(self.inverse)
        else:
            motion = sphere.relative(pose, self.pose)
            self.inverse = carry(self.inverse, motion)
            self.evidence = warp(self.evidence, self.inverse, motion)
        self.pose = pose
        padded = sphere.pad(grey, MARGIN)
        across, down = (cv2.Sobel(grey, cv2.CV_32F, dx, 1 - dx, scale=1 / 8) for dx in (1, 0))
        texture = [cv2.blur(sphere.resize(each, WIDTH), (3, 3)) for each in (across**2, across * down, down**2)]
        for _ in range(rounds):
            evidence = MEMORY * self.evidence
            total, prior = evidence * self.inverse, enlarged(self.inverse, FLOW_WIDTH)
            for other, other_pose in neighbours:
                motion = sphere.relative(pose, other_pose)
                flow = self.flow.calc(padded, sphere.pad(warp(other, prior, motion), MARGIN), None)  # type: ignore[call-overload]
                flow = sphere.resize(flow[MARGIN:-MARGIN, MARGIN:-MARGIN], WIDTH)
                change, weight = self._measure(flow, texture, motion[:3, :3].T @ motion[:3, 3], typical)
                total += weight * (self.inverse + change).clip(0, NEAREST * typical)
                evidence += weight
            self.inverse, self.evidence = _spread(total, evidence, typical), evidence
        return self.inverse

    def _measure(self, flow: Floats, texture: list[Array], shift: Floats, typical: float) -> tuple[Floats, Floats]:
        """The change in inverse distance [h, w] that explains `flow` [h, w, 2], and how far to believe it."""
        shift, narrowing = shift * np.float32(FLOW_WIDTH / (2 * np.pi)), sphere.solid_angles(WIDTH)
        # Pixels of the horizon's size by which a point moves for each unit of inverse distance.
        east, south = self.east @ shift, self.south @ shift
        flow_east, flow_south = flow[..., 0] * narrowing, flow[..., 1]
        sensitivity = east**2 + south**2 + np.float32(1e-12)
        change = (flow_east * east + flow_south * south) / sensitivity
        epipolar_error = (flow_east * south - flow_south * east) ** 2 / sensitivity
        stretched = east / narrowing
        energy = (texture[0] * stretched**2 + 2 * texture[1] * stretched * south + texture[2] * south**2) / sensitivity
        energy = np.maximum(energy, 0)
        return change, sensitivity * typical**2 * energy / (energy + PLAIN**2) / (
            1 + epipolar_error / EPIPOLAR_TOLERANCE**2
        ) ** 2


def _spread(total: Floats, evidence: Floats, typical: float) -> Floats:
    """`total` over `evidence` [h, w], averaged over a wider area the less evidence there is."""
    inverse = np.full((1, 2), typical, np.float32)
    sums, hold = np.dstack([total, evidence]), 0.02 + 0.05 * float(evidence.mean())
    for width in FILL_WIDTHS:
        near_total, near_evidence = cv2.split(sphere.blur(sphere.resize(sums, width), 0.8))
        weight = np.float32(hold * (width / WIDTH) ** 0.5)
        inverse = (near_total + weight * enlarged(inverse, width)) / (near_evidence + weight)
    return inverse
