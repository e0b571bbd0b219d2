"""What a dialect declares about its columns, with the rules that hold for any table."""

import re
from collections.abc import Sequence
from enum import Enum, StrEnum


class Role(StrEnum):
    """What a column is for. For one that is never a feature, the value gives the reason."""

    NUMBER = "number"
    CATEGORY = "category"
    UNDECIDED = "number or category, as its values show"
    IDENTITY = "identifies the flow"
    LEAK = "gives the label away"


class Freedom(Enum):
    """How the sender of a flow can change one of its columns."""

    FIXED = "fixed"
    INCREASE = "increase"
    FREE = "free"


LABEL_KEYS = (
    "label", "labels", "class", "attack", "attack type", "attack cat", "attack category",
    "attack label", "attack name", "category", "subcategory", "sub category", "detailed label",
    "family", "target", "is attack", "malicious", "outcome",
)  # fmt: skip

_IDENTITY = re.compile(
    r"""
    | unnamed(\ \d+)? | index(\ level\ \d+)? | row(\ number)? | (.*\ )?u?id(\ \d+)?
    | (.*\ )?(ip|ipv[46]|addr|address|mac|oui) | (src|dst|dest)(ip|addr|mac) | [sd]addr
    | id\ (orig|resp)\ h | id\ orig\ p | (l4\ )?(src|source)\ ?port | sport
    | ts | (.*\ )?(timestamp|date|datetime) | time | (start|end|last|s|l)\ ?time
    """,
    re.VERBOSE,
)
_SET_BY_THE_SERVICE = re.compile(r"\b(proto|protocol|port|dport|dsport|resp p)\b")


class Dialect:
    """Any table with a header. Subclasses add what is known about one tool's output."""

    name = "table"
    title = "table"
    unlabelled: frozenset[str] = frozenset()
    """Labels, in lower case, that the tool writes in place of a verdict."""

    def recognises(self, header: Sequence[str]) -> bool:
        return True

    def header_for(self, first_row: Sequence[str]) -> list[str] | None:
        """Name the columns of a file without a header, if this row is one of the dialect's."""
        return None

    def key(self, column: str) -> str:
        """The form in which all spellings of a column's name are equal."""
        return " ".join(words(column))

    def role(self, column: str) -> Role:
        plain = " ".join(words(column))
        if plain in LABEL_KEYS or "label" in plain.split():
            return Role.LEAK
        return Role.IDENTITY if _IDENTITY.fullmatch(plain) else Role.UNDECIDED

    def family(self, label: str) -> str:
        """The attack family that a label names."""
        return label

    def freedom(self, column: str) -> Freedom:
        fixed = _SET_BY_THE_SERVICE.search(" ".join(words(column)))
        return Freedom.FIXED if fixed else Freedom.FREE


def words(column: str) -> list[str]:
    return re.findall(r"[^\W_]+", column.casefold())
