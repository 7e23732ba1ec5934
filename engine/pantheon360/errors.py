"""The one exception that users see without a traceback."""


class UserError(Exception):
    """Something the user can put right. The message names the file, the cause and what to do."""
