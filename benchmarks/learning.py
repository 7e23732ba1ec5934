"""Whether a model that trains in minutes beats `--generator reproject` on scenes that it never saw.

    python benchmarks/learning.py FOLDER

It needs the `train` extra and Blender, and trains on one thread. A run that is stopped goes on where it was. The exit
status is 1 if key views, the default mode, gain under 1 dB where the model paints, or either mode loses elsewhere.
"""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from small_model import trained, write_untrained_corrector

from pantheon360 import Curation, Diffusion, Output, PathRequest, Recipe, generate, make_dataset, sphere
from pantheon360.arrays import Array, Bytes, Floats, Mask
from pantheon360.cache.store import save_cache
from pantheon360.cli.reporters import Terminal
from pantheon360.diffusion.checkpoint import SETTINGS_FILE
from pantheon360.evaluation.metrics import psnr
from pantheon360.media import images
from pantheon360.media.frame_folder import numbered_frames
from pantheon360.training.pairs import Pair, open_pairs

SMALL = Curation(width=64, frames=5)
UNSEEN = Curation(width=64, frames=9, fps=10)  # the same moves, so half of the frames lie between painted ones
RECIPE = Recipe(
    conditioning="residual",
    batch=4,
    micro_batch=4,
    learning_rate=3e-3,
    warm_up=50,
    schedule="cosine",
    dropout=0,
    thinning=0,
    misplacing=0,
    hole_weight=10,
    noise_mean=5,
    noise_spread=0,
    gradient_checkpointing=False,
    sample_every=0,
    loaders=1,
)
MODES = {"Key views": False, "Every frame": True}
REGIONS = ("Where it paints", "In all holes", "Where the photo saw", "Whole frames")
LEAST_GAINS = {("Key views", REGIONS[0]): 1.0} | {(mode, REGIONS[2]): 0.0 for mode in MODES}  # dB
LEAST_AREA = 0.002  # share of a clip; a smaller region's PSNR is mostly chance


def generated(cache: Path, pair: Pair, folder: Path, generator: str, options: Diffusion) -> tuple[Bytes, Mask]:
    """The frames [T, H, W, 3] after the first, which is the photo, and where the photo saw them."""
    output = Output(folder, width=pair.curation.width, fps=pair.curation.fps, layers=True)
    generate(cache, PathRequest(pair.folder / "path.json"), output, generator=generator, diffusion=options)
    files = numbered_frames(folder)[1:]
    masks = [images.read_mask(folder / "masks" / file.name) for file in files]
    return np.stack([images.read_colour(file)[0] for file in files]), np.stack(masks)


def region_scores(plain: Bytes, painted: Bytes, truth: Bytes, seen: Mask) -> Floats:
    """[4, 3] for each of REGIONS: its share of the clip, and the PSNR there of `plain` and of `painted`."""
    areas = np.broadcast_to(sphere.solid_angles(truth.shape[2]), seen.shape)
    errors = [np.square(each.astype(float) - truth).mean(-1) for each in (plain, painted)]
    rows = []
    for region in ((painted != plain).any(-1), ~seen, seen, np.ones_like(seen)):
        share = np.average(region, weights=areas)
        scores = [psnr(np.average(each, weights=areas * region)) if share > LEAST_AREA else np.nan for each in errors]
        rows.append([share, *scores])
    return np.array(rows)


def score_pair(pair: Pair, model: Path) -> Floats:
    """`region_scores` for each of MODES, on a move away from the clip's first frame."""
    clip, rows = pair.clip(), []
    with TemporaryDirectory() as scratch:
        for mode, every_frame in MODES.items():
            cache, options = Path(scratch, mode, "cache"), Diffusion(model, every_frame=every_frame)
            save_cache(clip.cache_of("first"), cache)  # afresh, since key views join it
            plain, seen = generated(cache, pair, cache.with_name("plain"), "reproject", Diffusion())
            painted, _ = generated(cache, pair, cache.with_name("painted"), "diffusion", options)
            rows.append(region_scores(plain, painted, clip.pictures[1:], seen))
    return np.array(rows)


def judge(scores: Array) -> bool:
    """Print the table of `scores` [scenes, modes, regions, 3]."""
    print("| Mode | Pixels | Share | `reproject` | Model | Gain | Scenes ahead |\n" + "|---" * 7 + "|")
    holds = True
    for mode, regions in zip(MODES, scores.transpose(1, 2, 3, 0), strict=True):
        for region, (shares, plain, painted) in zip(REGIONS, regions, strict=True):
            gains = (painted - plain)[~np.isnan(plain)]
            gain = gains.mean() if len(gains) else 0.0
            holds &= gain >= LEAST_GAINS.get((mode, region), -np.inf)
            if len(gains):
                print(
                    f"| {mode} | {region} | {shares.mean():.1%} | {np.nanmean(plain):.2f} | {np.nanmean(painted):.2f} "
                    f"| {gain:+.2f} ± {gains.std() / np.sqrt(max(1, len(gains) - 1)):.2f} "
                    f"| {(gains > 0).sum()} of {len(gains)} |"
                )
    print("The claim holds." if holds else "The claim FAILS.")
    return bool(holds)


def main(arguments: list[str] | None = None) -> bool:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scenes", type=int, default=480, help="to train on")
    parser.add_argument("--unseen", type=int, default=40, help="scenes to score on")
    parser.add_argument("--steps", type=int, default=3000, help="of training")
    parser.add_argument("--blender", type=Path)
    options = parser.parse_args(arguments)
    folder: Path = options.folder
    torch.set_num_threads(1)
    for name, shape, count, seed in (("scenes", SMALL, options.scenes, 0), ("unseen", UNSEEN, options.unseen, 1)):
        make_dataset(
            [], folder / name, shape, scenes=count, seed=seed, blender=options.blender, workers=1, report=Terminal()
        )
    if not (folder / "untrained" / SETTINGS_FILE).exists():
        write_untrained_corrector(folder / "untrained")
    model = trained(folder, "model", "untrained", RECIPE.model_copy(update={"steps": options.steps}))
    return judge(np.array([score_pair(pair, model) for pair in open_pairs(folder / "unseen")]))


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
