"""From the scores of all planes to one plane for each segment, and the signs of whether it is right."""

import numpy as np
from scipy import sparse

from pantheon360.arrays import Floats, Ints
from pantheon360.reconstruct.stereo.segments import STEP
from pantheon360.reconstruct.stereo.sweep.features import Appearance, diffused
from pantheon360.reconstruct.stereo.sweep.inference import IMPOSSIBLE, choose_planes
from pantheon360.reconstruct.stereo.sweep.volume import BINS, Volume

# Log-odds, for each length of a border.
OUTLINE = 1.5  # added to the network's, since an outline leaves the distance across it open
MISFIT, DEPTH = 0.3, 0.08  # see `choose_planes`
LEAST_PRICE = 0.1
PASSES = 8
WORST = 4  # the most that one segment counts against a plane, where segments are pooled
PATCH = 5  # how many segments a pooled score stands for
CLOSE = 0.05  # in log distance


class Choice:
    def __init__(self, appearance: Appearance, scores: Floats, odds: Floats, cohesion: Floats) -> None:
        """`scores` [S, 3, BINS] are log-likelihoods. `odds` [B, 10] are for one plane against each other case.

        `cohesion` [B, 1] weighs each border.
        """
        self.volume, segments = appearance.volume, appearance.segments
        odds = np.maximum(odds + np.repeat([0, OUTLINE], [4, 6]), LEAST_PRICE)
        prices = np.hstack([odds, np.broadcast_to([MISFIT, DEPTH], (len(odds), 2))])
        prices *= cohesion * segments.border_lengths[:, None] / STEP
        costs = -self._relative(scores) * (segments.areas / STEP**2).astype(np.float32)[:, None, None]
        self.cells = choose_planes(self.volume, np.where(self.volume.possible, costs, IMPOSSIBLE), prices, PASSES)
        rows, places = np.divmod(self.cells, BINS)
        names, (first, second) = (self.volume.firsts.ravel()[rows] + places) * 3 + rows % 3, segments.borders.T
        self.coplanar = appearance.averaging(segments.border_lengths * (names[first] == names[second]))
        self.planes = self.volume.planes(self.cells, _peaks(self.volume, scores, self.cells, self.coplanar))

    def _relative(self, scores: Floats) -> Floats:
        scores = np.where(self.volume.possible, scores, -IMPOSSIBLE)
        return scores - scores.max((1, 2), keepdims=True)

    def chances(self, scores: Floats) -> Floats:
        """[S]: how likely `scores` [S, 3, BINS] make the chosen distance, pooled over each segment's surface."""
        volume = self.volume
        places = (volume.firsts - volume.firsts.min()).reshape(-1, 1) + np.arange(BINS)
        aligned = np.zeros((len(places), places.max() + 1), np.float32)
        cells = places + aligned.shape[1] * np.arange(len(places))[:, None]
        aligned.ravel()[cells] = np.maximum(self._relative(scores) + WORST, 0).reshape(-1, BINS)
        pooled = diffused(aligned.reshape(len(scores), -1), self.coplanar, 3).ravel()[cells].reshape(scores.shape)
        chances = np.exp(PATCH * self._relative(pooled))
        close = np.abs(volume.log_distances - volume.log_distances.ravel()[self.cells, None, None]) < CLOSE
        return (chances * close).sum((1, 2)) / chances.sum((1, 2))


def _peaks(volume: Volume, scores: Floats, cells: Ints, coplanar: sparse.csr_array) -> Floats:
    """Parts of a step [S]: a parabola through the scores of a whole surface places it between two offsets."""
    rows, places = np.divmod(cells, BINS)
    possible = np.pad(volume.possible.reshape(-1, BINS)[rows], [(0, 0), (1, 1)])
    inner = np.take_along_axis(possible, places[:, None] + [0, 2], 1).all(1)
    nearer, here, farther = diffused(scores.ravel()[cells[:, None] + np.outer(inner, [-1, 0, 1])], coplanar, 30).T
    return np.clip((farther - nearer) / (2 * np.maximum(2 * here - nearer - farther, 0.02)), -0.5, 0.5)
