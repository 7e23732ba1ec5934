"""Measure what each of diffusion's approximations costs, on a trained checkpoint and pairs that it never saw.

    python benchmarks/shortcuts.py CHECKPOINT DATASET [--guidance 1 3] [--pairs N]

Every method gets the same noise. PSNR is by solid angle, over all frames but the first. The change is from the exact
sampler's score against the truth, with its standard error over the pairs.
"""

import argparse
import math
from pathlib import Path

import numpy as np

from pantheon360.arrays import Bytes
from pantheon360.diffusion.approximations import EXACT, SHORTCUTS, Shortcuts
from pantheon360.diffusion.checkpoint import open_checkpoint
from pantheon360.diffusion.painter import Painter
from pantheon360.diffusion.sampler import unet_passes
from pantheon360.evaluation.metrics import sphere_psnr
from pantheon360.events import SILENT
from pantheon360.training.pairs import open_pairs

METHODS = {
    "Whole UNet at every 3rd step": Shortcuts(refresh=3),
    "Whole UNet at every 4th step": Shortcuts(refresh=4),
    "No guidance under 0.28": Shortcuts(guided=(0.28, math.inf)),
    "Guidance only from 0.28 to 5.42": Shortcuts(guided=(0.28, 5.42)),
    "`default`": SHORTCUTS["default"],
    "`draft`": SHORTCUTS["draft"],
}


def scores(made: list[Bytes], references: list[Bytes]) -> np.ndarray:
    """dB for each pair."""
    pairs = zip(made, references, strict=True)
    return np.array([np.mean(list(map(sphere_psnr, frames[1:], truths[1:]))) for frames, truths in pairs])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--guidance", type=float, nargs="+", default=[1, 3])
    parser.add_argument("--pairs", type=int, default=12)
    options = parser.parse_args()
    painter, pairs = (
        Painter(open_checkpoint(options.checkpoint), 0, SILENT),
        open_pairs(options.dataset)[: options.pairs],
    )
    guides, truths = [pair.guides("first") for pair in pairs], [pair.truth() for pair in pairs]

    def paint(shortcuts: Shortcuts) -> list[Bytes]:
        painter.shortcuts = shortcuts
        return [painter.paint(each, False, number) for number, each in enumerate(guides)]

    print(
        "| Guidance | Method | Whole + outer passes | Against the truth | Change | Against exact |\n" + "|---" * 6 + "|"
    )
    for guidance in options.guidance:
        painter = painter.with_settings(guidance=(guidance, guidance))
        exact = paint(EXACT)
        usual, done = scores(exact, truths), {unet_passes(painter.settings, False)}
        print(f"| {guidance:g} | `exact` | {sum(*done)} | {usual.mean():.2f} dB | | |", flush=True)
        for name, shortcuts in METHODS.items():
            passes = unet_passes(painter.settings, False, shortcuts)
            if passes in done:  # without guidance, several methods are one
                continue
            done.add(passes)
            made = paint(shortcuts)
            own = scores(made, truths)
            change = f"{(own - usual).mean():+.2f} ± {(own - usual).std(ddof=1) / len(own) ** 0.5:.2f} dB"
            figures = f"{own.mean():.2f} dB | {change} | {scores(made, exact).mean():.1f} dB"
            print(f"| {guidance:g} | {name} | {passes[0]} + {passes[1]} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
