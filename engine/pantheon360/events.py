"""How long work tells its caller what is going on."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")


class Reporter:
    """Receives a job's events. This one drops them; the command line shows bars or prints JSON lines."""

    def progress(self, stage: str, done: int, total: int) -> None:
        """`done` of `total` steps of `stage` are finished."""

    def note(self, message: str) -> None:
        """A choice that the engine made."""

    def warning(self, message: str) -> None:
        """The job goes on, but its result may disappoint."""

    def preview(self, image: Path) -> None:
        """`image` is the latest finished frame."""

    def track(self, stage: str, items: Iterable[Item], total: int | None = None) -> Iterator[Item]:
        """Yield `items`, reporting each as finished when the next is asked for."""
        if total is None:
            items = items if isinstance(items, Collection) else list(items)
            total = len(items)
        self.progress(stage, 0, total)
        for done, item in enumerate(items, 1):
            yield item
            self.progress(stage, done, total)


SILENT = Reporter()
