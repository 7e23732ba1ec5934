"""Compiling hot loops with Numba and spreading them over the cores.

Kernels release the GIL and take a range of work, and plain threads share the ranges out. Unlike `prange`, that
loads no OpenMP runtime beside torch's and pycolmap's, and it balances uneven rows.
"""

import math
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from pantheon360.events import SILENT, Reporter
from pantheon360.kernels.compiled import Function, compiled_once, stamped

Item = TypeVar("Item")
Result = TypeVar("Result")

CORES: int = numba.config.NUMBA_NUM_THREADS
_OPTIONS = {"fastmath": True, "error_model": "numpy", "nogil": True}
_workers = ThreadPoolExecutor(CORES)

# A bare Python float would promote a kernel's arithmetic to float64 and halve its vector width.
f32: Any = np.float32
# An unsigned index spares the test for a negative one, which stops loops from vectorising.
index: Any = np.uint64
ZERO, HALF, ONE, TINY, PI = f32(0), f32(0.5), f32(1), f32(1e-20), f32(math.pi)

Vector = tuple[Any, Any, Any]


def kernel(function: Function) -> Function:
    """A loop that Python calls; compiled on first use and kept on disk."""
    return cast(Function, compiled_once(numba.njit(cache=True, **_OPTIONS)(stamped(function))))


def inline(function: Function) -> Function:
    """A step that kernels call. It may not allocate, so its arrays need no reference counting."""
    return cast(Function, numba.njit(forceinline=True, _nrt=False, **_OPTIONS)(function))


@kernel
def start_numba() -> None:
    """The first kernel that a process calls takes half a second, which this lets it spend while others read files."""


def in_parallel(
    function: Callable[[Item], Result], items: Collection[Item], report: Reporter = SILENT, stage: str = ""
) -> list[Result]:
    """`function` of each item, on all cores. For work that releases the GIL; it may itself call `spread`."""
    # One item too many would be left to one core. Among many it matters little, and a thread costs memory.
    with ThreadPoolExecutor(CORES + (len(items) in (CORES + 1, 2 * CORES + 1))) as threads:
        return list(report.track(stage, threads.map(function, items), len(items)))


def spread(loop: Callable[..., None], count: int, *arguments: Any, pieces: int = 4 * CORES) -> None:
    """Call `loop(start, stop, *arguments)` on all cores, over ranges that together cover `range(count)`."""
    pieces = min(count, pieces)
    untaken = iter(range(pieces))

    def work() -> None:
        for piece in untaken:
            loop(count * piece // pieces, count * (piece + 1) // pieces, *arguments)

    # The caller works too: waking a thread takes as long as a small loop.
    others = [_workers.submit(work) for _ in range(min(pieces, CORES) - 1)]
    work()
    for other in others:
        if not other.cancel():
            other.result()


# None on a core, whose loops vectorise across a run of pixels. On a GPU, the one pixel of the run that a thread has.
Lane = int | None


@inline
def lanes(lane: Lane, stop: int, start: int = 0) -> range:
    if lane is None:
        return range(start, stop)
    return range(max(lane, start), min(lane + 1, stop))


@inline
def dot(a: Vector, b: Vector) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inline
def scaled(a: Vector, factor: Any) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@inline
def along(start: Vector, direction: Vector, factor: Any) -> Vector:
    return start[0] + direction[0] * factor, start[1] + direction[1] * factor, start[2] + direction[2] * factor


@inline
def minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inline
def unit(a: Vector) -> Vector:
    return scaled(a, ONE / math.sqrt(dot(a, a) + TINY * f32(1e-10)))


@inline
def clamp(value: Any, low: Any, high: Any) -> Any:
    return min(max(value, low), high)


@inline
def raised(kept: Any, value: Any) -> Any:
    """The larger float32, where `kept` is not negative and is about to be overwritten.

    Written with `max`, that compiles to a masked store, which is very slow on AMD's cores.
    """
    return np.int32(max(f32(kept).view(np.int32), f32(value).view(np.int32))).view(np.float32)


@intrinsic
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """Have a core start to fetch `array.flat[at]`, which may lie outside the array. A GPU has no use for this."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.gep(context.make_array(array)(context, builder, arguments[0]).data, [arguments[1]])
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        to_read, into_every_cache, as_data = map(cgutils.int32_t, (0, 3, 1))
        call = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(call, [builder.bitcast(address, cgutils.voidptr_t), to_read, into_every_cache, as_data])

    return numba.void(array, at), emit


@inline
def byte(packed: Any, position: int) -> Any:
    """One channel of a packed colour, as a float."""
    return f32(np.int32((packed >> (8 * position)) & 255))


Motion = tuple[Vector, Vector, Vector, Vector]


@inline
def read_motion(matrix: Any) -> Motion:
    """The three rotation rows and the translation of a rigid transform [3 or 4, 4], held in registers."""
    return (
        (matrix[0, 0], matrix[0, 1], matrix[0, 2]),
        (matrix[1, 0], matrix[1, 1], matrix[1, 2]),
        (matrix[2, 0], matrix[2, 1], matrix[2, 2]),
        (matrix[0, 3], matrix[1, 3], matrix[2, 3]),
    )


@inline
def move(motion: Motion, vector: Vector, w: Any) -> Vector:
    """Transform the homogeneous point (vector, w). For a unit ray, w is the inverse distance, and 0 is the sky."""
    return along((dot(motion[0], vector), dot(motion[1], vector), dot(motion[2], vector)), motion[3], w)


@inline
def _half_turns(tangent: Any) -> Any:
    """The angle whose half has this `tangent` (-1 to 1), over pi. It is within 1e-6 rad, and has no branch or call."""
    s = tangent * tangent
    high = f32(-0.0842461) + s * (f32(0.0506900) + s * (f32(-0.0213931) + s * f32(0.0043365)))
    return tangent * (f32(0.6366173) + s * (f32(-0.2121050) + s * (f32(0.1261005) + s * high)))


@inline
def project(ray: Vector) -> tuple[Any, Any]:
    """`sphere.rays_to_pixels` as shares of the image: (0, 0) is its top-left corner and (1, 1) its bottom-right."""
    x, y, z = ray
    level = x * x + z * z + TINY * f32(1e-10)
    around, length = math.sqrt(level), math.sqrt(level + y * y)
    turn = HALF * _half_turns(x / (around + abs(z)))
    return HALF + (math.copysign(HALF, x) - turn if z > 0 else turn), HALF - _half_turns(y / (length + around))


@inline
def pixel_ray(angles: Any, column: Any, row: Any) -> Vector:
    """The unit ray through a pixel, from `sphere.angle_table`."""
    sin_lat, cos_lat = angles[2, index(row)], angles[3, index(row)]
    return cos_lat * angles[0, index(column)], sin_lat, -cos_lat * angles[1, index(column)]
