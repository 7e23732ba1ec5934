"""Short jobs share one engine process, which spares all but the first its start and the reading of the photos."""

import json
import threading
from collections.abc import Sequence

from .jobs import Job
from .process import Process
from .protocol import Event, follow, start_program

PATIENCE_SECONDS = 120  # after which an idle engine gives its memory back

# At most one: its command, its process, and the timer that ends it. Whoever pops it owns it, on any thread.
_idle: dict[str, tuple[Sequence[str], Process, threading.Timer]] = {}


def run(command: Sequence[str], arguments: Sequence[object], advice: str) -> Job[Event]:
    process = _take(command) or start_program("The engine", [*command, "wait"], advice)
    try:
        process.send(json.dumps([str(word) for word in arguments]))
        done = yield from follow(process, "The engine", advice, stays=True)
    except BaseException:  # cancelling too
        process.stop()
        raise
    # Blender's own timers never fire in a script.
    timer = threading.Timer(PATIENCE_SECONDS, dismiss)
    timer.daemon = True
    _idle["engine"] = command, process, timer
    timer.start()
    return done


def dismiss() -> None:
    _take(())


def _take(wanted: Sequence[str]) -> Process | None:
    """The idle engine, if it is alive and the `wanted` one. Any other is stopped."""
    if idle := _idle.pop("engine", None):
        command, process, timer = idle
        timer.cancel()
        if command == wanted and process.exit_code() is None:
            return process
        process.stop()
    return None
