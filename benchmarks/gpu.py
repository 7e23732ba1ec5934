"""What needs a CUDA GPU: parity with the CPU, frames and reconstruction; and, if named, diffusion.

    pip install -e '.[benchmarks,cuda12]'    # or cuda13; after the torch build for the GPU
    python benchmarks/gpu.py [GROUP or ROW ...] [--small] [--scene transforms.json]

Diffusion runs at full size with random weights, which take 5 GB of disk. Without a GPU, the rows say that they were not
measured.
"""

import sys

import speed
from timing import diffusion
from timing.bench import ENGINE, ROOT, Bench, Cost

NO_GPU = "no CUDA GPU"
WINDOW_BYTES = 12e9


def parity(bench: Bench) -> None:
    work = "CUDA kernels give the CPU's results"
    if not bench.work("cuda.has_kernels").result:
        return bench.not_measured(work, NO_GPU)
    bench.run(ENGINE, "compile", may_compile=True)
    test = ROOT / "tests" / "test_cuda.py", "-k", "a_real_"
    bench.row(f"{work}: passed", bench.run([sys.executable, "-m", "pytest"], *test, may_compile=True))


def frame_rate(bench: Bench) -> None:
    """The peer is this computer's CPU."""
    width, target = bench.size(4096, 512), "16.7 ms"
    if not bench.work("cuda.has_kernels").result:
        return bench.not_measured("Final frames, before encoding", NO_GPU, target)
    cache, path = bench.cache(bench.input("inputs.enlarged", bench.scene, width)), bench.path(bench.scene, 60)
    sizes = {"sphere": (width, width // 2), "flat": bench.size((1920, 1080), (256, 144)), "stereo": (width, width)}
    for view, size in sizes.items():
        run = bench.work("cuda.frames", cache, path, view, *size, may_compile=True)
        work = f"A final {view} frame, {size[0]}x{size[1]}"
        bench.log(f"{work}, in ms, waiting for the GPU after each step: {run.result['steps']}")
        bench.row(work, run.of(run.result["cuda"]), Cost(run.result["cpu"]), target if view == "sphere" else "")
        bench.row(f"{work}: colours within one level of the CPU's", Cost(100 * run.result["agreement"]), unit="%")


def reconstruction(bench: Bench) -> None:
    """The peer is this computer's CPU."""
    work = "The demo photos to a cache"
    if not bench.work("cuda.has_kernels").result:
        return bench.not_measured(work, NO_GPU)
    ours, peers = bench.new("cache"), bench.new("cache")
    runs = ((True, ours), (False, peers))
    bench.row(work, *(bench.work("cuda.reconstruct", *run, may_compile=True) for run in runs))
    share = bench.work("cuda.depth_agreement", ours, peers).result["agreement"]
    bench.row(f"{work}: distances within 1% of the CPU's", Cost(100 * share), unit="%")


def full_window(bench: Bench, compiled: bool = False) -> None:
    """The memory plan is the one for a GPU with 12 GB free, however large this one is."""
    work, targets = "A 25-frame window at 1024x512", ("under 40 s", "under 12 GB")
    if not bench.work("cuda.has_torch").result:
        return bench.not_measured(work, NO_GPU, ", ".join(targets))
    thinner, width = bench.size((1, 1024), (10, 128))
    checkpoint = bench.input("diffusion.checkpoint", thinner, width)
    run = bench.work("cuda.window", checkpoint, WINDOW_BYTES, compiled, may_compile=True)
    name = f"A 25-frame window, {width} wide{', with --compile' * compiled}"
    bench.row(name, run.of(run.result["seconds"]), target=targets[0])
    bench.row(f"{name}: on the GPU", Cost(run.result["bytes"] / 1e9), target=targets[1], unit="GB")


def compiled_window(bench: Bench) -> None:
    full_window(bench, compiled=True)


def full_peers(bench: Bench) -> None:
    if not bench.work("cuda.has_torch").result:
        return bench.not_measured("A window and a 250-frame shot at full size, beside their peers", NO_GPU)
    size = bench.size((1, 1024, 25), (10, 128, 9))
    diffusion.whole_windows(bench, *size)
    diffusion.whole_shots(bench, *size)


if __name__ == "__main__":
    groups: dict[str, list[speed.Row]] = {
        "kernels": [parity, frame_rate, reconstruction],
        "diffusion": [full_window, compiled_window, full_peers],
    }
    raise SystemExit(speed.run(groups, "kernels", __doc__))
