"""The approximations that make sampling quicker, and the steps that they leave."""

import math
from dataclasses import dataclass
from itertools import pairwise

from pantheon360.choices import Sampling
from pantheon360.diffusion.settings import Settings

USUAL_STEPS = 25


@dataclass(frozen=True)
class Step:
    level: float  # of the noise before it
    following: float  # and after it
    guided: bool  # the UNet also runs without its condition
    whole: bool  # or else only its outer layers run, around the deep features of an earlier step


@dataclass(frozen=True)
class Shortcuts:
    refresh: int = 1  # the whole UNet runs at one step in so many, when there are USUAL_STEPS
    guided: tuple[float, float] = (0, math.inf)  # the lowest and highest noise level with guidance

    def steps(self, settings: Settings, levels: list[float]) -> list[Step]:
        """From each of the noise `levels` to the next."""
        # Fewer steps are longer, and deep features go stale sooner.
        interval = max(1, min(self.refresh, self.refresh * settings.steps // USUAL_STEPS))
        steps: list[Step] = []
        age = interval
        for level, following in pairwise(levels):
            guided = settings.guidance != (1, 1) and self.guided[0] <= level <= self.guided[1]
            # Guidance magnifies the difference between two passes, so their features must be of one age.
            whole = age >= interval or (guided and not steps[-1].guided)
            age = 1 if whole else age + 1
            steps.append(Step(level, following, guided, whole))
        return steps


EXACT = Shortcuts()
SHORTCUTS: dict[Sampling, Shortcuts] = {
    "exact": EXACT,
    "default": Shortcuts(refresh=3, guided=(0.28, math.inf)),
    "draft": Shortcuts(refresh=4, guided=(0.28, 5.42)),
}
