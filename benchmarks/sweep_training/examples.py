"""Features of a few segments of each photo, with how near each plane is to the truth."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import sparse
from scipy.sparse import csgraph

from pantheon360.arrays import Floats, Ints
from pantheon360.reconstruct.stereo.pyramid import Level
from pantheon360.reconstruct.stereo.sweep import inference
from pantheon360.reconstruct.stereo.sweep.scoring import SOURCES, scorers
from pantheon360.reconstruct.stereo.sweep.volume import BINS, STEP, Volume, offset_numbers

PLANES, MEMBERS = 28, 8  # drawn for each patch
TOLERANCE = 0.012  # of the mean error in log distance, by which a plane is less right than the best by a factor of e
ROUGHNESSES = (0.012, 0.03, 0.06)  # by which a patch may miss its plane, since clutter has only rough ones
CREASE_STEPS = 4


class Examples(NamedTuple):
    """Patches of segments that truly share a plane.

    Scored one by one, a sofa's segments would each pay for the doubt about its distance, and it would lie flat on the
    floor. Scored together they pay once, as they do in the sweep.
    """

    priors: Floats  # [N, PLANES, MEMBERS, F] float16
    matches: Floats  # [N, PLANES, MEMBERS, SOURCES, FEATURES] float16
    present: Floats  # [N, MEMBERS, SOURCES] 1 for each that exists
    log_weights: Floats  # [N, PLANES] how many planes each stands for
    log_truths: Floats  # [N, PLANES] 0 for the best


def errors_of(volume: Volume, truth: Floats) -> Floats:
    """[S, 3 * BINS]: each plane's mean error in log distance. `truth` [H, W] is inverse distance per camera height."""
    facing = np.abs(volume.sample_rays @ volume.frames) + 1e-6
    true = offset_numbers(truth.ravel()[volume.samples][..., None] * volume.unit / facing) - volume.firsts[:, None]
    gaps = STEP * np.abs(true.astype(np.float32)[..., None] - np.arange(BINS, dtype=np.float32))
    errors = (np.minimum(gaps, 0.15) + 0.05 * gaps).mean(1)
    return np.where(volume.possible, errors, 9).reshape(len(errors), -1)


def _patch(volume: Volume, errors: Floats, seed: int, rng: Generator) -> Ints:
    """Up to MEMBERS segments around `seed` that its best plane fits."""
    axis, place = divmod(int(errors[seed].argmin()), BINS)
    places = (place + volume.firsts[seed, axis] - volume.firsts[:, axis]).clip(0, BINS - 1)
    fits = errors[np.arange(len(errors)), axis * BINS + places] < errors.min(1) + rng.choice(ROUGHNESSES)
    links = volume.segments.borders[fits[volume.segments.borders].all(1)]
    graph = sparse.csr_array((np.ones(len(links)), tuple(links.T)), (len(errors),) * 2)
    near = csgraph.breadth_first_order(graph, seed, directed=False, return_predecessors=False)[: 2 * MEMBERS]
    return rng.permutation(near)[:MEMBERS]


def plane_examples(level: Level, view: int, truth: Floats, count: int, rng: Generator) -> Examples:
    priors, matcher = scorers(level, view)
    volume, found = priors.volume, []
    errors = errors_of(volume, truth * level.heights[view])
    past_layout = np.abs(volume.log_distances.reshape(errors.shape) - priors.log_layout[:, None])
    # What the layout has right is plentiful and easy.
    chances = volume.segments.areas * (0.3 + (past_layout[np.arange(len(errors)), errors.argmin(1)] > 0.05))
    chances *= 1 - 0.98 * volume.segments.means(level.states[view].sky)  # and so is the sky
    for seed in rng.choice(len(chances), count, replace=False, p=chances / chances.sum()):
        members = _patch(volume, errors, seed, rng)
        firsts = volume.firsts[members]
        shared = zip(firsts.max(0), (firsts + volume.counts[members]).min(0), strict=True)
        cells = np.vstack(
            [
                (3 * members + axis) * BINS - firsts[:, axis] + np.arange(*span)[:, None]
                for axis, span in enumerate(shared)
            ]
        )
        cells = cells[volume.possible.ravel()[cells].all(1)]
        if len(cells) <= PLANES:
            continue
        members = np.sort(members)
        matches = matcher.features(members)[:, np.searchsorted(volume.cells(members), cells)]
        mean_errors = errors.ravel()[cells].mean(1)
        log_truths = (mean_errors.min() - mean_errors) / TOLERANCE
        # Priority sampling (Duffield et al. 2007) favours the true planes and their likely rivals, and stays unbiased.
        alike = (matches[..., 22] * matches[..., 19].clip(0.3)).mean(2).max(0)
        interest = 1 + 300 * np.exp(log_truths) + 30 * (past_layout.ravel()[cells] < 0.04).mean(1)
        interest += 15 * matches[..., 2].mean(2).max(0) ** 2 + 20 * (alike / (alike.max() + 1e-6)) ** 8
        priorities = interest / (1 - rng.random(len(cells)))
        *drawn, last = np.argsort(-priorities)[: PLANES + 1]
        own = priors.of_cells(cells[drawn].ravel()).reshape(PLANES, len(members), -1)
        missing = (0, MEMBERS - len(members)), (0, SOURCES - len(matches))
        found.append(
            Examples(
                np.pad(own.astype(np.float16), [(0, 0), missing[0], (0, 0)]),
                np.pad(matches[:, drawn].astype(np.float16).transpose(1, 2, 0, 3), [(0, 0), *missing, (0, 0)]),
                np.pad(np.ones((len(members), len(matches)), np.float32), missing),
                np.log(np.maximum(priorities[last] / interest[drawn], 1)).astype(np.float32),
                log_truths[drawn].astype(np.float32),
            )
        )
    return Examples(*map(np.array, zip(*found, strict=True)))


def border_examples(level: Level, view: int, truth: Floats, count: int, rng: Generator) -> tuple[Floats, Ints]:
    """Features [N, F], and the column of `inference` that each border falls under, or 10 for one plane."""
    priors, _ = scorers(level, view)
    volume, segments = priors.volume, priors.volume.segments
    chosen = rng.choice(
        len(segments.borders), count, replace=False, p=segments.border_lengths / segments.border_lengths.sum()
    )
    cells = errors_of(volume, truth * level.heights[view]).argmin(1)
    axes, places = np.divmod(cells[segments.borders[chosen]], BINS)
    distances = places + np.take_along_axis(volume.border_shifts()[chosen], axes[..., None], 2)[..., 0]
    (first, second), gap = axes.T, distances[:, 1] - distances[:, 0]
    kinds = np.select(
        [(first == second) & (np.abs(gap) <= 1), gap > CREASE_STEPS, gap < -CREASE_STEPS, first == second],
        [10, inference.FIRST_NEARER + first, inference.SECOND_NEARER + second, inference.PARALLEL],
        inference.CREASE + 3 - first - second,
    )
    features = [priors.of_borders(flipped)[chosen] for flipped in (False, True)]
    return np.vstack(features).astype(np.float16), np.append(kinds, np.array(inference.FLIPPED)[kinds])


def rightness(level: Level, view: int, planes: Floats, truth: Floats) -> Floats:
    """From 0 to 1 [S]: whether `planes` [S, 3] are within about 5% of `truth` [H, W] in 1/m."""
    segments = level.appearances[view].segments
    errors = np.abs(np.log((level.inverse_of(planes[segments.labels]) + 0.05) / (truth + 0.05)))
    return segments.means(np.clip(2 - errors / 0.035, 0, 1)).astype(np.float32)
