"""Which photos are worth matching in full, so that the work grows in step with their number."""

from itertools import combinations, pairwise

import numpy as np
from scipy.cluster.vq import vq

from pantheon360 import sphere
from pantheon360.arrays import Floats
from pantheon360.kernels.jit import in_parallel
from pantheon360.reconstruct.poses.features import Features
from pantheon360.reconstruct.poses.matching import match

PARTNERS = 4  # for each photo
CANDIDATES = 16  # for each photo, among which its partners are chosen
LARGEST = 400  # features, by which they are chosen
WORDS = 64


def shortlist(features: list[Features]) -> list[tuple[int, int]]:
    """Photos taken one after the other, and those whose largest features are most alike."""
    photos = range(len(features))
    if len(photos) <= 2 * PARTNERS:
        return list(combinations(photos, 2))
    signatures = _signatures(features)
    candidates = _best_pairs(signatures @ signatures.T, CANDIDATES)
    counts = np.full((len(photos),) * 2, -1.0)
    counts[tuple(np.transpose(candidates))] = in_parallel(
        lambda ij: (match(features[ij[0]], features[ij[1]], LARGEST)[1] ** 2).sum(), candidates
    )
    return sorted({*_best_pairs(np.maximum(counts, counts.T), PARTNERS), *pairwise(photos)})


def _best_pairs(likeness: Floats, count: int) -> list[tuple[int, int]]:
    """Each photo with the `count` others that are most like it by `likeness` [N, N]."""
    np.fill_diagonal(likeness, -np.inf)
    best = np.argsort(-likeness, axis=1)[:, :count].tolist()
    return sorted({(min(i, j), max(i, j)) for i, row in enumerate(best) for j in row if i != j})


def _signatures(features: list[Features]) -> Floats:
    """Unit vectors [N, WORDS * 128] that are close for photos of one place: VLAD, with sampled features as words."""
    pool = np.concatenate([each.descriptors[:LARGEST] for each in features] + [np.eye(1, 128, dtype=np.float32)])
    words = np.random.default_rng(0).choice(pool, WORDS)
    means = np.zeros((len(features), WORDS, 128), np.float32)
    for own, each in zip(means, features, strict=True):
        members = vq(each.descriptors, words)[0] == np.arange(WORDS)[:, None]
        own[:] = sphere.normalized(members @ each.descriptors)
    return sphere.normalized(sphere.normalized(means - means.mean(0)).reshape(len(features), -1))
