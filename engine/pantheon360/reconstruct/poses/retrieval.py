"""Which photos are worth matching in full, so that the work grows in step with their number."""

import numpy as np
from scipy.cluster.vq import vq

from pantheon360 import sphere
from pantheon360.arrays import Floats
from pantheon360.kernels.jit import in_parallel
from pantheon360.reconstruct.poses.features import Features
from pantheon360.reconstruct.poses.matching import match

PARTNERS = 4  # for each photo
FEW = 8  # photos
CANDIDATES = 16  # for each photo, among which its partners are chosen
LARGEST = 2000  # features, by which they are chosen
WORDS = 64


def find_likeness(features: list[Features]) -> Floats:
    """[N, N], positive: how well the photos' largest features match, or under 1 how alike their signatures are."""
    signatures = _signatures(features)
    likeness = (1 + signatures @ signatures.T) / 2
    candidates = _best_pairs(likeness, CANDIDATES)
    found = in_parallel(lambda ij: (match(features[ij[0]], features[ij[1]], LARGEST, True)[1] ** 2).sum(), candidates)
    for (i, j), weight in zip(candidates, found, strict=True):
        likeness[i, j] = likeness[j, i] = 1 + weight
    return likeness


def shortlist(likeness: Floats) -> list[tuple[int, int]]:
    """Each photo with those that are most like it, or all pairs if they are few."""
    return _best_pairs(likeness, PARTNERS if len(likeness) > FEW else FEW)


def _best_pairs(likeness: Floats, count: int) -> list[tuple[int, int]]:
    """Each photo with the `count` others that are most like it by `likeness` [N, N]."""
    best = np.argsort(np.where(np.eye(len(likeness)), np.inf, -likeness), axis=1)[:, :count].tolist()
    return sorted({(min(i, j), max(i, j)) for i, row in enumerate(best) for j in row if i != j})


def _signatures(features: list[Features]) -> Floats:
    """Unit vectors [N, WORDS * 128] that are close for photos of one place: VLAD, with sampled features as words."""
    pool = np.concatenate([each.descriptors[:LARGEST:8] for each in features] + [np.eye(1, 128, dtype=np.float32)])
    words = np.random.default_rng(0).choice(pool, WORDS)
    means = np.zeros((len(features), WORDS, 128), np.float32)
    for own, each in zip(means, features, strict=True):
        members = vq(each.descriptors[:LARGEST], words)[0] == np.arange(WORDS)[:, None]
        own[:] = sphere.normalized(members @ each.descriptors[:LARGEST])
    return sphere.normalized(sphere.normalized(means - means.mean(0)).reshape(len(features), -1))
