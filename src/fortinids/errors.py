"""The failures that FortiNIDS explains to its user."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class FortiNIDSError(Exception):
    """A failure whose message is meant to be read as it is."""


class InputError(FortiNIDSError, ValueError):
    """A file, option or spec that cannot be used. The message gives the cause and the remedy."""


class TooFewRows(InputError):
    """Too few rows for a step. A study records this for the one trial, and goes on."""


class TrainingError(FortiNIDSError):
    """A fit that produced no usable model."""


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quote the first few names for a message."""
    quoted = [repr(str(name)[:60]) for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def choices(wrong: str, known: Iterable[str]) -> str:
    """Say what could have been meant by a name that is not among `known`."""
    by_folded = {name.casefold(): name for name in known}
    if close := get_close_matches(wrong.casefold(), by_folded, n=1, cutoff=0.75):
        return f"Did you mean {by_folded[close[0]]!r}?"
    return f"Choose from {listing(by_folded.values(), most=16)}." if by_folded else "Remove it."


def explain(error: "ValidationError") -> str:
    """Put pydantic's complaints into one short line each."""
    lines = []
    for problem in error.errors()[:5]:
        where = ".".join(
            str(part + 1 if isinstance(part, int) else part) for part in problem["loc"]
        )
        cause = problem["msg"].removeprefix("Value error, ")
        lines.append(f"{where}: {cause}" if where else cause)
    return "\n".join(lines)
