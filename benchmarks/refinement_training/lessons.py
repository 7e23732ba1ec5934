"""What stereo makes of a generated tour before refinement, with the truth."""

from typing import NamedTuple

import numpy as np

from pantheon360.arrays import Floats
from pantheon360.reconstruct.stereo import depth
from pantheon360.reconstruct.stereo.pyramid import Level
from pantheon360.reconstruct.stereo.refinement.candidates import surface_of
from pantheon360.reconstruct.stereo.refinement.estimate import Estimate, Hunches
from pantheon360.reconstruct.stereo.refinement.stage import estimate_of, hunches_of

from ..sweep_training.tours import make_tour
from .places import fitted_interior

FIRST_TOUR = 1008  # clear of the sweep's; those just before it, with negative numbers, are left for tests


class Lesson(NamedTuple):
    """One photo."""

    own: Estimate
    hunches: Hunches
    others: list[Estimate]
    surfaces: list[Floats]  # of the others
    truth: Floats  # [H, W] inverse distances in 1/m


def make_lessons(number: int, most: int | None = None) -> list[Lesson]:
    """Of a tour with at `most` that many photos."""
    tour, lessons = make_tour(FIRST_TOUR + number, most, fitted_interior), list[Lesson]()

    def keep(level: Level) -> None:
        estimates = [estimate_of(level, view) for view in level.views]
        surfaces = [surface_of(each) for each in estimates]
        for view in np.flatnonzero([each.indoors for each in level.panoramas]):
            sources = ([each[other] for other in level.sources[view]] for each in (estimates, surfaces))
            lessons.append(Lesson(estimates[view], hunches_of(level, view), *sources, tour.truths[view]))

    level = Level(tour.panoramas)
    for stage in [*depth.STAGES[:-1], depth.in_parts(*depth.FINE_STAGES, keep)]:
        stage(level)
    return lessons
