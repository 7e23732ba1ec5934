"""Each photo's exposure and white balance, from the tones of the surfaces that two photos both see."""

import numpy as np
from scipy.sparse import csc_array
from scipy.sparse.linalg import spsolve

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats, Mask
from pantheon360.geometry.visibility import neighbours, sight
from pantheon360.reconstruct.shapes import largest_channel, log_levels

WIDTH = 256
KNOTS = 9
DARKEST, BRIGHTEST = 12, 252  # levels outside these are clipped, and say nothing of exposure
LEAST_PIXELS = 200
AMPLE = 0.25  # the share of the sphere in common that gives a pair full weight
STIFFNESS, NEUTRAL_PULL = 3.0, 0.02
OFF_TONE, OFF_HUE = 0.4, 0.08  # logarithms, by which a pixel's ratio may differ from the median
QUANTILES = (np.arange(100) + 0.5) / 100


def match_exposures(
    photos: list[Bytes], inverses: list[Floats], usable: list[Mask], poses: Floats, rough: bool = False
) -> Floats:
    """Exposures [N, KNOTS, 3] as `cache.tone` defines them. Maps may have any size; distances are in 1/m.

    While distances are `rough`, few pixels meet their own counterparts, so none is dropped for being unlike its own.
    """
    count = len(photos)
    small = [sphere.blur(sphere.resize(photo, WIDTH).astype(np.float32), 1.0) for photo in photos]
    for colour, mask in zip(small, usable, strict=True):
        colour[sphere.dilate(~sphere.resize_mask(mask, WIDTH), 2)] = np.nan
    inverses = [sphere.resize(inverse, WIDTH) for inverse in inverses]
    areas = np.broadcast_to(sphere.solid_angles(WIDTH), inverses[0].shape)
    # Least squares on log gains. Curves are kept smooth, and a faint pull towards 1 holds what few pixels tie.
    slopes = STIFFNESS * np.diff(np.eye(KNOTS), axis=0)
    own_block = slopes.T @ slopes + NEUTRAL_PULL * np.eye(KNOTS)
    blocks = [(np.arange(KNOTS) + i * KNOTS, np.tile(own_block, (3, 1, 1))) for i in range(count)]
    targets = np.zeros((3, count * KNOTS))
    for i, others in enumerate(neighbours(poses, 5)):
        for j in others:
            seen = sight(inverses[i], poses[i], inverses[j], poses[j])
            both = np.stack([small[i], sphere.fetch(small[j], seen.columns, seen.rows)])
            ratios = log_levels(both[0]) - log_levels(both[1])
            alike = largest_channel(np.abs(ratios)) < 0.9
            # Blank sky is often at the wrong distance and still the right colour.
            shared = alike & (np.abs(seen.gap) < np.where(_is_blank(both[0]) & _is_blank(both[1]), 3, 1))
            # What the other photo saw from afar is a few of its pixels, and often glare.
            shares = (areas * np.minimum(seen.nearness, 1) ** 2)[shared]
            if len(shares) and not rough:
                usual = _are_usual(ratios[shared], shares)
                shared[shared], shares = usual, shares[usual]
            if len(shares) < LEAST_PIXELS:
                continue
            # Comparing ranks, not pixels, keeps noise in the match from flattening the curve.
            tones = np.quantile(both[:, shared], QUANTILES, axis=1, weights=shares, method="inverted_cdf")
            unknowns = np.concatenate([np.arange(KNOTS) + i * KNOTS, np.arange(KNOTS) + j * KNOTS])
            block, weight = np.zeros((3, 2 * KNOTS, 2 * KNOTS)), min(shares.sum() / areas.sum() / AMPLE, 1) ** 2
            for channel, pairs in enumerate(tones.transpose(2, 0, 1)):
                own, theirs = pairs[((pairs > DARKEST) & (pairs < BRIGHTEST)).all(1)].T
                hats = np.maximum(1 - np.abs(np.sqrt(own * theirs)[:, None] / 255 * (KNOTS - 1) - np.arange(KNOTS)), 0)
                rows = np.hstack([hats, -hats])
                block[channel] = weight * rows.T @ rows
                targets[channel, unknowns] += weight * rows.T @ np.log(own / theirs)
            blocks.append((unknowns, block))
    places = np.hstack([np.reshape(np.meshgrid(unknowns, unknowns), (2, -1)) for unknowns, _ in blocks])
    values = np.hstack([block.reshape(3, -1) for _, block in blocks])
    gains = [spsolve(csc_array((each, tuple(places))), target) for each, target in zip(values, targets, strict=True)]
    return np.exp(gains).reshape(3, count, KNOTS).transpose(1, 2, 0)


def _are_usual(ratios: Floats, shares: Floats) -> Mask:
    """[N] of the log `ratios` [N, 3]. The rest are two things, such as a door frame and the wall that it slid onto."""
    gaps = ratios - np.quantile(ratios, 0.5, axis=0, weights=shares, method="inverted_cdf")
    hues = gaps - gaps @ np.full((3, 1), 1 / 3)
    return (largest_channel(np.abs(gaps)) < OFF_TONE) & (largest_channel(np.abs(hues)) < OFF_HUE)


def _is_blank(colour: Floats) -> Mask:
    grey = np.nan_to_num(colour[..., 1])
    return sphere.dilate(grey, 2) + sphere.dilate(-grey, 2) < 12
