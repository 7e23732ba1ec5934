"""The view along the way between two cameras. Lengths are in camera heights.

Through a doorway, what one photo sees past the other camera is what that one has behind it, only smaller. A strip of
plain wall, skirting and floor has no features to match, but its colours and edges still have to agree.
"""

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Floats
from pantheon360.reconstruct.poses.appearance import Appearance
from pantheon360.reconstruct.shapes import log_levels

STEP = 0.01  # between the strip's pixels, as tangents
ACROSS, RISE = np.meshgrid(np.arange(-8, 9, dtype="f") * STEP, np.arange(14, -27, -1, dtype="f") * STEP)
BEHIND = np.geomspace(0.35, 10, 24, dtype="f")  # the distances that are tried for what stands behind the near camera
LEAST_AIM = 0.3  # the weight of matches at which a second strip is aimed
MOST_ZOOM = 7.0
FAINT = 0.03  # of log brightness; an edge this strong counts nearly in full
UNLIKE = 0.3  # the usual difference between unrelated colours
GREY = np.full(3, 1 / 3, np.float32)


def passage_likeness(
    far: Appearance, near: Appearance, motion: Floats, gain: Floats, matched: Floats, weights: Floats
) -> float:
    """From -1 to 1: how well the strips agree, straight ahead or where the matches lie, since a jamb may be in the way.

    `motion` [4, 4] leads from `far` to `near`, and `gain` [3] is the logarithm of how much brighter that photo is.
    `matched` [M, 2, 3] are rays in the two, with `weights` [M].
    """
    ahead = -sphere.normalized(motion[:3, 3])
    right = sphere.normalized(np.cross(ahead, near.layout.up))
    axes = np.array([right, np.cross(right, ahead), ahead], np.float32)
    x, _, z = axes @ motion[:3, :3] @ matched[:, 0].T
    asides, past = [0.0], (z > 0.8) & (matched[:, 1] @ ahead > 0.3)
    if weights[past].sum() > LEAST_AIM:
        asides.append(float(np.quantile(x[past] / z[past], 0.5, weights=weights[past], method="inverted_cdf")))
    return max(_strip_likeness(far, near, motion, gain, axes, aside) for aside in asides)


def _strip_likeness(
    far: Appearance, near: Appearance, motion: Floats, gain: Floats, axes: Floats, aside: float
) -> float:
    """The correlation of edges, at the distance where edges and colours agree best. `aside` is a tangent."""
    up, baseline, ahead = near.layout.up, np.linalg.norm(motion[:3, 3]), axes[2]
    rays = np.dstack([ACROSS + aside, RISE, np.ones_like(RISE)]) @ axes
    inverses = np.maximum(1 / (baseline + BEHIND[:, None, None]), -rays @ up).astype(np.float32)
    toward = rays + inverses[..., None] * motion[:3, 3].astype(np.float32)
    seen = log_levels(sphere.sample(far.photo, sphere.rotate(rays, motion[:3, :3].T)))
    shown = sphere.sample(near.colours, toward.reshape(-1, *rays.shape[1:])).reshape(toward.shape)
    valid = (toward @ ahead > 1 / MOST_ZOOM) & np.isfinite(shown[..., 0])
    shown = np.nan_to_num(shown, nan=4.5)

    difference = shown - seen - gain.astype(np.float32)
    light = difference @ GREY
    errors = np.minimum(np.abs(light) + 3 * np.abs(difference - light[..., None]) @ GREY, 0.5) - UNLIKE
    errors = (errors * valid).sum((1, 2)) / (valid.sum((1, 2)) + 30)
    own, theirs = _edges(seen[None]) * valid, _edges(shown) * valid
    correlations = 2 * (own * theirs).sum((1, 2)) / ((own**2 + theirs**2).sum((1, 2)) + 20)
    off_layout = np.abs(np.log(BEHIND * sphere.look_up(near.layout.inverse, ahead) + 0.01)).clip(0, 1)
    return float(correlations[(correlations - 2 * errors - 0.15 * off_layout).argmax()])


def _edges(strips: Floats) -> Floats:
    """[K, h, w] from -1 to 1, of log colours [K, h, w, 3]."""
    grey = np.ascontiguousarray((strips @ GREY).transpose(1, 2, 0))
    detail = cv2.GaussianBlur(grey, (0, 0), 0.9) - cv2.GaussianBlur(grey, (0, 0), 2.5)
    return np.tanh(np.atleast_3d(detail) / FAINT).transpose(2, 0, 1)
