"""Telling one bay of a repeating place from the next.

Along a corridor, the link with the most matches is the one to the bay that is seen from the most similar spot, which
need not be the same bay. So the second camera is slid along the walls, and each spot where features line up is a
rival. Wrong bays match less the longer the step, at a rate that the rivals themselves show; the true one stands out
above that rate. Where it hardly does, the order of the photos decides: people walk on, with even steps.

Lengths are in units of the first photo's usual distance to what stands beside it.
"""

from dataclasses import dataclass, replace
from itertools import groupby, pairwise

import numpy as np
from scipy import ndimage, signal, stats
from scipy.spatial import KDTree

from pantheon360 import sphere
from pantheon360.arrays import Floats, Ints
from pantheon360.kernels.jit import in_parallel
from pantheon360.reconstruct.poses.features import Features
from pantheon360.reconstruct.poses.pairs import Pair, Pairs, both_ways, fit_pair, shared_points

ALIKE = 0.5  # descriptor distance
NEARBY = np.radians(6)  # features this close to measured ones take their distance
OFF_LINE = np.radians(3)
STEEPEST = 0.9  # cosine to the direction of sliding; features farther ahead hardly move
REACH, BIN = 3.0, 0.0125
LEAST_VOTES, MOST_VOTERS = 15, 3000
CLOSE_RIVAL = 0.35  # a second bay with this share of the best one's votes makes a place repeating

# Scores are logarithms of votes.
PLAIN = 1.0  # the lead with which looks alone decide
SHORT = 0.15  # from so alike a spot, a wrong bay can match as well as the right one
STRIDE = 0.7  # against a long step, for each unit of length
SWERVE = 1.0  # against turning back, and less against a change of pace
UNEVEN, TURNED = SWERVE / 3, 0.8 * SWERVE  # the cost of doubling the pace, and more than that of a square corner
TIE = 0.25  # with a smaller lead, even the order does not tell


@dataclass(frozen=True)
class Bay:
    """A spot where the second camera may stand."""

    step: Floats  # [3] in the first camera's axes
    matches: Ints  # [M, 2] that vote for it
    votes: float
    linked: bool  # whether it is the spot that the pair's own motion leads to
    score: float = 0.0  # how far its votes exceed a wrong bay's at that length


Rivals = dict[tuple[int, int], list[Bay]]  # by the numbers of the two photos
Choices = dict[tuple[int, int], Bay]


def settle_bays(features: list[Features], pairs: Pairs) -> tuple[Pairs, int]:
    """`pairs` with each link led to the right bay, or dropped. Also how many links the order of the photos decided."""
    clouds = {
        ij: shared_points(features[ij[0]].rays, features[ij[1]].rays, pair) for ij, pair in both_ways(pairs).items()
    }

    def rivals_of(ij: tuple[int, int]) -> list[Bay]:
        # A link's own points would vouch for it, so another's are taken where they are about as many.
        source = max((each for each in clouds if each[0] == ij[0]), key=lambda k: len(clouds[k]) / (1 + (k == ij)))
        return _find_bays(features[ij[0]], features[ij[1]], pairs[ij], clouds[source])

    rivals = dict(zip(pairs, in_parallel(rivals_of, pairs), strict=True))
    repeating = {
        photo for (i, j), bays in rivals.items() if _repeats(features[i], features[j], bays) for photo in (i, j)
    }
    rivals = _scored({ij: bays for ij, bays in rivals.items() if bays and repeating.intersection(ij)})
    plain = {
        ij: bays[0] for ij, bays in rivals.items() if _lead(bays) >= PLAIN and np.linalg.norm(bays[0].step) > SHORT
    }
    walk = {i: [plain[i, j]] if (i, j) in plain else bays for (i, j), bays in rivals.items() if j == i + 1}
    chosen = _without_conflicts(_by_order(walk, pairs) | plain, plain)
    settled = {ij: pair for ij, pair in pairs.items() if ij not in rivals}
    for (i, j), bay in chosen.items():
        if pair := pairs[i, j] if bay.linked else fit_pair(features[i], features[j], bay.matches):
            settled[i, j] = pair
    return settled, len(chosen) - len(plain)


def _repeats(first: Features, second: Features, bays: list[Bay]) -> bool:
    """Whether the two most voted for `bays` are close rivals. Votes also pile up by chance, but bear out no pose."""
    close = len(bays) > 1 and bays[1].votes > CLOSE_RIVAL * bays[0].votes
    return close and all(bay.linked or fit_pair(first, second, bay.matches) for bay in bays[:2])


def _find_bays(first: Features, second: Features, pair: Pair, points: Floats) -> list[Bay]:
    """The most voted for first. `points` [P, 3] lie on the first photo's surfaces, in its axes and at any scale."""
    if len(points) < LEAST_VOTES:
        return []
    gaps, nearest = KDTree(sphere.normalized(points)).query(first.rays, 7)
    # A match to a bay farther on makes a point seem nearer, so nearly the farthest of those around is taken.
    distances = np.sort(np.linalg.norm(points, axis=1)[nearest], 1)[:, -2]
    known = np.flatnonzero(gaps[:, 1] < NEARBY)
    if len(known) < LEAST_VOTES:
        return []
    places = first.rays * (distances / np.median(distances[known]))[:, None]
    rays = second.rays @ pair.motion[:3, :3]
    start = np.linalg.inv(pair.motion)[:3, 3]
    if not pair.same_spot:
        own = pair.matches[np.isin(pair.matches[:, 0], known)]
        lengths = _slides(places[own[:, 0]], rays[own[:, 1]], start)
        if not np.isfinite(lengths).any():
            return []
        start = start * np.nanquantile(lengths, 0.35)
    voters = known[:: len(known) // MOST_VOTERS + 1]
    similarity = first.descriptors[voters] @ second.descriptors.T
    rows, columns = np.divmod(np.flatnonzero(similarity > 1 - ALIKE**2 / 2), len(rays))
    # About 1 on average. The very same feature is closer than its look-alike.
    weights = 3 * (1 - np.sqrt(np.abs(2 - 2 * similarity[rows, columns])) / ALIKE)
    matches = np.column_stack([voters[rows], columns])
    along_walls = [_along(places, rays, matches, weights, start, wall) for wall in first.axes.T[:2]]
    return max(along_walls, key=lambda bays: (sum(bay.votes for bay in bays if not bay.linked), len(bays)))


def _along(places: Floats, rays: Floats, matches: Ints, weights: Floats, start: Floats, wall: Floats) -> list[Bay]:
    """The bays on the line through `start` [3] that runs along `wall` [3]."""
    slides = _slides(places[matches[:, 0]] - start, rays[matches[:, 1]], wall)
    counts, edges = np.histogram(slides, round(2 * REACH / BIN), (-REACH, REACH), weights=weights)
    votes = 5 * ndimage.gaussian_filter1d(counts, 2)
    peaks, found = signal.find_peaks(votes, prominence=LEAST_VOTES)
    # Rails and skirtings match at any step, and a bay has to rise clear of them.
    peaks = peaks[found["prominences"] > 0.25 * votes[peaks]]
    bays: list[Bay] = []
    for peak in peaks[np.argsort(-votes[peaks])]:
        slide = edges[peak] + BIN / 2
        step = start + slide * wall
        if not any(_same_bay(step, bay.step) for bay in bays):
            bays.append(Bay(step, matches[np.abs(slides - slide) < 4 * BIN], votes[peak], _same_bay(step, start)))
    return bays


def _same_bay(step: Floats, other: Floats) -> bool:
    """Distances are rough, so the longer a step, the less exactly it is known."""
    return bool(np.linalg.norm(step - other) < 6 * BIN + 0.15 * np.linalg.norm(step))


def _slides(places: Floats, rays: Floats, direction: Floats) -> Floats:
    """How far [M] a camera must go along `direction` [3] to see `places` [M, 3] along `rays` [M, 3], or NaN."""
    beside, across = (each - (each @ direction)[:, None] * direction for each in (places, rays))
    fits = np.linalg.norm(sphere.normalized(beside) - sphere.normalized(across), axis=1) < OFF_LINE
    fits &= np.maximum(np.abs(rays @ direction), np.abs(sphere.normalized(places) @ direction)) < STEEPEST
    reach = np.linalg.norm(beside, axis=1) / np.maximum(np.linalg.norm(across, axis=1), 1e-9)
    return np.where(fits, places @ direction - reach * (rays @ direction), np.nan)


def _scored(rivals: Rivals) -> Rivals:
    """The best scored first. Most bays are wrong, so a robust line through all of them gives a wrong bay's votes."""

    def logs(bay: Bay) -> tuple[float, float]:
        return np.log(np.linalg.norm(bay.step) + 4 * BIN), np.log(bay.votes)

    if not rivals:
        return rivals
    lengths, votes = np.array([logs(bay) for bays in rivals.values() for bay in bays]).T
    slope = float(np.clip(stats.siegelslopes(votes, lengths).slope, -1, 0))
    usual = np.median(votes - slope * lengths)
    return {
        ij: sorted(
            (replace(bay, score=logs(bay)[1] - slope * logs(bay)[0] - usual) for bay in bays), key=lambda b: -b.score
        )
        for ij, bays in rivals.items()
    }


def _lead(bays: list[Bay]) -> float:
    """By how much the best scored of `bays` beats the next, and the usual wrong bay."""
    return bays[0].score - max([0, *(bay.score for bay in bays[1:])])


def _without_conflicts(chosen: Choices, plain: Choices) -> Choices:
    """`chosen` without steps that fail to add up to a `plain` link over them, as those of shuffled photos do."""
    doubted = set()
    for (first, last), bay in plain.items():
        legs = list(pairwise(range(first, last + 1)))
        walked = sum(np.linalg.norm(chosen[leg].step) if leg in chosen else np.inf for leg in legs)
        if not 0.75 < walked / np.linalg.norm(bay.step) < 1.33:
            doubted.update(legs)
    return {ij: bay for ij, bay in chosen.items() if ij in plain or ij not in doubted}


def _by_order(walk: dict[int, list[Bay]], pairs: Pairs) -> Choices:
    """Of the bays that lead from each photo to the next, those on the likeliest walk, unless another is as likely."""
    chosen = {}
    for _, run in groupby(enumerate(sorted(walk)), lambda each: each[1] - each[0]):
        photos = [photo for _, photo in run]
        steps = {i: np.array([bay.step for bay in walk[i]]) for i in photos}
        own = {i: [bay.score for bay in walk[i]] - STRIDE * np.linalg.norm(steps[i], axis=1) for i in photos}
        swerves = {i: _swerves(steps[i] @ pairs[i, j].motion[:3, :3].T, steps[j]) for i, j in pairwise(photos)}
        # The best total before and after each bay, by Viterbi's method from both ends.
        before, after = ({i: 0 * own[i] for i in photos} for _ in range(2))
        for i in photos[:-1]:
            before[i + 1] = ((before[i] + own[i])[:, None] - swerves[i]).max(0)
        for i in photos[-2::-1]:
            after[i] = (after[i + 1] + own[i + 1] - swerves[i]).max(1)
        totals = {i: before[i] + own[i] + after[i] for i in photos}
        best = {i: int(totals[i].argmax()) for i in photos}
        for i in photos:
            # Where even the likeliest walk is uneven, the photos may be out of order or too far apart.
            swerve = max((swerves[k][best[k], best[k + 1]] for k in (i - 1, i) if k in swerves), default=0)
            by_looks = best[i] == 0 and _lead(walk[i]) > TIE
            if swerve < (TURNED if by_looks else UNEVEN) and (totals[i] > totals[i].max() - TIE).sum() == 1:
                chosen[i, i + 1] = walk[i][best[i]]
    return chosen


def _swerves(first: Floats, second: Floats) -> Floats:
    """The cost [A, B] of each of the steps `second` [B, 3] after each of `first` [A, 3]."""
    lengths = np.linalg.norm(first, axis=1)[:, None] + np.linalg.norm(second, axis=1)
    return SWERVE * np.linalg.norm(first[:, None] - second, axis=-1) / (lengths + BIN)
