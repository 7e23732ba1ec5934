"""Everything that needs a CUDA card: the parity tests, the two GPU targets, and then the rows of speed.py.

    pip install -e '.[benchmarks,cuda12]'    # or cuda13; after the torch build for the card
    python benchmarks/gpu.py [GROUP or ROW ...] [--small] [--scene transforms.json] [--peer COMMAND]

Diffusion runs at full size with random weights, which take 5 GB of disk. Without a card, the `card` rows say that they
were not measured.
"""

import sys

import speed
from timing import diffusion
from timing.bench import ROOT, Bench, Cost

NO_CARD = "no CUDA card"
WINDOW_BYTES = 12e9


def parity(bench: Bench) -> None:
    work = "CUDA kernels give the CPU's results"
    if not bench.work("card.has_kernels").result:
        return bench.not_measured(work, NO_CARD)
    bench.row(f"{work}: passed", bench.run([sys.executable, "-m", "pytest"], ROOT / "tests" / "test_cuda.py"))


def frame_rate(bench: Bench) -> None:
    width = bench.size(4096, 512)
    work, target = f"Final frames, {width} wide, before encoding", "60 a second"
    if not bench.work("card.has_kernels").result:
        return bench.not_measured(work, NO_CARD, target)
    cache = bench.cache(bench.input("inputs.enlarged", bench.scene, width))
    cost = bench.work("engine.final_frame", cache, bench.path(bench.scene, 120), width)
    bench.row(work, cost.of(1 / cost.amount), target=target, unit="a second")


def full_window(bench: Bench) -> None:
    """The memory plan is the one for a card with 12 GB free, however large this one is."""
    work, targets = "A 25-frame window at 1024x512", ("under 40 s", "under 12 GB")
    if not bench.work("card.has_torch").result:
        return bench.not_measured(work, NO_CARD, ", ".join(targets))
    thinner, width = bench.size((1, 1024), (10, 128))
    checkpoint = bench.input("diffusion.checkpoint", thinner, width)
    for compiled in (False, True):
        run = bench.work("card.window", checkpoint, WINDOW_BYTES, compiled)
        name = f"A 25-frame window, {width} wide{', with --compile' * compiled}"
        bench.row(name, run.of(run.result["seconds"]), target=targets[0])
        bench.row(f"{name}: on the card", Cost(run.result["bytes"] / 1e9), target=targets[1], unit="GB")


def full_peers(bench: Bench) -> None:
    if not bench.work("card.has_torch").result:
        return bench.not_measured("A window and a 250-frame shot at full size, beside their peers", NO_CARD)
    size = bench.size((1, 1024, 25), (10, 128, 9))
    diffusion.whole_windows(bench, *size)
    diffusion.whole_shots(bench, *size)


if __name__ == "__main__":
    raise SystemExit(speed.run({"card": [parity, frame_rate, full_window, full_peers]} | speed.GROUPS, __doc__))
