"""Long work, written once and run either in the background or to its end.

A job is a generator that yields whenever it is waiting. Cancelling closes it, so its `finally` blocks clean up.
The artist may undo or delete things during a yield: keep data-blocks across one only through `datablocks.remember`.
"""

import time
import traceback
from collections.abc import Generator
from contextlib import closing
from typing import Any, TypeVar

import bpy

from ..errors import UserError
from . import thumbnail
from .status import status

Result = TypeVar("Result")
Job = Generator[None, None, Result]

_POLL_SECONDS = 0.1
_running: Job[Any] | None = None
_drawn = ""


def is_running() -> bool:
    return _running is not None


def run(title: str, job: Job[Any]) -> None:
    """Block until `job` is done, printing its progress."""
    status.begin(title)
    printed = None
    try:
        with closing(job):
            for _ in job:
                if printed != (status.stage, status.done):
                    printed = (status.stage, status.done)
                    print(f"{title}: {status.describe()}", flush=True)
                time.sleep(_POLL_SECONDS / 5)
    except (UserError, OSError) as error:
        status.error = str(error)
        raise UserError(status.error) from error
    for message in filter(None, [*status.notes, *status.warnings, status.result]):
        print(f"{title}: {message}", flush=True)


def start(title: str, job: Job[Any]) -> None:
    """Return at once, and let a timer drive `job`."""
    global _running
    status.begin(title)
    thumbnail.show(None)
    _running = job
    if advance():
        bpy.app.timers.register(advance, first_interval=_POLL_SECONDS)


def advance() -> float | None:
    """Run the background job up to its next wait. Returns the seconds to the next call, or None at its end."""
    global _running
    if _running is None:
        return None
    windows = bpy.context.window_manager.windows
    # Timers run without a window, which operators such as undo need.
    with bpy.context.temp_override(window=bpy.context.window or windows[0]):
        try:
            next(_running)
            if status.latest_frame:
                thumbnail.show(status.latest_frame)
        except StopIteration:
            _running = None
            bpy.ops.ed.undo_push(message=status.title)
        except (UserError, OSError) as error:
            _running, status.error = None, str(error)
        except Exception as error:
            traceback.print_exc()
            _running, status.error = None, f"{error!r}. This is a bug; the system console has the details."
    _redraw()
    return _POLL_SECONDS if _running else None


def cancel() -> None:
    global _running
    if _running is None:
        return
    job, _running = _running, None
    job.close()
    if bpy.app.timers.is_registered(advance):
        bpy.app.timers.unregister(advance)
    status.result = "Cancelled"
    _redraw()


def _redraw() -> None:
    """Only sidebars, and only on a change: redrawing the points would take cores from the engine."""
    global _drawn
    state = repr((status, is_running(), thumbnail.shown))
    if state == _drawn:
        return
    _drawn = state
    for window in bpy.context.window_manager.windows:
        for area in window.screen.areas:
            for region in area.regions:
                if region.type == "UI" or area.type == "PREFERENCES":
                    region.tag_redraw()
