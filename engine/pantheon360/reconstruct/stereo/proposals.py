"""Mending measured distances from a network's, as far as the photos bear those out."""

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Floats
from pantheon360.reconstruct.stereo.orientation import tangent_planes
from pantheon360.reconstruct.stereo.pyramid import Level

AGREEMENT = 0.04  # the logarithm of the ratio within which two distances are one
FAR = 0.02  # per camera height; beyond this, all distances are much alike
BORNE_OUT = 0.75  # the share of the measured pixels around it that must agree with a network
AS_GOOD = 0.7  # the share of a pixel's confidence that it must keep
SLIVER = 3  # pixels to each side of its middle
SURROUNDINGS = 3.0  # pixels, at the width below
SMALL = 128


def follow_proposals(level: Level) -> None:
    """A pixel takes a network's distance if its surroundings agree with that network, and no photo has more doubt."""
    views = [view for view in level.active if level.panoramas[view].proposal]
    if not views:
        return
    measured = level.inverses()
    trusts, mended = level.confidences(measured, views), list(measured)
    for view in views:
        state, proposal = level.states[view], level.panoramas[view].proposal
        assert proposal
        proposed = sphere.resize(proposal.inverse, level.width, cv2.INTER_NEAREST_EXACT)
        weights = trusts[view] ** 2 * state.sureness
        seen, far = sphere.resize_mask(proposal.seen, level.width), FAR / float(level.heights[view])
        mended[view] = np.where(seen, _mended(measured[view], proposed, weights * seen, far), measured[view])
    confidences = level.confidences(mended, views)
    for view in views:
        state = level.states[view]
        changed = mended[view] != measured[view]
        # A sliver along an outline may only show that the network is the coarser, so it has to do better.
        broad = sphere.dilate(sphere.erode(changed, SLIVER), SLIVER)
        taken = changed & (confidences[view] > np.where(broad, AS_GOOD, 1) * trusts[view])
        state.planes = np.where(taken[..., None], tangent_planes(mended[view], level.rays), state.planes)


def _mended(measured: Floats, proposed: Floats, weights: Floats, far: float) -> Floats:
    """Inverse distances [H, W]. `weights` say which of the `measured` ones to judge by."""
    solid = weights * (measured > far) * (proposed > 0)
    if not solid.any():
        return measured
    ratios = np.log((measured + 1e-6) / (proposed + 1e-6))
    ratios -= (usual := np.quantile(ratios[::4, ::4], 0.5, weights=solid[::4, ::4] + 1e-9, method="inverted_cdf"))
    # A network's scale drifts from place to place.
    proposed = proposed * np.exp(usual + _around(ratios, solid * (np.abs(ratios) < 2 * AGREEMENT)))
    agrees = np.abs(np.log((measured + far) / (proposed + far))) < AGREEMENT
    return np.where(~agrees & (_around(agrees, weights) > BORNE_OUT), proposed, measured).astype(np.float32)


def _around(values: Floats, weights: Floats) -> Floats:
    """The weighted mean [H, W] near each pixel, or from farther off where little has weight."""
    sums = sphere.resize(np.dstack([values * weights, weights]).astype(np.float32), SMALL)
    sums = sphere.blur(sums, SURROUNDINGS) + 0.1 * sphere.blur(sums, 4 * SURROUNDINGS) + 0.01 * sums.mean((0, 1))
    return sphere.resize(sums[..., 0] / (sums[..., 1] + 1e-9), values.shape[1], cv2.INTER_LINEAR)
