"""A job's events as JSON lines for programs, or as progress bars for people."""

import json
import sys
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from pantheon360.events import Reporter


class Display(Reporter, ABC):
    """A reporter that also shows how the job ended."""

    @abstractmethod
    def error(self, message: str) -> None: ...

    @abstractmethod
    def done(self, outputs: list[Path], **facts: Any) -> None: ...


class JsonLines(Display):
    def __init__(self) -> None:
        self._pipe = sys.stdout

    def _emit(self, event: str, **fields: Any) -> None:
        # One write, so that lines from two threads cannot interleave.
        print(json.dumps({"event": event, **fields}) + "\n", end="", file=self._pipe, flush=True)

    def progress(self, stage: str, done: int, total: int) -> None:
        self._emit("progress", stage=stage, done=done, total=total)

    def note(self, message: str) -> None:
        self._emit("note", message=message)

    def warning(self, message: str) -> None:
        self._emit("warning", message=message)

    def preview(self, image: Path) -> None:
        self._emit("preview", path=str(image.absolute()))

    def error(self, message: str) -> None:
        self._emit("error", message=message)

    def done(self, outputs: list[Path], **facts: Any) -> None:
        self._emit("done", outputs=[str(path.absolute()) for path in outputs], **facts)


class Terminal(Display):
    def __init__(self) -> None:
        from rich import progress
        from rich.console import Console

        # File names are text, whatever brackets and colons they hold.
        self._console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
        self._bars = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(elapsed_when_finished=True),
            console=self._console,
        )
        self._tasks: dict[str, progress.TaskID] = {}

    def progress(self, stage: str, done: int, total: int) -> None:
        if self._console.is_terminal:
            if stage not in self._tasks:
                self._bars.start()
                self._tasks[stage] = self._bars.add_task(stage, total=total, completed=done)
            self._bars.update(self._tasks[stage], completed=done, total=total)

    def note(self, message: str) -> None:
        self._console.print(message)

    def warning(self, message: str) -> None:
        self._console.print(f"Warning: {message}", style="yellow")

    def error(self, message: str) -> None:
        self._bars.live.stop()
        self._console.print(f"Error: {message}", style="red")

    def done(self, outputs: list[Path], **facts: Any) -> None:
        self._bars.live.stop()
        for path in outputs:
            self._console.print(f"Wrote {path}", style="green")
