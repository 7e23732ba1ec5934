"""The device that networks run on."""

import gc
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import psutil
import torch

from pantheon360.errors import UserError
from pantheon360.neural.catalogue import gigabytes


@dataclass(frozen=True)
class Device:
    kind: str  # cuda, mps or cpu
    name: str
    free: int  # bytes

    def __str__(self) -> str:
        return f"{self.name}, {gigabytes(self.free)} free"

    @property
    def dtype(self) -> torch.dtype:
        return torch.float32 if self.kind == "cpu" else torch.float16

    def require(self, needed: float, what: str) -> None:
        """`needed` is in bytes."""
        if needed > self.free:
            raise UserError(f"{what} needs about {gigabytes(needed)} of memory, and this machine has: {self}.")

    def speed(self) -> float:
        """Floating-point operations a second in a large matrix product, the better of a few tries."""
        side = 1024 if self.kind == "cpu" else 4096
        matrix = torch.ones(side, side, device=self.kind, dtype=self.dtype)
        seconds = []
        for _ in range(3):
            start = time.perf_counter()
            (matrix @ matrix)[0, 0].item()  # reading the result waits for the device
            seconds.append(time.perf_counter() - start)
        return 2 * side**3 / min(seconds)


def find_device() -> Device:
    """The first CUDA GPU, Apple's GPU or the CPU."""
    free_memory = psutil.virtual_memory().available
    if torch.cuda.is_available():
        name = torch.cuda.get_device_name()
        try:
            _run_a_kernel()
        except RuntimeError as error:
            major, minor = torch.cuda.get_device_capability()
            raise UserError(
                f"torch {torch.__version__} cannot run on the {name}, of compute capability {major}.{minor} "
                f"({str(error).splitlines()[0]}). Install a build for that GPU, or set CUDA_VISIBLE_DEVICES=-1 to "
                "use the CPU."
            ) from error
        gc.collect()
        torch.cuda.empty_cache()  # or the blocks that an earlier network left with torch would count as used
        return Device("cuda", name, torch.cuda.mem_get_info()[0])
    if torch.backends.mps.is_available():
        return Device("mps", "Apple GPU", min(free_memory, torch.mps.recommended_max_memory()))
    return Device("cpu", "CPU", free_memory)


def _run_a_kernel() -> None:
    """torch reports a GPU as available even when it was built without kernels for it."""
    torch.ones(2, device="cuda").sum().item()


@contextmanager
def computing(device: Device) -> Iterator[None]:
    """Run networks without gradients, and turn exhausted memory into one message."""
    try:
        with torch.no_grad():
            yield
    except RuntimeError as error:
        # Only CUDA has an exception type for this.
        if not any(words in str(error) for words in ("out of memory", "allocate memory", "not enough memory")):
            raise
        raise UserError(
            f"The {device.name} ran out of memory. Close other programs that use it, and run the job again."
        ) from error


def finite(values: torch.Tensor, source: str) -> torch.Tensor:
    if not values.isfinite().all():
        raise UserError(f"{source} returned values that are not numbers. Its weights may be damaged or overflow.")
    return values
