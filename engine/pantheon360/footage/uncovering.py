"""What a shifted camera sees behind near things, taken from the neighbouring frames.

A depth edge is made sharp only where the neighbours bear that out, which they cannot do for something that moves.
So gaps open beside still things alone, and the rest keeps its own frame's colour.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats, Mask
from pantheon360.footage.depth import FLOW_WIDTH
from pantheon360.footage.warping import carry, carry_once, enlarged, warp
from pantheon360.geometry.visibility import colour_difference

BLUR = 5  # pixels of the soft map over which it spreads an edge, to each side
LEAST_GAP = 0.8  # pixels at FLOW_WIDTH
ALIKE = 10.0  # levels
BETTER = 0.6  # the share of the soft map's mismatch under which a sharp edge replaces it
WINDOW = 1.5  # pixels
ROW = 1024  # OpenCV looks pixels up in rows of limited length

Neighbours = Sequence[tuple[Bytes, Floats]]  # pictures [H, W, 3] and their poses


def show_from(target: Floats, width: int, photo: Bytes, pose: Floats, soft: Floats, neighbours: Neighbours) -> Bytes:
    """The picture [width/2, width, 3] at the pose `target`. `photo` and its inverse distances `soft` are at `pose`."""
    small = [(sphere.resize(other, FLOW_WIDTH), other_pose) for other, other_pose in neighbours]
    inverse, shares = _find_gaps(sphere.resize(photo, FLOW_WIDTH), soft, pose, small, target)
    inverse = enlarged(inverse, width)
    colour = warp(photo, inverse, sphere.relative(target, pose), cv2.INTER_CUBIC)
    for share, (other, other_pose) in zip(shares, neighbours, strict=True):
        if share.any():
            _paste(colour, share, other, inverse, sphere.relative(target, other_pose))
    return colour


def _find_gaps(
    photo: Bytes, soft: Floats, pose: Floats, neighbours: Neighbours, target: Floats
) -> tuple[Floats, Floats]:
    """The inverse distances from the pose `target`, and the share [K, H, W] of each pixel that each neighbour gives.

    `photo` [H, W, 3] and its inverse distances `soft` [h, w] are seen from `pose`.
    """
    width, motion = photo.shape[1], sphere.relative(target, pose)
    shares = np.zeros((len(neighbours), *photo.shape[:2]), np.float32)
    pixels = float(np.linalg.norm(motion[:3, 3])) * width / (2 * np.pi)  # of shift for each unit of inverse distance
    carried, far, near = carry(soft, motion), sphere.erode(soft, BLUR), sphere.dilate(soft, BLUR)
    if not neighbours or (near - far).max() * pixels < LEAST_GAP:
        return carried, shares
    soft, far, near = (enlarged(each, width) for each in (soft, far, near))
    mismatch = _mismatch(photo, soft, pose, neighbours)
    sharp, least, still = soft, np.minimum(BETTER * mismatch, ALIKE), mismatch < ALIKE
    for hypothesis in (far, near):
        mismatch = _mismatch(photo, hypothesis, pose, neighbours) + 0.1 * ALIKE
        better = (mismatch < least) & ((near - far) * pixels > LEAST_GAP)
        sharp, least = np.where(better, hypothesis, sharp), np.where(better, mismatch, least)
        still |= better

    # Looked up from the front, a pixel settles on the nearest surface. In a gap it swings between the two sides.
    first = carry_once(sharp, enlarged(sphere.dilate(carried, BLUR), width), motion)
    second = carry_once(sharp, first, motion)
    third = carry_once(sharp, second, motion)
    gap = sphere.blur((np.abs(third - second) * pixels > LEAST_GAP).astype(np.float32), 0.7)
    inverse = np.where(gap > 0.2, sphere.erode(np.minimum(second, third), 1), third)
    own, rim = warp(photo, inverse, motion), (gap < 0.2) * (inverse < sphere.blur(inverse, 3))
    gap *= sphere.dilate(warp(still.astype(np.float32), inverse, motion), 2)
    for share, (other, other_pose) in zip(shares, neighbours, strict=True):
        to_other = sphere.relative(target, other_pose)
        # The neighbour must look past the near thing, and must show beside the gap what this frame shows there.
        sees = _in_view(inverse, to_other, sphere.dilate(inverse, 3))
        unlike = colour_difference(own, warp(other, inverse, to_other))
        agrees = sphere.blur(rim * (ALIKE - unlike), 2 * WINDOW) > 0
        share[:] = np.minimum(2 * gap, 1) * sphere.blur((sees & agrees).astype(np.float32), 0.7)
    return inverse, shares * (shares > 0.1)


def _mismatch(photo: Bytes, inverse: Floats, pose: Floats, neighbours: Neighbours) -> Floats:
    """Levels [H, W] against the neighbour that agrees best, since the other may not see the place."""
    seen = (warp(other, inverse, sphere.relative(pose, other_pose)) for other, other_pose in neighbours)
    return np.min([sphere.blur(colour_difference(photo, each), WINDOW) for each in seen], 0)


def _in_view(inverse: Floats, motion: Floats, front: Floats) -> Mask:
    """[H, W]: whether the camera that `motion` [4, 4] leads to sees each point past what is as near as `front`."""
    aside = sphere.make_pose(np.eye(3), -motion[:3, :3].T @ motion[:3, 3]).astype(np.float32)
    return warp(inverse, front - inverse, aside) <= (front + inverse) / 2


def _paste(colour: Bytes, share: Floats, source: Bytes, inverse: Floats, motion: Floats) -> None:
    """Mix `source`, warped as by `warp`, into `colour` [H, W, 3] by `share` [h, w], looking up only those pixels."""
    width = colour.shape[1]
    share = enlarged(share, width)
    rows, columns = np.nonzero(share)
    rays = sphere.rotate(sphere.pixels_to_rays(columns.astype(float), rows.astype(float), width), motion[:3, :3])
    rays += inverse[rows, columns, None] * motion[:3, 3]
    seen = sphere.sample(source, np.resize(rays, (len(rays) // ROW + 1, ROW, 3)), cv2.INTER_CUBIC)
    own = colour[rows, columns].astype(np.float32)
    colour[rows, columns] = np.rint(own + share[rows, columns, None] * (seen.reshape(-1, 3)[: len(rays)] - own))
