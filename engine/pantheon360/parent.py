"""Listening to the program that started this one."""

import os
import threading
from collections.abc import Callable


def watch_parent(
    hear: Callable[[bytes], None] = lambda _line: None, end: Callable[[], None] = lambda: os._exit(1)
) -> None:
    """On another thread, pass each line of standard input to `hear`, and call `end` when that input closes."""
    # On Windows a pending read of standard input stalls libraries that inspect it as they load, so read a copy.
    pipe = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def listen() -> None:
        # Unbuffered, since Python cannot shut down while a thread holds a buffer's lock.
        with os.fdopen(pipe, "rb", buffering=0) as lines:
            for line in lines:
                hear(line)
        end()

    threading.Thread(target=listen, daemon=True).start()
