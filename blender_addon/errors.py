"""The exception that the panel shows."""


class UserError(Exception):
    """Something the artist can put right. The message says what happened and what to do next."""
