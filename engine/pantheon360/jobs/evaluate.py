"""Scores for frames against their truth, or for a checkpoint on a dataset."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Bytes
from pantheon360.cache.store import load_cache
from pantheon360.choices import CheckpointKind, Sampling
from pantheon360.diffusion.checkpoint import TRAINED_KINDS, store_guidance
from pantheon360.errors import UserError
from pantheon360.evaluation.pictures import side_by_side
from pantheon360.evaluation.rebuilding import chosen_frames, rebuild
from pantheon360.evaluation.results import Evaluation, claiming, write_results
from pantheon360.evaluation.scores import Perceptual, Scores, Truth, score_clip
from pantheon360.evaluation.sequences import open_frames, truths
from pantheon360.evaluation.trials import Trial, guidance_method
from pantheon360.events import SILENT, Reporter
from pantheon360.jobs.frames.diffusion import Diffusion, open_painter
from pantheon360.media.fields import check_fields
from pantheon360.neural.catalogue import MODELS, models_folder, require_libraries
from pantheon360.reconstruct.registry import PLACING
from pantheon360.training.pairs import open_pairs

PICTURE_ROWS = 6
DIFFERENCE_GAIN = 4


def evaluate(
    frames: Path,
    truth: Path,
    output: Path | None = None,
    *,
    cache: Path | None = None,
    rebuild_with: str | None = None,
    overwrite: bool = False,
    report: Reporter = SILENT,
) -> Evaluation:
    """Score `frames` against `truth`, each a video, a transforms.json or a folder, at the smaller of their widths.

    `cache` tells where no photo saw. `rebuild_with` names the reconstructor that checks 3D consistency.
    """
    _check_reconstructor(rebuild_with)
    scored, true = open_frames(frames), open_frames(truth)
    if scored.count != true.count:
        raise UserError(f"{frames}: has {scored.count} frames, but {truth} has {true.count}.")
    poses, width = true.poses if scored.poses is None else scored.poses, min(scored.width, true.width)
    if cache and poses is None:
        raise UserError(f"--cache needs the frames' poses, but neither {frames} nor {truth} has a transforms.json.")
    if rebuild_with and scored.count < 2:
        raise UserError(f"{frames}: one frame is too few for --rebuild-with.")
    known = truths(true, width, load_cache(cache) if cache else None, poses)
    chosen, kept, rows = chosen_frames(scored.count), {}, []

    def pairs() -> Iterator[tuple[Bytes, Truth]]:
        both = zip(scored.read(), known, strict=True)
        for number, (pixels, each) in enumerate(report.track("Scoring", both, true.count)):
            picture = sphere.resize(pixels.photo, width)
            if number in chosen:
                kept[number] = picture
                gap = (np.abs(picture.astype(np.int16) - each.picture) * DIFFERENCE_GAIN).clip(0, 255).astype(np.uint8)
                panels = {f"frame {number}": picture, "truth": each.picture, f"difference x {DIFFERENCE_GAIN}": gap}
                rows.append(side_by_side(panels))
            yield picture, each

    with claiming(output, overwrite, bool(rebuild_with)):
        scores = score_clip(pairs(), _lpips(report))
        evaluation = Evaluation(scores={"frames": scores}, clips={"frames": [scores]})
        again = None
        if rebuild_with:
            rebuilt, again = rebuild(kept, poses, rebuild_with, report)
            evaluation.rebuilt.append(rebuilt)
        if output:
            write_results(output, evaluation, rows, again)
    return evaluation


@dataclass(frozen=True)
class Experiment:
    """What is tried on each pair of a dataset."""

    checkpoint: Path | None = None  # None scores only the scaffold and its smooth fill
    between: bool = False  # the cache holds the last frame as well as the first
    ablation: bool = False  # also drop 25% to 100% of the cache's points
    seed: int = 0
    steps: int | None = None  # of denoising; None is the checkpoint's own
    sampling: Sampling = "exact"
    checkpoint_kind: CheckpointKind = "auto"
    guidance: tuple[float, ...] = ()  # scales to try as well as the checkpoint's own
    keep_guidance: bool = False  # store the one with the best PSNR in the checkpoint

    def __post_init__(self) -> None:
        check_fields(self)
        for scale in self.guidance:
            Diffusion(guidance=scale)
        if (self.guidance or self.checkpoint_kind != "auto") and not self.checkpoint:
            raise UserError("--guidance and --checkpoint-kind need a --checkpoint to score.")
        if self.keep_guidance and not self.guidance:
            raise UserError("--keep-guidance chooses among scales; give each with --guidance.")


def evaluate_dataset(
    dataset: Path,
    experiment: Experiment,
    output: Path | None = None,
    *,
    rebuild_with: str | None = None,
    overwrite: bool = False,
    report: Reporter = SILENT,
) -> Evaluation:
    """Score each method of `experiment` on every pair of `dataset`."""
    _check_reconstructor(rebuild_with)
    pairs = open_pairs(dataset)
    options = Diffusion(
        experiment.checkpoint,
        experiment.checkpoint_kind,
        seed=experiment.seed,
        steps=experiment.steps,
        sampling=experiment.sampling,
    )
    painter = open_painter(options, report) if experiment.checkpoint else None
    if painter and experiment.keep_guidance and painter.checkpoint.kind not in TRAINED_KINDS:
        raise UserError(f"{experiment.checkpoint}: only a single-anchor or dual-anchor checkpoint stores its guidance.")
    width, frames = pairs[0].curation.width, pairs[0].curation.frames
    if painter and (painter.settings.width, painter.settings.frames) != (width, frames):
        raise UserError(f"{dataset}: its pairs are {width} wide with {frames} frames, unlike the checkpoint's.")
    clips: dict[str, list[Scores]] = defaultdict(list)
    rebuilt, rows = [], []
    with claiming(output, overwrite):
        lpips = _lpips(report)
        for number, pair in enumerate(report.track("Scoring pairs", pairs)):
            trial = Trial(pair.clip(), experiment.between, number)
            results = dict(trial.results(painter, experiment.ablation, experiment.guidance))
            for method, pictures in results.items():
                clips[method].append(score_clip(zip(pictures, trial.truths, strict=True), lpips, anchored=True))
            if number < PICTURE_ROWS:
                rows.append(trial.picture(results))
            if rebuild_with:
                kept = {i: results["model" if painter else "filled"][i] for i in chosen_frames(frames)}
                rebuilt.append(rebuild(kept, trial.clip.poses, rebuild_with)[0])
        means = {method: Scores.mean(scores) for method, scores in clips.items()}
        evaluation = Evaluation(scores=means, clips=clips, rebuilt=rebuilt)
        if output:
            write_results(output, evaluation, rows)
    if painter and experiment.guidance:
        best = max(experiment.guidance, key=lambda scale: means[guidance_method(scale)].psnr)
        if means["model"].psnr > means[guidance_method(best)].psnr:
            report.note("The checkpoint's own guidance has a better PSNR than any that was tried.")
        elif experiment.keep_guidance:
            store_guidance(painter.checkpoint, best)
            report.note(f"Guidance {best:g} has the best PSNR, and is now the checkpoint's own.")
        else:
            report.note(f"Guidance {best:g} has the best PSNR. `--keep-guidance` stores it in the checkpoint.")
    return evaluation


def _check_reconstructor(name: str | None) -> None:
    if name not in (None, *PLACING):
        raise UserError(f"--rebuild-with is {name}; choose {' or '.join(PLACING)}.")
    if name in MODELS:
        MODELS[name].require()


def _lpips(report: Reporter) -> Perceptual | None:
    file = models_folder() / "lpips" / "model.safetensors"
    if not file.is_file():
        report.note(f"Leaving out LPIPS, since there is no {file}.")
        return None
    require_libraries()
    from pantheon360.evaluation.lpips import Lpips

    return Lpips(file)
