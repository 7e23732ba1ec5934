"""python -m benchmarks.sweep_training indoors|outdoors: replace the engine's weights. It needs the `train` extra.

Each round of the sweep meets what the round before left, so the networks learn from their own results (Ross et al.
2011, DAgger). A third of the tours give examples for each of three rounds.
"""

import argparse
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from pantheon360.arrays import Array
from pantheon360.kernels.jit import in_parallel
from pantheon360.reconstruct.stereo.depth import FIRST_STAGES, match_tones
from pantheon360.reconstruct.stereo.model import fit_layouts
from pantheon360.reconstruct.stereo.pyramid import COARSE, MIDDLE, Level
from pantheon360.reconstruct.stereo.sweep.scoring import Findings, find_planes
from pantheon360.reconstruct.stereo.sweep.stage import adopt, start_sweep

from .examples import Examples, border_examples, plane_examples, rightness
from .fitting import Networks
from .places import one_room, varied_street
from .tours import Tour, make_tour

ROUNDS = 3
PATCHES, BORDERS = 150, 2000  # from each photo


def _joined(parts: Iterable[Sequence[Array]]) -> list[Array]:
    return [np.concatenate(each) for each in zip(*parts, strict=True)]


class Lesson:
    def __init__(self, tour: Tour, seed: int) -> None:
        self.level, self.truths, self.rng = Level(tour.panoramas), tour.truths, np.random.default_rng(seed)
        # Indoors, the sweep takes only the layouts and the tones from the stages before it.
        quick = [partial(Level.start, width=COARSE), fit_layouts, match_tones, partial(Level.resize, width=MIDDLE)]
        for stage in [*quick, start_sweep] if tour.panoramas[0].indoors else FIRST_STAGES:
            stage(self.level)

    def planes(self) -> list[Array]:
        return _joined(plane_examples(self.level, *each, PATCHES, self.rng) for each in enumerate(self.truths))

    def borders(self) -> list[Array]:
        return _joined(border_examples(self.level, *each, BORDERS, self.rng) for each in enumerate(self.truths))

    def sweep(self) -> list[Array]:
        """Signs and whether they were of right planes. The findings wait for a network that can judge them."""
        self.findings: list[Findings] = [find_planes(self.level, view) for view in self.level.views]
        return _joined(
            (signs.astype(np.float16), rightness(self.level, view, planes, self.truths[view]))
            for view, (planes, signs) in enumerate(self.findings)
        )

    def move_on(self) -> None:
        adopt(self.level, self.findings)
        match_tones(self.level)


def train(tours: list[Tour], steps: int) -> None:
    lessons = in_parallel(lambda number: Lesson(tours[number], number), range(len(tours)))
    networks, planes, beliefs = Networks(tours[0].panoramas[0].indoors), [], []
    for later in reversed(range(ROUNDS)):
        now, lessons = lessons[:: later + 1], [each for number, each in enumerate(lessons) if number % (later + 1)]
        planes += in_parallel(Lesson.planes, now)
        if later == ROUNDS - 1:
            features, kinds = _joined(in_parallel(Lesson.borders, now))
            networks.fit_borders(features, kinds, steps // 4)
        networks.fit_planes(Examples(*_joined(planes)), steps // 5 if later else steps)
        if later:
            beliefs += in_parallel(Lesson.sweep, lessons)
            signs, right = _joined(beliefs)
            networks.fit_beliefs(signs, right, steps // 6)
            in_parallel(Lesson.move_on, lessons)


def tours_for(kind: str) -> list[Tour]:
    """Tours 66 to 99 are left for tests."""
    if kind == "outdoors":
        return [make_tour(number, 3 + number % 2, varied_street) for number in range(101, 173, 3)]
    return [*map(make_tour, range(66)), *(make_tour(number, 3, one_room) for number in range(100, 172, 3))]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=("indoors", "outdoors"))
    parser.add_argument("--steps", type=int, default=15_000)
    arguments = parser.parse_args()
    train(tours_for(arguments.kind), arguments.steps)
