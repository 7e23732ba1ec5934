"""What the current job is doing, or how the last one ended. The panel draws it."""

import time
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Status:
    title: str = ""
    stage: str = ""
    done: int = 0
    total: int = 0
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    error: str = ""
    result: str = ""
    latest_frame: Path | None = None
    # (time, steps done) at the stage's first finished step, which leaves start-up out of the estimate, and its last.
    _first_step: tuple[float, int] | None = None
    _last_step: tuple[float, int] = (0.0, 0)

    def begin(self, title: str) -> None:
        vars(self).update(vars(Status(title, "Starting")))

    def progress(self, stage: str, done: int = 0, total: int = 0) -> None:
        if stage != self.stage or done < self.done:
            self._first_step = None
        self.stage, self.done, self.total = stage, done, total
        self._last_step = (time.monotonic(), done)
        if done and not self._first_step:
            self._first_step = self._last_step

    def seconds_per_step(self) -> float | None:
        """The current stage's pace, once two of its steps are finished."""
        if not self._first_step or self._last_step[1] <= self._first_step[1]:
            return None
        return (self._last_step[0] - self._first_step[0]) / (self._last_step[1] - self._first_step[1])

    def describe(self) -> str:
        text = f"{self.stage} {self.done}/{self.total}" if self.total else self.stage
        pace = self.seconds_per_step()
        return f"{text}, {duration(pace * (self.total - self.done))} left" if pace and self.done < self.total else text


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


status = Status()
