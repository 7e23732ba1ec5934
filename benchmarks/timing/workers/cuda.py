"""What is measured only on a CUDA GPU."""

import os
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import pantheon360 as engine
from pantheon360.choices import ViewKind
from timing.workers.clock import now, seconds, typical


def has_kernels() -> bool:
    from pantheon360.kernels.backend import CPU, best_backend

    return best_backend() is not CPU


def has_torch() -> bool:
    import torch

    return torch.cuda.is_available()


def frames(cache: str, path: str, view: ViewKind, width: int, height: int) -> dict[str, Any]:
    """Median seconds for a frame on each backend, the least share of colours that agree to one level, and `_steps`."""
    from pantheon360.kernels.backend import CudaBackend, RecyclingBackend
    from pantheon360.media.camera import Camera
    from pantheon360.paths.camera_path import read_path
    from pantheon360.render.reproject import Reprojector

    poses, camera, result, colours = read_path(Path(path)).poses, Camera(view, width, height), {}, []
    for backend in (CudaBackend(), RecyclingBackend()):
        renderer = Reprojector(engine.load_cache(Path(cache)), camera, backend)
        result[backend.name] = typical(renderer.render, poses)
        colours.append([renderer.render(pose).colour.astype(np.int16) for pose in poses[5::25]])
    agreement = min(np.mean(abs(ours - theirs) <= 1) for ours, theirs in zip(*colours, strict=True))
    return result | {"agreement": agreement, "steps": _steps(Path(cache), camera, poses[::6])}


def _steps(cache: Path, camera: Any, poses: Any) -> dict[str, float]:
    """Milliseconds of a frame on the GPU: each kernel with its launch, the copies back, and the rest on the host."""
    from pantheon360.kernels.backend import CudaBackend
    from pantheon360.render.reproject import Reprojector

    spent: dict[str, float] = defaultdict(float)

    class Timed(CudaBackend):
        def run(self, loop: Any, *arguments: Any, **options: Any) -> None:
            start = now()
            super().run(loop, *arguments, **options)
            self.cuda.synchronize()
            spent[loop.__name__] += now() - start

        def get(self, array: Any) -> Any:
            start, fetched = now(), super().get(array)
            spent["copies back"] += now() - start
            return fetched

    renderer = Reprojector(engine.load_cache(cache), camera, Timed())
    for _ in range(2):  # the first time, photos are read
        spent.clear()
        whole = sum(seconds(partial(renderer.render, pose)) for pose in poses)
    spent["host"] = whole - sum(spent.values())
    return {name: round(1000 * each / len(poses), 2) for name, each in sorted(spent.items(), key=lambda item: -item[1])}


def reconstruct(on_gpu: bool, folder: str) -> float:
    """Seconds for the second of two caches of the demo photos, which is left in `folder`."""
    from pantheon360.jobs.reconstruct import DEMO_PHOTOS

    if not on_gpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    if has_kernels() != on_gpu:
        raise RuntimeError("The wrong backend would be timed.")
    capture = engine.Capture([DEMO_PHOTOS], "stereo")
    return typical(lambda output: engine.make_cache(capture, output, overwrite=True), [folder])


def depth_agreement(*caches: str) -> dict[str, float]:
    """Of two caches of the same photos: the share of distances that agree to 1%."""
    first, second = ([view.read().distance for view in engine.load_cache(Path(each)).photos] for each in caches)
    return {"agreement": np.isclose(first, second, rtol=0.01).mean()}


def window(folder: str, free: float, compiled: bool) -> dict[str, float]:
    """The second of two windows with default sampling, planned for `free` bytes; and the most that torch reserved."""
    import torch

    from pantheon360.diffusion.approximations import SHORTCUTS
    from pantheon360.diffusion.budget import fit
    from pantheon360.diffusion.checkpoint import open_checkpoint
    from pantheon360.diffusion.painter import Painter
    from pantheon360.events import SILENT
    from timing.workers.diffusion import window_guides

    painter = Painter(open_checkpoint(Path(folder)), 0, SILENT, SHORTCUTS["default"], compiled)
    painter.budget = fit(painter.sizes, painter.settings, replace(painter.device, free=min(free, painter.device.free)))
    # torch's allocator gives back what it has spare only when memory runs short.
    torch.cuda.set_per_process_memory_fraction(min(1.0, free / torch.cuda.mem_get_info()[1]))
    guides = window_guides(painter.settings.width)
    painter.paint(guides, False, 0)
    return {"seconds": seconds(lambda: painter.paint(guides, False, 1)), "bytes": torch.cuda.max_memory_reserved()}
