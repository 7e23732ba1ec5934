"""An engine that waits for the add-on's next short job, with its libraries loaded and the last photos ready."""

import gc
import json
import os
import threading
from queue import SimpleQueue

import typer

from pantheon360.keeping import keep_between_jobs
from pantheon360.parent import take_input


def wait_for_jobs(context: typer.Context) -> None:
    """Each line of standard input is a command's arguments, as JSON. It ends with that input, or if a job fails."""
    jobs: SimpleQueue[str] = SimpleQueue()
    pipe = take_input()

    def listen() -> None:
        # Unbuffered, since Python cannot shut down while a thread holds a buffer's lock.
        with os.fdopen(pipe, "rb", buffering=0) as lines:
            for line in lines:
                jobs.put(line.decode())
        os._exit(1)

    threading.Thread(target=listen, daemon=True).start()
    keep_between_jobs()
    while not context.find_root().command.main([*json.loads(jobs.get()), "--json"], standalone_mode=False):
        gc.collect()
    raise typer.Exit(1)
