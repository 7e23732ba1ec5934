"""Which PyTorch build suits this computer, and what it will be good for, worked out before anything is downloaded."""

import platform
import shutil
import sys
from dataclasses import dataclass
from functools import cache

from ..errors import UserError
from .jobs import Job
from .protocol import run_program

# By the engine's own memory budget. Once PyTorch is there, the engine judges each model itself.
_LARGE_MODEL_GIGABYTES = 7.5
# PyTorch's CUDA 12.6 builds cover compute capabilities 5.0 to 9.0, and its CUDA 13.0 builds 7.5 and later.
_OLDEST_FOR_CU126, _NEWEST_FOR_CU126, _OLDEST_FOR_CU130 = 5.0, 9.0, 7.5
_DRIVER_FOR_CU126, _DRIVER_FOR_CU130 = 528, 580
_ON_THE_CPU = "Depth from one photo will run on the processor; Pi3 and diffusion would take hours."


@dataclass(frozen=True)
class Verdict:
    text: str
    torch_backend: str | None  # uv's name for the build; None is the one on PyPI

    @property
    def cuda_extra(self) -> str | None:
        """The engine's extra for its own kernels on this GPU."""
        return {"cu126": "cuda12", "cu130": "cuda13"}.get(self.torch_backend or "")


def judge_gpu(name: str, gigabytes: float, capability: float, driver: int) -> Verdict:
    if capability < _OLDEST_FOR_CU126:
        return Verdict(f"The {name} is too old for PyTorch. {_ON_THE_CPU}", "cpu")
    if capability >= _OLDEST_FOR_CU130 and driver >= _DRIVER_FOR_CU130:
        backend = "cu130"
    elif capability <= _NEWEST_FOR_CU126 and driver >= _DRIVER_FOR_CU126:
        backend = "cu126"
    else:
        needed = _DRIVER_FOR_CU126 if capability <= _NEWEST_FOR_CU126 else _DRIVER_FOR_CU130
        raise UserError(
            f"The {name} needs NVIDIA driver {needed} or later for this, and has {driver}. Update it first."
        )
    if gigabytes < _LARGE_MODEL_GIGABYTES:
        return Verdict(
            f"The {name} has {gigabytes:.0f} GB: enough for depth from one photo, but not for diffusion.", backend
        )
    return Verdict(f"The {name} has {gigabytes:.0f} GB, which should fit every model if little else uses it.", backend)


@cache
def has_nvidia_driver() -> bool:
    return shutil.which("nvidia-smi") is not None


def judge_computer() -> Job[Verdict]:
    if sys.platform == "darwin":
        return Verdict("Models will run on Apple's GPU." if platform.machine() == "arm64" else _ON_THE_CPU, None)
    if not (program := shutil.which("nvidia-smi")):
        return Verdict(f"There is no NVIDIA GPU. {_ON_THE_CPU}", "cpu")
    lines: list[str] = []
    query = ["--query-gpu=name,memory.total,compute_cap,driver_version", "--format=csv,noheader,nounits"]
    advice = "Update the NVIDIA driver."
    yield from run_program("NVIDIA's driver", [program, *query], advice, lines.append)
    try:
        name, mebibytes, capability, driver = (field.strip() for field in lines[0].split(","))
        facts = float(mebibytes) / 1024, float(capability), int(driver.partition(".")[0])
    except (IndexError, ValueError) as error:
        raise UserError(f"NVIDIA's driver did not describe the GPU ({' '.join(lines)}). {advice}") from error
    return judge_gpu(name, *facts)
