"""Compiling the twins of kernels for a CUDA GPU; see `backend`. It is imported only where there is one."""

import threading
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numba import cuda

from pantheon360.kernels.compiled import stamped

BLOCK = 64  # threads, along a row

# The coarse levels of a pyramid cannot fill a GPU, and need not. The message may begin with a colour code.
warnings.filterwarnings("ignore", ".*Grid size .* will likely result in GPU under-utilization")

# A kernel's first launch loads it, which fails if two threads do so at once. A launch does not wait for the GPU.
_launching = threading.Lock()

Extent = Callable[..., tuple[int, int]]


@dataclass
class Twin:
    body: Callable[..., None]  # of one thread, which may lie past the last column
    extent: Extent  # the rows and columns of threads, from the count and the arguments

    @cached_property
    def compiled(self) -> Any:
        return cuda.jit(self.body, fastmath=True, cache=True)

    def __call__(self, count: int, *arguments: Any) -> None:
        rows, columns = self.extent(count, *arguments)
        block = min(BLOCK, columns)
        with _launching:
            self.compiled[(-(-columns // block), rows), block](count, *arguments)


def twin(extent: Extent) -> Callable[[Callable[..., None]], Twin]:
    return lambda body: Twin(stamped(body), extent)


def each_item(count: int, *_: Any) -> tuple[int, int]:
    return 1, count


def each_pixel(rows: int, first: Any, *_: Any) -> tuple[int, int]:
    """Of the first argument, [H, W, ...]."""
    return rows, first.shape[1]


def _number(count: int, numbers: Any) -> None:
    item = cuda.grid(1)
    if item < count:
        numbers[item] = item


def run_trial() -> None:
    """Compile and run a small kernel. Raises whatever keeps that from working."""
    numbers = cuda.to_device(np.zeros(BLOCK, np.int32))
    # Never from Numba's cache, since it is the compiler that is on trial.
    cuda.jit(_number)[1, BLOCK](BLOCK, numbers)
    if numbers.copy_to_host().tolist() != list(range(BLOCK)):
        raise RuntimeError("a trial gave a wrong result")
