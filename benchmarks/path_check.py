"""Score the `likely_wrong` of `path --check` against the share that is truly broken, or fit its weights anew.

    python -m benchmarks.quality home:1-2 street:1 --keep work
    python -m benchmarks.path_check work/home-1 work/home-2 work/street-1 [--fit]

Each scene holds cache/, and may hold inputs/ and truth/. Its frames are the true views, and each photo drawn from the
others.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import spearmanr

from pantheon360 import load_cache, sphere
from pantheon360.arrays import Bytes, Floats
from pantheon360.cache.model import Cache
from pantheon360.media import images
from pantheon360.paths.doubt import WEIGHTS, WIDTH, Doubt
from pantheon360.render.reproject import Reprojector

from .quality import scores
from .quality.trials import true_views

SAMPLE = np.s_[2::4, 2::4]  # the maps are smooth
AREAS = scores.compared_areas(WIDTH)[SAMPLE].ravel()


def trials(scene: Path) -> Iterator[tuple[Cache, Floats, Bytes]]:
    """A cache, a pose, and the true picture there."""
    cache = load_cache(scene / "cache")
    group = scores.largest_group(cache)
    if (scene / "truth").is_dir():
        for name, pose in true_views(scene, group).items():
            yield cache, pose, images.read_colour(scene / "truth" / name)[0]
    for photo in group if len(group) > 1 else ():
        yield replace(cache, views=[view for view in group if view is not photo]), photo.pose, photo.read().photo


def measure(cache: Cache, pose: Floats, truth: Bytes) -> Floats:
    """[pixels, maps + 1]: the maps of evidence, of which the first is what is unseen, and what is broken."""
    doubt, picture = Doubt(cache), Reprojector(cache, scores.COMPARED_WIDTH).render(pose).colour
    broken = sphere.resize(scores.broken_map(*scores.comparable(picture, truth)).astype(np.float32), WIDTH)
    return np.dstack([doubt.evidence(pose, doubt.at(pose)[0]), broken])[SAMPLE].reshape(len(AREAS), -1)


def fit(frames: Floats) -> Floats:
    """The weights of greatest likelihood for `frames` [N, pixels, maps + 1]."""
    evidence, broken = frames[..., :-1].astype(float), frames[..., -1]
    areas = AREAS / AREAS.sum() / len(frames)

    def loss(weights: Floats) -> tuple[float, Floats]:
        logits = evidence @ weights
        gradient = np.tensordot(areas * (expit(logits) - broken), evidence, 2)
        return (areas * (np.logaddexp(0, logits) - broken * logits)).sum(), gradient

    return minimize(loss, WEIGHTS, jac=True).x


def shares(frames: Floats, weights: Floats) -> Floats:
    """[3, N]: the shares of `frames` [N, pixels, maps + 1] that are likely wrong, unseen and broken."""
    return np.average([expit(frames[..., :-1] @ weights), frames[..., 0], frames[..., -1]], -1, AREAS)


def show(name: str, likely: Floats, unseen: Floats, broken: Floats) -> None:
    print(f"{name}: {len(likely)} frames; likely wrong {likely.mean():.1%}, broken {broken.mean():.1%}", end="; ")
    print(f"Spearman's correlation {spearmanr(likely, broken)[0]:.2f}, of unseen {spearmanr(unseen, broken)[0]:.2f}")


def report(measured: dict[str, Floats], refit: bool) -> None:
    scored = []
    for name, frames in measured.items():
        others = [each for each in measured.values() if each is not frames]
        scored.append(shares(frames, fit(np.concatenate(others)) if refit and others else WEIGHTS))
        show(name, *scored[-1])
    show("all", *np.hstack(scored))
    if refit:
        print("weights:", fit(np.concatenate(list(measured.values()))).round(2).tolist())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scenes", type=Path, nargs="+", metavar="SCENE")
    parser.add_argument(
        "--fit", action="store_true", help="score each scene by weights fitted on the others, and print those of all"
    )
    options = parser.parse_args()
    report({str(each): np.array([measure(*trial) for trial in trials(each)]) for each in options.scenes}, options.fit)


if __name__ == "__main__":
    main()
