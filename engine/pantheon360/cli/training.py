"""The commands `dataset`, `train` and `evaluate`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import pantheon360 as engine
from pantheon360.cli import options
from pantheon360.cli.reporters import Display
from pantheon360.errors import UserError
from pantheon360.reconstruct.registry import MatchingName, PlacingName


def _number(text: str, default: float | str) -> Any:
    """An option whose default lives with the job, and is only shown here."""
    return Option(metavar="N", help=f"{text}  [default: {default}]")


def _given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def dataset(
    report: Display,
    output: Annotated[Path, Option("--output", "-o", metavar="DATASET", help="The folder to make or add to.")],
    inputs: Annotated[
        list[Path] | None, Argument(metavar="[INPUT...]", help="360° videos, transforms.json files, or their folders.")
    ] = None,
    scenes: Annotated[int, Option(metavar="N", help="Also render this many generated scenes in Blender.")] = 0,
    seed: Annotated[int, Option(metavar="N", help="Of the generated scenes.")] = 0,
    blender: Annotated[
        Path | None, Option(metavar="PROGRAM", help="Blender, or a Python with bpy.  [default: this Python, or PATH's]")
    ] = None,
    width: Annotated[int | None, _number("Pixels.", 1024)] = None,
    frames: Annotated[int | None, _number("In a clip.", 25)] = None,
    fps: Annotated[int | None, _number("At which videos are sampled.", 5)] = None,
    reconstructor: Annotated[MatchingName, Option(help="For missing depth.")] = "stereo",
    projection: options.Projection = "auto",
    skip_filter: Annotated[
        list[str] | None, Option(metavar="NAME", help="projection, motion, overlay, baseline or points. Repeatable.")
    ] = None,
    workers: Annotated[int | None, _number("Clips at a time.", "what cores and memory allow")] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Turn 360° footage, or generated scenes, into training pairs."""
    sizes = _given(width=width, frames=frames, fps=fps, skip_filter=skip_filter)
    listing = engine.make_dataset(
        inputs or [],
        output,
        engine.Curation(**sizes, reconstructor=reconstructor, projection=projection),
        scenes=scenes,
        seed=seed,
        blender=blender,
        workers=workers,
        overwrite=overwrite,
        report=report,
    )
    report.done([output], pairs=len(listing.pairs or ()), rejected=[each.model_dump() for each in listing.rejected])


@dataclass(frozen=True)
class RecipeOptions:
    anchors: Annotated[int | None, _number("2 also conditions on the last frame.", 1)] = None
    conditioning: Annotated[
        Literal["paper", "residual"] | None,
        Option(help="residual learns a correction to the reprojection.  [default: the base's]"),
    ] = None
    steps: Annotated[int | None, _number("Of the optimiser.", 50_000)] = None
    batch: Annotated[int | None, _number("Clips in a step, over all devices.", 16)] = None
    learning_rate: Annotated[float | None, _number("AdamW's.", "1e-5, or 1e-4 with --lora")] = None
    warm_up: Annotated[int | None, _number("Steps over which the rate rises.", 0)] = None
    schedule: Annotated[Literal["constant", "cosine"], Option(help="Of the rate.")] = "constant"
    lora: Annotated[int, Option(metavar="RANK", help="Train adapters, such as of rank 64, and merge them.")] = 0
    dropout: Annotated[float | None, _number("Share of clips with no conditioning.", 0.1)] = None
    thinning: Annotated[float | None, _number("Share of clips that lose scaffold points.", 0.2)] = None
    misplacing: Annotated[float | None, _number("Share of clips whose scaffold is wrong in places.", 0.3)] = None
    hole_weight: Annotated[float | None, _number("Of holes in the loss.", 1)] = None
    noise_mean: Annotated[float | None, _number("Of the noise level's logarithm.", 0.7)] = None
    noise_spread: Annotated[float | None, _number("Its standard deviation.", 1.6)] = None
    seed: Annotated[int, Option(metavar="N", help="Of the examples and their noise.")] = 0
    micro_batch: Annotated[int | None, _number("Clips on a device at once.", 1)] = None
    gradient_checkpointing: Annotated[bool, Option(help="Trade time for memory.")] = True
    precision: Annotated[Literal["auto", "fp16", "bf16", "fp32"], Option(help="auto is fp16 on CUDA.")] = "auto"
    save_every: Annotated[int | None, _number("Steps between saves.", 500)] = None
    sample_every: Annotated[int | None, _number("Steps between sample clips; 0 is none.", 1000)] = None
    loaders: Annotated[int | None, _number("Reading threads for each device.", 2)] = None


def train(
    report: Display,
    dataset: Annotated[Path, Argument(metavar="DATASET", help="A folder that `dataset` made.")],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The checkpoint to make.")],
    recipe: RecipeOptions,
    base: Annotated[
        Path | None, Option(metavar="DIR", help="To start from.  [default: Argus or SVD, in the models folder]")
    ] = None,
    validation: Annotated[Path | None, Option(metavar="DATASET", help="Sample clips paint its first pair.")] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Fine-tune a diffusion checkpoint on a dataset."""
    checked = engine.Recipe(**_given(**vars(recipe)))
    engine.train(dataset, output, checked, base=base, validation=validation, overwrite=overwrite, report=report)
    report.done([output])


def evaluate(
    report: Display,
    subject: Annotated[Path, Argument(metavar="FRAMES|DATASET", help="A video or folder of frames, or a dataset.")],
    truth: Annotated[
        Path | None, Argument(metavar="[TRUTH]", help="For FRAMES: a video, a folder or a transforms.json.")
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="DIR", help="For scores.json and a side-by-side picture.")
    ] = None,
    cache: Annotated[Path | None, Option(metavar="DIR", help="The cache behind FRAMES, to score its holes.")] = None,
    checkpoint: Annotated[Path | None, Option(metavar="DIR", help="The model to score on DATASET.")] = None,
    between: Annotated[bool, Option("--between", help="Put each pair's last frame in its cache too.")] = False,
    ablation: Annotated[bool, Option("--ablation", help="Also drop 25% to 100% of the cache's points.")] = False,
    seed: options.Seed = 0,
    steps: options.Steps = None,
    sampling: options.Sampling = "exact",
    checkpoint_kind: options.CheckpointKind = "auto",
    guidance: Annotated[
        list[float] | None, Option(metavar="SCALE", help="Also score the model at this guidance. Repeatable.")
    ] = None,
    keep_guidance: Annotated[bool, Option("--keep-guidance", help="Store the best in the checkpoint.")] = False,
    rebuild_with: Annotated[
        PlacingName | None, Option(help="Reconstruct the frames again, to check that they fit one scene.")
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Score frames against the truth, or a checkpoint on a dataset."""
    shared: dict[str, Any] = {"rebuild_with": rebuild_with, "overwrite": overwrite, "report": report}
    experiment = engine.Experiment(
        checkpoint, between, ablation, seed, steps, sampling, checkpoint_kind, tuple(guidance or ()), keep_guidance
    )
    if truth is None:
        if cache:
            raise UserError("--cache goes with FRAMES and TRUTH; a dataset has its own caches.")
        evaluation = engine.evaluate_dataset(subject, experiment, output, **shared)
    elif experiment != engine.Experiment():
        raise UserError("--checkpoint, --between, --ablation, --seed, --steps and --sampling go with a DATASET alone.")
    else:
        evaluation = engine.evaluate(subject, truth, output, cache=cache, **shared)
    report.note(evaluation.table())
    report.done([output] if output else [], **evaluation.model_dump(include={"scores", "rebuilt"}))
