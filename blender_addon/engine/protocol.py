"""Runs a program as a job, turning the JSON lines that it prints into the job's status."""

import json
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ..errors import UserError
from .jobs import Job
from .process import Process
from .status import status

Event = dict[str, Any]

# SIGKILL, which Linux and macOS send when memory runs out, and Windows' STATUS_NO_MEMORY.
_OUT_OF_MEMORY_CODES = {-9, 137, 0xC0000017}
_OUT_OF_MEMORY_WORDS = ("MemoryError", "bad_alloc", "out of memory", "Cannot allocate memory")


def run_program(
    name: str, command: Sequence[object], advice: str, on_text: Callable[[str], None] | None = None
) -> Job[Event]:
    """Returns the program's `done` event. `on_text` gets the lines that are not events.

    `name` and `advice` go into the message if the program fails without an error event of its own.
    """
    process = start_program(name, command, advice)
    try:
        return (yield from follow(process, name, advice, on_text))
    finally:
        process.stop()


def start_program(name: str, command: Sequence[object], advice: str) -> Process:
    try:
        return Process(command)
    except OSError as error:
        raise UserError(f"{name} could not start ({command[0]}: {error.strerror}). {advice}") from error


def follow(
    process: Process, name: str, advice: str, on_text: Callable[[str], None] | None = None, stays: bool = False
) -> Job[Event]:
    """As `run_program`, up to the process's end or, if it `stays`, up to its `done` event."""
    last_events: dict[str, Event] = {}
    last_text: deque[str] = deque(maxlen=3)
    while True:
        code = process.exit_code()
        for line in process.new_lines():
            if event := _parse(line):
                last_events[event["event"]] = event
                _show(event)
            else:
                last_text.append(line)
                (on_text or print)(line)
        yield  # also after the last lines, so that a quick end is shown too
        if code is not None or (stays and "done" in last_events):
            break
    if "error" in last_events:
        raise UserError(last_events["error"]["message"])
    if code:
        raise UserError(_explain_crash(name, code, " ".join(last_text), advice))
    return last_events.get("done", {})


def _parse(line: str) -> Event | None:
    try:
        event = json.loads(line)
    except ValueError:
        return None
    return event if isinstance(event, dict) and "event" in event else None


def _show(event: Event) -> None:
    match event["event"]:
        case "progress":
            status.progress(event["stage"], event["done"], event["total"])
        case "note":
            status.notes.append(event["message"])
        case "warning":
            status.warnings.append(event["message"])
        case "preview":
            status.latest_frame = Path(event["path"])


def _explain_crash(name: str, code: int, last_words: str, advice: str) -> str:
    if code in _OUT_OF_MEMORY_CODES or any(word in last_words for word in _OUT_OF_MEMORY_WORDS):
        return f"{name} was stopped, most likely for lack of memory. Lower the width or close other programs."
    return f"{name} stopped with code {code}: {last_words or 'it gave no reason'}. {advice}"
