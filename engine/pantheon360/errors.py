"""The one exception that users see without a traceback."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

SWITCHES = {"overwrite", "draft", "layers", "check", "compile", "every_frame"}
NAMED_VALUES = "sphere|top-bottom|stereo|vr180|flat|target|tour|reproject|diffusion|layout|single|dual|argus|svd"
# A flag, perhaps with its value. What is quoted is a command or the user's own text, and so is a file's name.
FLAG = re.compile(
    rf"""`[^`]*`|(?<!\w)'[^']*'|"[^"]*"|(?<![^\s(])--([a-z][a-z\d-]*)(?: ({NAMED_VALUES}))?(?=$|[\s,;)]|\.(?:\s|$))"""
)


class UserError(Exception):
    """Something the user can put right. The message names the file, the cause and what to do.

    Messages are written with the command line's flags. Outside `naming_flags` these read as Python's arguments.
    """

    _names_flags = False

    def __str__(self) -> str:
        message = super().__str__()
        return message if UserError._names_flags else FLAG.sub(_as_argument, re.sub(r"`(--[^`]*)`", r"\1", message))


@contextmanager
def naming_flags() -> Iterator[None]:
    """Within this block, errors of every thread speak to a user of the command line."""
    before, UserError._names_flags = UserError._names_flags, True
    try:
        yield
    finally:
        UserError._names_flags = before


def _as_argument(match: re.Match[str]) -> str:
    if match[1] is None:
        return match[0]
    name = match[1].replace("-", "_")
    if name in SWITCHES:
        return match[0].replace(f"--{match[1]}", f"{name}=True")
    return f'{name}="{match[2]}"' if match[2] else name


def is_out_of_memory(error: BaseException) -> bool:
    """OpenCV, Python's threads and the loader of libraries have no exception type for it."""
    signs = (
        "Insufficient memory",
        "bad_alloc",
        "Cannot allocate memory",
        "can't start new thread",
        "failed to map segment",
    )
    return isinstance(error, MemoryError) or any(sign in str(error) for sign in signs)
