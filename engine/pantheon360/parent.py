"""Listening to the program that started this one."""

import os


def take_input() -> int:
    """Standard input under another descriptor, with nothing left in its place.

    On Windows a pending read of standard input stalls libraries that inspect it as they load.
    """
    pipe = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    return pipe
