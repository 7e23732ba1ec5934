"""What the current job is doing, or how the last one ended. The panel draws it."""

import time
from dataclasses import dataclass, field
from pathlib import Path

# Events that queued up while Blender was busy arrive all at once.
_SECONDS_THAT_TELL_THE_PACE = 3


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
        """The current stage's pace, once it has been watched for long enough."""
        if not self._first_step:
            return None
        seconds, steps = (last - first for first, last in zip(self._first_step, self._last_step, strict=True))
        return seconds / steps if steps and seconds >= _SECONDS_THAT_TELL_THE_PACE else None

    def describe(self) -> str:
        text = f"{self.stage} {self.done}/{self.total}" if self.total else self.stage
        pace = self.seconds_per_step()
        return f"{text}, {duration(pace * (self.total - self.done))} left" if pace and self.done < self.total else text


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


status = Status()
