"""Keeping compiled kernels on disk, where several processes may fill and read the store at once."""

import hashlib
import logging
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import is_jitted

Function = TypeVar("Function", bound=Callable[..., Any])

OWN_IMPORT = re.compile(rb"^from pantheon360\S* import (?:\([^)]*|.*)", re.MULTILINE)


class FirstCompile(event.Listener):
    """Calls `react` once, when a kernel is not found on disk."""

    def __init__(self, react: Callable[[], None]) -> None:
        self._react, self._reacted = react, False

    def on_start(self, _: event.Event) -> None:
        if not self._reacted:
            self._reacted = True
            self._react()

    def on_end(self, _: event.Event) -> None:
        pass


def _explain_the_wait() -> None:
    logging.getLogger(__package__).info("Compiling for this computer. Later runs skip this.")


event.register("numba:compile", FirstCompile(_explain_the_wait))


def sources_of(file: Path) -> set[Path]:
    """`file`, and the modules of its own package that it imports, directly or not."""
    found, unread = {file}, [file]
    while unread:
        unread += (new := _imported_beside(unread.pop()) - found)
        found |= new
    return found


@cache
def _imported_beside(file: Path) -> set[Path]:
    """A word that only happens to name a module there does no harm."""
    words = set(re.findall(r"\w+", b" ".join(OWN_IMPORT.findall(file.read_bytes())).decode()))
    return {module for module in file.parent.glob("*.py") if module.stem in words}


@cache
def _digest(file: Path) -> str:
    sources = [Path(__file__).with_name("jit.py"), *sorted(sources_of(file))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


def stamped(function: Function) -> Function:
    """`function`, named so that code compiled from other sources is never taken for it.

    Numba watches only a kernel's own file, but its steps may lie in `jit` or in other modules of its package.
    """
    function.__qualname__ += "_" + _digest(Path(function.__code__.co_filename))
    return function


def compiled_once(kernel: Any) -> Any:
    """`kernel`, which now waits for another process that is compiling it, and takes that result.

    Numba's own index of a kernel's variants is not safe from two processes that write it at once.
    """
    if not is_jitted(kernel):  # with NUMBA_DISABLE_JIT
        return kernel
    load_or_compile, function = kernel.compile, kernel.py_func

    def in_turn(signature: Any) -> Any:
        lock_file = Path(kernel.stats.cache_path, f"{function.__module__}.{function.__name__}.lock")
        # Numba's lock comes first, so that each process holds only the files of a kernel and those that it calls.
        with global_compiler_lock, FileLock(lock_file):
            return load_or_compile(signature)

    kernel.compile = in_turn
    return kernel


def is_on_disk(kernel: Any) -> bool:
    """Whether `kernel` has been compiled from today's sources, or needs no compiling."""
    if not is_jitted(kernel):
        return True
    return any(Path(kernel.stats.cache_path).glob(f"*.{kernel.py_func.__qualname__}-*.nbc"))
