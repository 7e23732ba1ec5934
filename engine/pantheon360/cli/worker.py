"""An engine that waits for the add-on's next short job, with its libraries loaded and the last photos ready."""

import gc
import json
from queue import SimpleQueue

import typer

from pantheon360.memo import keep_between_jobs
from pantheon360.parent import watch_parent


def wait_for_jobs(context: typer.Context) -> None:
    """Each line of standard input is a command's arguments, as JSON. It ends with that input, or if a job fails."""
    jobs: SimpleQueue[bytes] = SimpleQueue()
    watch_parent(jobs.put)
    keep_between_jobs()
    while not context.find_root().command.main([*json.loads(jobs.get()), "--json"], standalone_mode=False):
        gc.collect()
    raise typer.Exit(1)
