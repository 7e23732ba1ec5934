"""Where kernels run: on the cores, or on a CUDA GPU.

A kernel that can run on a GPU has a twin of the same name and arguments in its package's `cuda` module. The two
only share out the work. What happens to a pixel is written once, in the `inline` functions that both call.
"""

import logging
import math
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
from numba.core.compiler_lock import global_compiler_lock

from pantheon360.arrays import Array
from pantheon360.kernels.jit import CORES, spread

# A NumPy array on the cores, and Numba's device array on a GPU.
DeviceArray = Any
Pool = defaultdict[tuple[tuple[int, ...], np.dtype], list[DeviceArray]]
LARGE = 1 << 21  # numbers; the allocator itself reuses smaller arrays
BYTES_PER_PIXEL = 400  # of a frame: five photos with levels of up to sixteen times its area, their layers and the fill


class Backend:
    name = "cpu"
    buffers = min(CORES, 4)  # how many copies of a z-buffer keep its writers apart
    bands = 4 * CORES  # into how many parts to cut work, each with scratch memory of its own
    spare_bytes = 1 << 28  # for photos that are not being drawn, but may be again

    def put(self, values: Any) -> DeviceArray:
        """An array, or a nested tuple with arrays in it, where kernels can read it."""
        return values

    def get(self, array: DeviceArray) -> Array:
        return array

    def empty(self, shape: tuple[int, ...], dtype: type) -> DeviceArray:
        return np.empty(shape, dtype)

    def run(self, loop: Callable[..., None], count: int, *arguments: Any, pieces: int = 4 * CORES) -> None:
        """See `jit.spread`. Arrays that `loop` writes to must come from `put` or `empty`."""
        spread(loop, count, *arguments, pieces=pieces)

    @contextmanager
    def frame(self) -> Iterator[None]:
        """What `empty` gives within this block may be given again within the next, so `get` what must last."""
        yield


class RecyclingBackend(Backend):
    """The cores, for one run of frames. The system clears fresh memory page by page, which takes a tenth of a frame."""

    def __init__(self) -> None:
        self._pool: Pool = defaultdict(list)

    def empty(self, shape: tuple[int, ...], dtype: type) -> DeviceArray:
        return _on_loan(self._pool, shape, dtype, np.empty) if math.prod(shape) >= LARGE else np.empty(shape, dtype)


class CudaBackend(Backend):
    name = "cuda"
    buffers = 1  # writes are atomic
    bands = 1024
    spare_bytes = 0  # diffusion may need all that there is

    def __init__(self) -> None:
        self.cuda = import_module("numba.cuda")
        # By shape and type. Allocating waits for the GPU, so each frame takes over the arrays of the last.
        self._lent: Pool = defaultdict(list)
        self._spare: Pool | None = None  # outside a frame
        self._pinned: Pool = defaultdict(list)

    def put(self, values: Any) -> DeviceArray:
        return _each_array(self.cuda.to_device, values)

    def get(self, array: DeviceArray) -> Array:
        if self._spare is None:
            return array if isinstance(array, np.ndarray) else array.copy_to_host()
        pinned = _on_loan(self._pinned, array.shape, array.dtype, self.cuda.pinned_array)
        array.copy_to_host(pinned)  # which the GPU writes straight into
        return pinned

    def empty(self, shape: tuple[int, ...], dtype: Any) -> DeviceArray:
        kind = tuple(shape), np.dtype(dtype)
        if self._spare is None:
            return self.cuda.device_array(*kind)
        self._lent[kind].append(self._spare[kind].pop() if self._spare[kind] else self.cuda.device_array(*kind))
        return self._lent[kind][-1]

    def run(self, loop: Callable[..., None], count: int, *arguments: Any, pieces: int = 0) -> None:
        if count:
            twins = import_module(loop.__module__.rpartition(".")[0] + ".cuda")
            getattr(twins, loop.__name__)(count, *_each_array(self._upload, arguments))

    @contextmanager
    def frame(self) -> Iterator[None]:
        self._spare, self._lent = self._lent, defaultdict(list)
        try:
            yield
        finally:
            self._spare = None

    def _upload(self, array: Array) -> DeviceArray:
        held = self.empty(array.shape, array.dtype)
        held.copy_to_device(array)
        return held


def _on_loan(pool: Pool, shape: tuple[int, ...], dtype: Any, allocate: Callable[..., Array]) -> Array:
    """An array in main memory, which goes back to `pool` when nothing refers to it any more."""
    spare = pool[tuple(shape), np.dtype(dtype)]
    held = spare.pop() if spare else allocate(shape, dtype)
    loan = np.asarray(held.data)
    weakref.finalize(loan, spare.append, held)
    return loan


def _each_array(convert: Callable[[Array], DeviceArray], values: Any) -> Any:
    if isinstance(values, tuple):
        return tuple(_each_array(convert, each) for each in values)
    return convert(np.ascontiguousarray(values)) if isinstance(values, np.ndarray) else values


CPU = Backend()


def best_backend(width: int = 0) -> Backend:
    """A GPU, if a CUDA extra is installed and finds one with room for panoramas `width` pixels wide."""
    if not find_spec("numba_cuda"):
        return CPU
    # One thread at a time: others would use CUDA's driver before it has started, and take the GPU for broken. And
    # none may be compiling, since loading `numba.cuda` imports the compiler's modules and changes its registries.
    with global_compiler_lock:
        if not _gpu_runs_kernels():
            return CPU
    gpu = CudaBackend()
    return gpu if gpu.cuda.current_context().get_memory_info().free > BYTES_PER_PIXEL * width**2 // 2 else CPU


@cache
def _gpu_runs_kernels() -> bool:
    """A driver can be found and still be too old, and CUDA's compiler may not suit this GPU or this NumPy."""
    try:
        if not import_module("numba.cuda").is_available():
            return False
        import_module("pantheon360.kernels.cuda").run_trial()
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".strip().partition("\n")[0]
        logging.getLogger(__package__).info(f"Using the CPU, because the GPU cannot run a kernel ({cause}).")
        return False
    return True


def padded(arrays: list[DeviceArray], length: int) -> tuple[DeviceArray, ...]:
    """`arrays` with the first repeated up to `length`, so that a kernel compiles once for any number of them."""
    return tuple(arrays + arrays[:1] * (length - len(arrays)))
