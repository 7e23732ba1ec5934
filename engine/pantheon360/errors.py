"""The one exception that users see without a traceback."""


class UserError(Exception):
    """Something the user can put right. The message names the file, the cause and what to do."""


def is_out_of_memory(error: BaseException) -> bool:
    """OpenCV and Python's threads have no exception type for it."""
    signs = ("Insufficient memory", "bad_alloc", "Cannot allocate memory", "can't start new thread")
    return isinstance(error, MemoryError) or any(sign in str(error) for sign in signs)
