"""The endless series of training examples.

Each is a function of the seed and its number alone. So a run resumes with no random state to restore, and sees the same
examples on any number of devices.
"""

from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from pantheon360.arrays import Bytes, Ints
from pantheon360.diffusion.guides import Guide
from pantheon360.evaluation.clips import Photos
from pantheon360.training.misplacing import misplaced
from pantheon360.training.pairs import Pair
from pantheon360.training.recipe import Recipe

# The cache holds the anchor, both ends or, as in a window that goes on from another, only a photo ahead.
CACHE_SHARES = (0.5, 0.35, 0.15)
END_ANCHOR_SHARE = 0.75  # the dual-anchor model also paints windows that end on no photo
BARE_SHARE = 1 / 3  # of the thinned clips lose every point


@dataclass(frozen=True)
class Example:
    truth: Bytes  # [T, H, W, 3]
    guides: list[Guide]
    ends_on_anchor: bool
    conditioned: bool
    sigma: float  # the noise level
    noise_seed: int


@dataclass(frozen=True)
class Examples:
    pairs: Sequence[Pair]
    recipe: Recipe

    def batches(self, start: int, process: int, processes: int) -> Generator[list[Example], None, None]:
        """That process's share of each step from `start` on, read one step ahead.

        Threads do it, since a forked loader would hang on the renderer's thread pool.
        """
        size, waiting = self.recipe.batch, None
        with ThreadPoolExecutor(self.recipe.loaders) as pool:
            for step in range(start, self.recipe.steps):
                coming = pool.map(self.make, range(step * size + process, (step + 1) * size, processes))
                if waiting:
                    yield list(waiting)
                waiting = coming
            yield list(waiting or [])

    def make(self, number: int) -> Example:
        recipe, random = self.recipe, np.random.default_rng([self.recipe.seed, 1, number])
        epoch, place = divmod(number, len(self.pairs))
        pair = self.pairs[_order(recipe.seed, epoch, len(self.pairs))[place]]
        direction = int(random.choice([1, -1]))  # fusion also denoises backwards
        caches: tuple[Photos, ...] = ("first", "both", "last")
        held = random.choice(3, p=CACHE_SHARES)
        yaw = int(random.integers(pair.curation.width))
        truth = np.roll(pair.truth()[::direction], yaw, 2)
        guides = [guide.turned(yaw) for guide in pair.guides(caches[::direction][held])[::direction]]
        # As in `generate`, an anchor is a photo, which lacks what is masked, or else a whole frame that was painted.
        anchors = {0: _anchor(truth[0], guides[0], held < 2), -1: _anchor(truth[-1], guides[-1], held > 0)}
        errors = np.random.default_rng([recipe.seed, 2, number])
        if errors.random() < recipe.misplacing:
            way = np.linspace(0, 1, len(guides))
            guides = misplaced(guides, (way, 1 - np.abs(2 * way - 1), 1 - way)[held], errors)
        if random.random() < recipe.thinning:
            share = random.random() / (1 - BARE_SHARE)
            guides = [guide.without(random.random(guide.solid.shape) < share) for guide in guides]
        ends_on_anchor = random.random() < END_ANCHOR_SHARE and recipe.anchors == 2
        for end in (0, -1) if ends_on_anchor else (0,):
            guides[end] = anchors[end]
        sigma = float(random.lognormal(recipe.noise_mean, recipe.noise_spread))
        conditioned = random.random() >= recipe.dropout
        return Example(truth, guides, ends_on_anchor, conditioned, sigma, int(random.integers(2**63)))


def _anchor(truth: Bytes, drawn: Guide, is_photo: bool) -> Guide:
    known = drawn.known | (not is_photo)
    return Guide(np.where(known[..., None], truth, drawn.colour), known, known)


@lru_cache(maxsize=2)
def _order(seed: int, epoch: int, count: int) -> Ints:
    return np.random.default_rng([seed, 0, epoch]).permutation(count)
