"""Where kernels run: on the cores, or on a CUDA card.

A kernel that can run on a card has a twin of the same name and arguments in its package's `on_card` module. The two
only share out the work. What happens to a pixel is written once, in the `inline` functions that both call.
"""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from pantheon360.arrays import Array
from pantheon360.compiled import CORES, spread

# A NumPy array on the cores, and Numba's device array on a card.
Held = Any
BYTES_PER_PIXEL = 400  # of a frame: five photos with levels of up to sixteen times its area, their layers and the fill


class Cores:
    name = "cpu"
    buffers = min(CORES, 4)  # how many copies of a z-buffer keep its writers apart
    spare_bytes = 1 << 28  # for photos that are not being drawn, but may be again

    def put(self, values: Any) -> Held:
        """An array, or a nested tuple with arrays in it, where kernels can read it."""
        return values

    def get(self, array: Held) -> Array:
        return array

    def empty(self, shape: tuple[int, ...], dtype: type) -> Held:
        return np.empty(shape, dtype)

    def run(self, loop: Callable[..., None], count: int, *arguments: Any, pieces: int = 4 * CORES) -> None:
        """See `compiled.spread`. Arrays that `loop` writes to must come from `put` or `empty`."""
        spread(loop, count, *arguments, pieces=pieces)


class Card(Cores):
    name = "cuda"
    buffers = 1  # writes are atomic
    spare_bytes = 0  # diffusion may need all that there is

    def __init__(self) -> None:
        self.cuda = import_module("numba.cuda")

    def put(self, values: Any) -> Held:
        if isinstance(values, tuple):
            return tuple(map(self.put, values))
        return self.cuda.to_device(np.ascontiguousarray(values)) if isinstance(values, np.ndarray) else values

    def get(self, array: Held) -> Array:
        return array if isinstance(array, np.ndarray) else array.copy_to_host()

    def empty(self, shape: tuple[int, ...], dtype: type) -> Held:
        return self.cuda.device_array(shape, dtype)

    def run(self, loop: Callable[..., None], count: int, *arguments: Any, pieces: int = 0) -> None:
        if count:
            twins = import_module(loop.__module__.rpartition(".")[0] + ".on_card")
            getattr(twins, loop.__name__)(count, *self.put(arguments))


CPU = Cores()


def best_processor(width: int = 0) -> Cores:
    """A card, if a CUDA extra is installed and finds one with room for panoramas `width` pixels wide."""
    if not (find_spec("numba_cuda") and import_module("numba.cuda").is_available()):
        return CPU
    card = Card()
    return card if card.cuda.current_context().get_memory_info().free > BYTES_PER_PIXEL * width**2 // 2 else CPU


def padded(arrays: list[Held], length: int) -> tuple[Held, ...]:
    """`arrays` with the first repeated up to `length`, so that a kernel compiles once for any number of them."""
    return tuple(arrays + arrays[:1] * (length - len(arrays)))
