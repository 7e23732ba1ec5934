"""What this machine has, and which parts of the engine run on it."""

import os
import platform
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from pantheon360 import __version__


@dataclass(frozen=True)
class Diagnosis:
    version: str
    python: str
    device: str  # what the kernels run on
    cores: int
    memory: int  # bytes
    free_memory: int  # bytes
    stages: dict[str, bool]  # whether each can run
    problems: dict[str, str]  # why, for those that cannot

    def summary(self) -> list[str]:
        return [
            f"Pantheon360 {self.version} on Python {self.python}",
            f"Device: {self.device}, {self.cores} cores",
            f"Memory: {self.free_memory / 2**30:.1f} of {self.memory / 2**30:.1f} GiB free",
            *(f"{name}: {'ready' if ready else self.problems[name]}" for name, ready in self.stages.items()),
        ]


def _load_reconstructor(name: str) -> None:
    from pantheon360.reconstruct.build import RECONSTRUCTORS

    module, _ = RECONSTRUCTORS[name]
    import_module(module)


def _encode_a_frame() -> None:
    import numpy as np

    from pantheon360.media.video_out import writing_video

    with TemporaryDirectory() as scratch, writing_video(Path(scratch, "trial.mp4"), 64, 30) as video:
        video.write(np.zeros((32, 64, 3), np.uint8))


# A stage can run if its trial raises nothing. Importing one loads the native libraries that it needs.
TRIALS: dict[str, Callable[[], object]] = {
    "stereo": lambda: _load_reconstructor("stereo"),
    "layout": lambda: _load_reconstructor("layout"),
    "scaffold": lambda: import_module("pantheon360.render.scaffold"),
    "reproject": lambda: import_module("pantheon360.render.reproject"),
    "mp4": _encode_a_frame,
}


def diagnose() -> Diagnosis:
    problems = {}
    for stage, trial in TRIALS.items():
        try:
            trial()
        except Exception as error:
            problems[stage] = f"{type(error).__name__}: {error}"
    memory = psutil.virtual_memory()
    stages = {stage: stage not in problems for stage in TRIALS}
    cores = os.cpu_count() or 1
    return Diagnosis(
        __version__, platform.python_version(), "cpu", cores, memory.total, memory.available, stages, problems
    )
