"""Compiling the kernels on all cores. Numba compiles one at a time in a process, so this starts several."""

import subprocess
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from queue import SimpleQueue
from tempfile import TemporaryFile

import psutil

from pantheon360.events import SILENT, Reporter
from pantheon360.kernels.compiled import is_on_disk
from pantheon360.kernels.jit import CORES

# Of `rehearsals`, in the order in which a video needs them. The longest also come first.
ORDER = ("poses", "depth", "frames", "fills", "surface", "outdoor_depth", "points", "other_views")
BYTES_PER_PROCESS = 700_000_000


class _Rehearser:
    """A process that runs `rehearsals`. It ends with this one, since its standard input then closes."""

    def __init__(self, stack: ExitStack) -> None:
        isolation = "-I" if sys.flags.isolated else "-P"  # either keeps modules in the current folder out
        self._errors = stack.enter_context(TemporaryFile())  # noqa: SIM115
        command, pipe = [sys.executable, isolation, "-m", f"{__package__}.rehearsals"], subprocess.PIPE
        self._process = stack.enter_context(subprocess.Popen(command, 0, None, pipe, pipe, self._errors))

    def run(self, name: str) -> None:
        assert self._process.stdin and self._process.stdout
        self._process.stdin.write(f"{name}\n".encode())
        if not self._process.stdout.readline():
            self._errors.seek(0)
            cause = self._errors.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise RuntimeError(f"compiling for {name} ended with code {self._process.wait()}. {cause}")

    def stop(self) -> None:
        self._process.kill()


@contextmanager
def _rehearsing(names: Sequence[str], cores: int) -> Iterator[list[Future[None]]]:
    """What is unfinished when the block ends is dropped."""
    count = max(1, min(cores, len(names), psutil.virtual_memory().available // BYTES_PER_PROCESS // 2))
    idle: SimpleQueue[_Rehearser] = SimpleQueue()

    def run(name: str) -> None:
        rehearser = idle.get()
        try:
            rehearser.run(name)
        finally:
            idle.put(rehearser)

    with ExitStack() as stack:
        rehearsers = [_Rehearser(stack) for _ in range(count)]
        threads = ThreadPoolExecutor(count)
        stack.callback(threads.shutdown, cancel_futures=True)
        for rehearser in rehearsers:
            idle.put(rehearser)
            stack.callback(rehearser.stop)
        yield [threads.submit(run, name) for name in names]


def compile_kernels(report: Reporter = SILENT) -> None:
    """Compile for this computer now, so that no later job waits for that."""
    with _rehearsing(ORDER, CORES) as running:
        for finished in report.track("Compiling", as_completed(running), len(running)):
            finished.result()


@contextmanager
def compiling_ahead() -> Iterator[None]:
    """After an install, other cores compile the later stages while the block, which starts with poses, runs."""
    from pantheon360.render.blend import blend_rows

    with ExitStack() as stack:
        if CORES > 1 and not is_on_disk(blend_rows):
            stack.enter_context(_rehearsing(ORDER[1:], CORES - 1))
        yield
