"""Exceptions from the user's own code, in words for a message."""


def cause_of(error: BaseException) -> str:
    """Its type and its message, on one short line."""
    message = " ".join(str(error).split())[:200].rstrip(".")
    return f"{type(error).__name__}: {message}" if message else type(error).__name__
