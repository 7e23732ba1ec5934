"""Tools for finished 360° videos. Each writes a new file beside the old one."""

import itertools
from pathlib import Path

from ..engine.client import run_engine
from ..engine.jobs import Job
from ..engine.status import status


def convert(command: str, video: Path, ending: str) -> Job[None]:
    """Runs the engine's `command`, from `video` to a name with `ending` that is still free."""
    endings = itertools.chain([ending], (f"{ending}_{number}" for number in itertools.count(2)))
    names = (video.with_name(f"{video.stem}_{each}.mp4") for each in endings)
    result = next(name for name in names if not name.exists())
    yield from run_engine(command, video, "-o", result)
    status.result = f"Wrote {result.name}"
