"""What the files' order and the camera's clock, GPS and compass say. Each counts as far as photos bear it out."""

from dataclasses import dataclass, replace
from itertools import chain, pairwise

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist

from pantheon360.arrays import Floats
from pantheon360.media.hints import Hints
from pantheon360.reconstruct.poses.hypotheses import LIKELY, Hypotheses, Hypothesis, Pair

NEIGHBOURS = 2.5  # the log-odds that two photos gain by being neighbours on a walk; too little to join them
FAIR = 2.0  # the score from which a hypothesis gains that in full
CONTRADICTED = 3.0  # those that a hypothesis loses if a proven sensor contradicts it
LEAST_PROOF = 3  # likely pairs, by which a sensor is judged
TURN_SLACK, GPS_SLACK = np.radians(20), 3.0  # radians; metres


@dataclass(frozen=True)
class Priors:
    hints: list[Hints]  # of each photo, in the files' order
    height: float  # the camera's, in metres

    def walks(self) -> list[list[Pair]]:
        """The pairs that would be neighbours: by the files' order, by the clock, and by GPS."""
        timed = sorted((each.time, photo) for photo, each in enumerate(self.hints) if each.time)
        located = {photo: each.position for photo, each in enumerate(self.hints) if each.position}
        walks = [list(pairwise(range(len(self.hints)))), list(pairwise(photo for _, photo in timed))]
        if located:
            photos, positions = list(located), np.array(list(located.values()))
            tree = minimum_spanning_tree(cdist(positions, positions) + 1e-3).nonzero()
            walks.append([(photos[a], photos[b]) for a, b in zip(*tree, strict=True)])
        return [[(min(pair), max(pair)) for pair in walk] for walk in walks if walk]

    def neighbours(self) -> set[Pair]:
        return set(chain(*self.walks()))

    def applied(self, hypotheses: Hypotheses) -> Hypotheses:
        """With each one's `prior`."""
        likely = {pair: each[0] for pair, each in hypotheses.items() if each and each[0].score > LIKELY}
        gains: dict[Pair, float] = {}
        for walk in self.walks():
            proven = np.mean([pair in likely for pair in walk])
            gains |= {pair: max(gains.get(pair, 0), NEIGHBOURS * proven) for pair in walk}
        errors = np.reshape([self._errors(pair, each) for pair, each in likely.items()], (-1, 2)).T
        limits = [
            2 * np.nanquantile(each, 0.75) + slack if np.isfinite(each).sum() >= LEAST_PROOF else np.inf
            for each, slack in zip(errors, (TURN_SLACK, GPS_SLACK), strict=True)
        ]

        def prior(pair: Pair, hypothesis: Hypothesis) -> float:
            # Neighbours share much, so being neighbours does not make a feeble hypothesis likely.
            gain = gains.get(pair, 0) * np.clip(hypothesis.score / FAIR, 0, 1)
            return float(gain - CONTRADICTED * (self._errors(pair, hypothesis) > np.array(limits)).sum())

        return {pair: [replace(each, prior=prior(pair, each)) for each in found] for pair, found in hypotheses.items()}

    def _errors(self, pair: Pair, hypothesis: Hypothesis) -> Floats:
        """How far [2] the compass is from `hypothesis` in radians, and GPS in metres; NaN where they do not say."""
        first, second = (self.hints[photo] for photo in pair)
        errors = np.full(2, np.nan)
        if first.heading is not None and second.heading is not None:
            x, _, z = hypothesis.motion[:3, 2]
            errors[0] = abs(np.angle(np.exp(1j * (np.arctan2(x, z) + first.heading - second.heading))))
        if first.position and second.position:
            errors[1] = abs(
                np.linalg.norm(np.subtract(first.position, second.position)) - hypothesis.baseline * self.height
            )
        return errors
