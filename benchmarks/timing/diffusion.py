"""Diffusion with random weights: the paper's kind of checkpoint beside diffusers' stock SVD pipeline.

Ours also encodes 25 scaffold frames and shows CLIP eight crops, where the pipeline has one of each.
"""

from timing.bench import Bench, Cost

TARGETS = {"exact": "1.05x", "default": "2x", "draft": "3x"}
PEER = "diffusers"


def operations(bench: Bench) -> None:
    counts = bench.work("diffusion.count_window", bench.size(1024, 128)).result
    for sampling, target in TARGETS.items():
        work = f"A 25-frame window, {sampling}: operations at full size, {bench.size(1024, 128)} wide"
        bench.row(work, Cost(counts[sampling] / 1e12), Cost(counts[PEER] / 1e12), target, "TFLOP")


def window(bench: Bench) -> None:
    """A whole window would take minutes, so each kind of pass is timed once, and counted as often as a window has it.

    CLIP is left out: its work does not shrink with the frames, and is a thousandth of a window at 1024 pixels.
    Reading the weights does not shrink either, and the pipeline does that once for both sides of guidance.
    """
    thinner, width = bench.size(1, 10), 128
    timed = bench.work("diffusion.time_window", thinner, width)
    for sampling, target in TARGETS.items():
        work = f"The same, {sampling}: from timed passes of {_model(thinner)}, {width} wide"
        bench.row(work, timed.of(timed.result[sampling]), Cost(timed.result[PEER]), target)


def whole_windows(bench: Bench, thinner: int, width: int, steps: int) -> None:
    """From pictures to pictures, with the networks loaded."""
    checkpoint = bench.input("diffusion.checkpoint", thinner, width)
    peer = bench.work("diffusion.pipeline_window", checkpoint, steps)
    for sampling, target in TARGETS.items():
        ours = bench.work("diffusion.our_window", checkpoint, steps, sampling)
        bench.row(f"A whole window, {sampling}: {_model(thinner)}, {width} wide", ours, peer, target)


def shot(bench: Bench) -> None:
    whole_shots(bench, 10, 128, bench.size(4, 2), plain_vae=True)


def whole_shots(bench: Bench, thinner: int, width: int, steps: int, plain_vae: bool = False) -> None:
    """From one photo, since three often leave nothing to paint. Both modes really run.

    The first row is what the windows that they painted would take with the paper's model.
    """
    checkpoint, count = bench.input("diffusion.checkpoint", thinner, width, plain_vae), bench.size(250, 50)
    cache, path = bench.cache(bench.input("inputs.first_photo", bench.scene)), bench.path(bench.scene, count)
    runs = [bench.work("diffusion.shot", checkpoint, cache, path, steps, every, bench.new("")) for every in (0, 1)]
    work = f"A {count}-frame shot from one photo; every-frame mode"
    bench.row(f"{work}: operations at full size", *(Cost(run.result["flop"] / 1e12) for run in runs), "8x", "TFLOP")
    timed = (run.of(run.result["painting"]) for run in runs)
    bench.row(f"The same: painting with {_model(thinner)}, {width} wide, {steps} steps", *timed, "8x")
    bench.row("The same, with loading and rendering", *(run.of(run.result["all"]) for run in runs))


def _model(thinner: int) -> str:
    return "the full-size model" if thinner == 1 else f"a model 1/{thinner} as wide"


ROWS = [operations, window, shot]
