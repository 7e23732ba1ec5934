"""The one exception that users see without a traceback."""


class UserError(Exception):
    """Something the user can put right. The message names the file, the cause and what to do."""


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
