"""What this machine has, and which parts of the engine run on it."""

import os
import platform
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from pantheon360 import __version__
from pantheon360.errors import UserError
from pantheon360.events import SILENT
from pantheon360.jobs.models import check_fit, neural_device
from pantheon360.neural.catalogue import MODELS, SVD
from pantheon360.reconstruct.registry import RECONSTRUCTORS


@dataclass(frozen=True)
class Diagnosis:
    version: str
    python: str
    device: str  # what the kernels run on
    neural_device: str | None  # what the networks run on; None if they cannot
    cores: int
    memory: int  # bytes
    free_memory: int  # bytes
    stages: dict[str, bool]  # whether each can run
    problems: dict[str, str]  # why, for those that cannot

    def summary(self) -> list[str]:
        return [
            f"Pantheon360 {self.version} on Python {self.python}",
            f"Device: {self.device}, {self.cores} cores",
            f"Neural device: {self.neural_device or 'none'}",
            f"Memory: {self.free_memory / 2**30:.1f} of {self.memory / 2**30:.1f} GiB free",
            *(f"{name}: {'ready' if ready else self.problems[name]}" for name, ready in self.stages.items()),
        ]


def _try_reconstructor(name: str) -> None:
    if RECONSTRUCTORS[name].network:
        check_fit(MODELS[name])
        MODELS[name].require()
    else:
        import_module(RECONSTRUCTORS[name].module)


def _encode_a_frame() -> None:
    import numpy as np

    from pantheon360.media.video.write import writing_video

    with TemporaryDirectory() as scratch, writing_video(Path(scratch, "trial.mp4"), 64, 30) as video:
        video.write(np.zeros((32, 64, 3), np.uint8))


def _plan_diffusion() -> None:
    from pantheon360.diffusion.checkpoint import installed_checkpoint, open_checkpoint

    if not installed_checkpoint():
        check_fit(SVD)  # a machine that is too small is told so, and not to download
    checkpoint = open_checkpoint()
    import_module("pantheon360.diffusion.painter").Painter(checkpoint, 0, SILENT)


# A stage can run if its trial raises nothing. Importing one loads the native libraries that it needs.
TRIALS: dict[str, Callable[[], object]] = {
    **{name: partial(_try_reconstructor, name) for name, each in RECONSTRUCTORS.items() if not each.network},
    "scaffold": lambda: import_module("pantheon360.render.scaffold"),
    "reproject": lambda: import_module("pantheon360.render.reproject"),
    "mp4": _encode_a_frame,
    "neural": neural_device,
    **{name: partial(_try_reconstructor, name) for name, each in sorted(RECONSTRUCTORS.items()) if each.network},
    "diffusion": _plan_diffusion,
}


def diagnose() -> Diagnosis:
    from pantheon360.kernels.backend import best_backend

    problems = {}
    for stage, trial in TRIALS.items():
        try:
            trial()
        except UserError as error:
            problems[stage] = str(error)
        except Exception as error:
            problems[stage] = f"{type(error).__name__}: {error}"
    memory = psutil.virtual_memory()
    stages = {stage: stage not in problems for stage in TRIALS}
    cores = os.cpu_count() or 1
    neural = str(neural_device()) if stages["neural"] else None
    return Diagnosis(
        __version__,
        platform.python_version(),
        best_backend().name,
        neural,
        cores,
        memory.total,
        memory.available,
        stages,
        problems,
    )
