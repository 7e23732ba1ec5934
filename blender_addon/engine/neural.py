"""The optional neural route: its libraries and its weights."""

import platform
from dataclasses import dataclass, field
from typing import Any

from ..errors import UserError
from . import hardware, install
from .client import preferences, run_engine
from .jobs import Job
from .status import status

PI3_NOTICE = "Pi3 is for non-commercial use only (CC BY-NC 4.0)."
# The libraries, and uv's copy of each download.
_GPU_BYTES_NEEDED, _CPU_BYTES_NEEDED = 12 * 10**9, 3 * 10**9


@dataclass
class Survey:
    """What the last check found. Nothing can be downloaded until there has been one."""

    verdict: hardware.Verdict | None = None
    has_libraries: bool = False
    models: list[dict[str, Any]] = field(default_factory=list)  # as `pantheon360 models list` reports them


survey = Survey()


def check_computer() -> Job[None]:
    status.progress("Looking at the hardware")
    survey.verdict = yield from hardware.judge_computer()
    yield from _list_models()
    some_run = any(model["runs"] for model in survey.models)
    survey.has_libraries = some_run or (yield from run_engine("doctor"))["stages"]["neural"]


def install_libraries() -> Job[None]:
    if not survey.verdict:
        raise UserError("Press Check This Computer first, to see what the download would be good for.")
    install.require_private_engine("neural")
    if preferences().torch_from_pypi and survey.verdict.cuda_extra and platform.system() == "Windows":
        raise UserError("On Windows, PyTorch from PyPI cannot use the GPU. Turn that off in the add-on's preferences.")
    backend = None if preferences().torch_from_pypi else survey.verdict.torch_backend
    install.require_online()
    install.require_space(_CPU_BYTES_NEEDED if backend == "cpu" else _GPU_BYTES_NEEDED)
    yield from install.require_runtime(install.RUNTIME)
    choice = ["--torch-backend", backend] if backend else []
    # A torch for another GPU would otherwise count as good enough.
    yield from install.install_extras({"neural": choice}, "--reinstall-package", "torch")
    yield from check_computer()
    status.result = "The neural libraries are ready. Download a model next"


def download_model(name: str) -> Job[None]:
    install.require_online()
    yield from run_engine("models", "download", name, "--yes")
    yield from _list_models()


def remove_model(name: str) -> Job[None]:
    yield from run_engine("models", "remove", name)
    yield from _list_models()


def _list_models() -> Job[None]:
    survey.models = (yield from run_engine("models", "list"))["models"]
    status.notes.clear()  # the list again, as text
