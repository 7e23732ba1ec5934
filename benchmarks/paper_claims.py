"""The paper's claims at small scale: train its model from scratch on generated scenes, and score it on others.

    python benchmarks/paper_claims.py FOLDER

It needs the `train` extra and Blender, and trains on one thread. A run that is stopped goes on where it was. The exit
status is 1 if a claim does not hold.
"""

import argparse
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from small_model import trained, write_untrained

from pantheon360.cli.reporters import Terminal
from pantheon360.diffusion.checkpoint import SETTINGS_FILE
from pantheon360.evaluation.results import SCORES_FILE, Evaluation
from pantheon360.jobs.dataset import make_dataset
from pantheon360.jobs.evaluate import Experiment, evaluate_dataset
from pantheon360.training.curation import Curation
from pantheon360.training.recipe import Recipe

SMALL = Curation(width=64, frames=5)
RECIPE = Recipe(
    batch=2,
    micro_batch=2,
    learning_rate=2e-3,
    warm_up=100,
    schedule="cosine",
    dropout=0.05,
    thinning=0.3,
    misplacing=0,
    noise_mean=2.0,
    gradient_checkpointing=False,
    loaders=1,
)
DUAL_SHARE = 0.15  # of the steps; the dual-anchor model starts from the single-anchor one
LEAST_GAIN = 3.0  # dB over no scaffold


def scored(folder: Path, name: str, experiment: Experiment) -> Evaluation:
    output = folder / "scores" / name
    if not (output / SCORES_FILE).exists():
        evaluate_dataset(folder / "unseen", experiment, output)
    return Evaluation.model_validate_json((output / SCORES_FILE).read_bytes())


def column(evaluation: Evaluation, method: str, score: str) -> np.ndarray:
    return np.array([getattr(clip, score) for clip in evaluation.clips[method]], float)


def compare(claim: str, better: np.ndarray, worse: np.ndarray, least: float = 0.0) -> bool:
    """Print by how many dB one method leads another over the same clips, with the standard error."""
    scored = ~np.isnan(better - worse)
    better, worse = better[scored], worse[scored]
    leads = better - worse
    holds = bool(leads.mean() > least)
    print(
        f"{'holds' if holds else 'FAILS'}  {claim}: {better.mean():.2f} against {worse.mean():.2f} dB, "
        f"{leads.mean():+.2f} ± {leads.std() / np.sqrt(max(1, len(leads) - 1)):.2f}, "
        f"ahead on {(leads > 0).sum()} of {len(leads)} clips"
    )
    return holds


def judge(forward: Evaluation, single: Evaluation, dual: Evaluation) -> bool:
    for title, evaluation in (("single, one photo", forward), ("single, two", single), ("dual, two", dual)):
        print(f"\n{title:22} PSNR   SSIM  holes   last   warp")
        for method, each in evaluation.scores.items():
            figures = each.psnr, each.ssim, each.hole_psnr or np.nan, each.last_psnr, each.warp_error or np.nan
            print(f"{method:20} {figures[0]:6.2f} {figures[1]:6.3f}", *(f"{value:6.2f}" for value in figures[2:]))
    holes = {method: column(forward, method, "hole_psnr") for method in ("model", "scaffold", "filled")}
    thinner = {
        method: column(forward, method, "psnr") for method in forward.scores if method not in ("scaffold", "filled")
    }
    ends = column(dual, "model", "last_psnr")
    print("\nClaims")
    claims = [
        compare("1. in holes, model over scaffold", holes["model"], holes["scaffold"]),
        compare("1. model over no scaffold, by 3 dB", thinner["model"], thinner["100% dropped"], LEAST_GAIN),
        *(compare(f"2. {more} over {fewer}", thinner[more], thinner[fewer]) for more, fewer in pairwise(thinner)),
        compare("3. last frame, dual with fusion over single", ends, column(single, "without end anchor", "last_psnr")),
    ]
    print("\nControls, which are not claims")
    compare("in holes, model over the weight-free fill", holes["model"], holes["filled"])
    compare(
        "last frame, dual with fusion over itself with one anchor",
        ends,
        column(dual, "without end anchor", "last_psnr"),
    )
    compare("last frame, dual with fusion over itself without", ends, column(dual, "without fusion", "last_psnr"))
    return all(claims)


def main(arguments: list[str] | None = None) -> bool:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scenes", type=int, default=400, help="to train on")
    parser.add_argument("--unseen", type=int, default=40, help="scenes to score on")
    parser.add_argument("--steps", type=int, default=7000, help="of training, for both models together")
    parser.add_argument("--denoising-steps", type=int, default=10)
    parser.add_argument("--blender", type=Path)
    options = parser.parse_args(arguments)
    folder: Path = options.folder
    torch.set_num_threads(1)
    for name, count, seed in (("scenes", options.scenes, 0), ("unseen", options.unseen, 1)):
        make_dataset(
            [], folder / name, SMALL, scenes=count, seed=seed, blender=options.blender, workers=1, report=Terminal()
        )
    if not (folder / "untrained" / SETTINGS_FILE).exists():
        write_untrained(folder / "untrained")
    dual_steps = max(1, round(DUAL_SHARE * options.steps))
    single = trained(folder, "single", "untrained", RECIPE.model_copy(update={"steps": options.steps - dual_steps}))
    changes = {"steps": dual_steps, "anchors": 2, "learning_rate": 5e-4, "seed": 1}
    dual = trained(folder, "dual", "single", RECIPE.model_copy(update=changes))
    steps = options.denoising_steps
    return judge(
        scored(folder, f"single-forward-{steps}", Experiment(single, ablation=True, steps=steps)),
        scored(folder, f"single-between-{steps}", Experiment(single, between=True, steps=steps)),
        scored(folder, f"dual-between-{steps}", Experiment(dual, between=True, steps=steps)),
    )


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
