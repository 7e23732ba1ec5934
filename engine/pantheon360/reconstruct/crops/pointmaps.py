"""Joining the point maps and poses of a panorama's crops into one distance map and one pose."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.spatial.transform import Rotation
from scipy.special import expit

from pantheon360 import sphere
from pantheon360.arrays import Floats, Mask
from pantheon360.reconstruct.crops.cutting import Crops, sharpened
from pantheon360.reconstruct.crops.overlaps import find_overlaps

CROPS = Crops(504, ((0, 8), (-60, 8)))
LEAST_CONFIDENCE = 0.25
DEPTH_EDGE = 0.03  # a 3x3 neighbourhood's range of depth over its middle's
NORMAL_EDGE = np.radians(5)
_NEIGHBOURS = np.ones((3, 3), np.uint8)


@dataclass(frozen=True)
class PointMaps:
    """What the network returns for the crops of one panorama, in OpenCV's axes."""

    points: Floats  # [K, S, S, 3] in each crop's camera
    logits: Floats  # [K, S, S] of the confidence
    poses: Floats  # [K, 4, 4] camera to world


@dataclass(frozen=True)
class Fused:
    pose: Floats  # [4, 4] camera to world
    inverse: Floats  # [H, W] inverse distance in the world's units; 0 where no crop is confident
    kept: Mask  # [H, W] True where a crop is confident and not on an edge
    scatter: float  # radians by which a typical crop disagrees with the pose

    def moved(self, turn: Floats, scale: float, offset: Floats) -> "Fused":
        """In a world turned by `turn` [3, 3], then scaled, then moved by `offset` [3]."""
        pose = sphere.make_pose(turn @ self.pose[:3, :3], scale * turn @ self.pose[:3, 3] + offset)
        return replace(self, pose=pose, inverse=self.inverse / np.float32(scale))


def fuse_point_maps(crops: Crops, maps: PointMaps) -> Fused:
    confidence = expit(maps.logits)
    confident = confidence > LEAST_CONFIDENCE
    kept = confident & ~np.stack([find_edges(*each) for each in zip(maps.points, confident, strict=True)])
    # Only depth is taken from a point: its direction is known better than the network could guess it.
    inverse_depths = sphere.inverted(maps.points[..., 2])
    inverse_depths *= _common_scales(crops, inverse_depths, kept)[:, None, None]
    # An edge's pixels are still the best hint of which side of it they lie on.
    inverse = crops.blend(inverse_depths, confidence * (kept + 1e-3 * confident))
    inverse = sharpened(inverse * (crops.share(confident) > 0.3))
    pose, scatter = _common_pose(crops, maps.poses, confident.mean((1, 2)))
    return Fused(pose, inverse, (crops.share(kept) > 0.3) & (inverse > 0), scatter)


def find_edges(points: Floats, valid: Mask) -> Mask:
    """[S, S]: where both the depth and the normal of `points` [S, S, 3] jump. Grazing ground has only the first."""
    depth = points[..., 2]
    span = cv2.dilate(depth * valid, _NEIGHBOURS) - cv2.erode(np.where(valid, depth, depth.max()), _NEIGHBOURS)
    padded = np.pad(points, [(1, 1), (1, 1), (0, 0)], "edge")
    spokes = [side - points for side in (padded[:-2, 1:-1], padded[1:-1, :-2], padded[2:, 1:-1], padded[1:-1, 2:])]
    normals = sphere.normalized(np.sum([sphere.normalized(np.cross(spokes[k - 1], spokes[k])) for k in range(4)], 0))
    around = np.lib.stride_tricks.sliding_window_view(np.pad(normals, [(1, 1), (1, 1), (0, 0)], "edge"), (3, 3), (0, 1))
    bent = np.einsum("hwc,hwcij->ijhw", normals, around).min((0, 1)) < np.cos(NORMAL_EDGE)
    return (span > DEPTH_EDGE * depth) & (cv2.dilate(bent.view(np.uint8), _NEIGHBOURS) > 0)


def _common_scales(crops: Crops, inverse_depths: Floats, valid: Mask) -> Floats:
    """Factors [K] with a geometric mean of 1, under which the crops agree where they overlap."""
    overlaps = find_overlaps(crops, inverse_depths, valid)
    first, second = np.log(overlaps.values * overlaps.cosines + 1e-20)
    unit = np.eye(len(valid))
    rows, targets = list(0.01 * unit), [0.0] * len(valid)
    for one, other in np.unique(overlaps.crops, axis=1).T:
        rows.append(unit[one] - unit[other])
        targets.append(np.median((second - first)[(overlaps.crops[0] == one) & (overlaps.crops[1] == other)]))
    return np.exp(np.linalg.lstsq(np.array(rows), np.array(targets))[0]).astype(np.float32)


def _common_pose(crops: Crops, poses: Floats, weights: Floats) -> tuple[Floats, float]:
    """Each crop's known turn makes its pose a vote for the panorama's. Votes far from the rest are dropped."""
    votes = Rotation.from_matrix(poses[:, :3, :3] @ sphere.OPENCV_AXES @ crops.rotations.transpose(0, 2, 1))
    weights = weights + 1e-6
    gaps = np.array([(votes * vote.inv()).magnitude() for vote in votes])
    from_middle = gaps[(gaps @ weights).argmin()]
    scatter = float(np.quantile(from_middle, 0.5, weights=weights, method="inverted_cdf"))
    weights = weights * (from_middle <= 3 * scatter + 1e-6)
    centre = np.average(poses[:, :3, 3], 0, weights)
    return sphere.make_pose(votes.mean(weights).as_matrix(), centre), scatter
