"""What a dialect declares about its columns, with the rules that hold for any table."""

import functools
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from enum import StrEnum
from typing import ClassVar, NamedTuple

import polars as pl


class Role(StrEnum):
    """What a column is for. For one that is never a feature, the value gives the reason."""

    NUMBER = "number"
    CATEGORY = "category"
    UNDECIDED = "number or category, as its values show"
    IDENTITY = "identifies the flow"
    LEAK = "gives the label away"
    TESTBED = "reflects the testbed, and so gives the label away"
    BROKEN = "is known to hold wrong values"
    SENSOR = "describes the sensor, or is not in every version"
    INGREDIENT = "is used through the columns derived from it"


class Derived(NamedTuple):
    """A column worked out from others, which `build` receives as text."""

    sources: tuple[str, ...]
    build: Callable[..., pl.Expr]


LABEL_KEYS = (
    "label", "labels", "class", "attack", "attack type", "attack cat", "attack category",
    "attack label", "attack name", "category", "subcategory", "sub category", "detailed label",
    "family", "target", "is attack", "malicious", "outcome",
)  # fmt: skip

REVIEW_COLUMN, SAMPLED = "fortinids_review", "random sample"

_IDENTITY = re.compile(
    r"""
    | unnamed(\ \d+)? | index(\ level\ \d+)? | row(\ number)? | (.*\ )?u?id(\ \d+)?
    | (.*\ )?(ip|ipv[46]|addr|address|mac|oui) | (src|dst|dest)(ip|addr|mac) | [sd]addr
    | id\ (orig|resp)\ h | id\ orig\ p | sport
    | ((l4|tcp|udp)\ )?(src|source|client)\ ?(transport\ ?)?(port|pt)
    | ((date|flow)\ )?(first|last)\ (seen|switched)(\ \w+)?
    | flow\ (start|end)(\ \w*seconds|\ sys.*)?
    | ts | (.*\ )?(timestamp|date|datetime) | time | (start|end|last|s|l)\ ?time
    """,
    re.VERBOSE,
)
_HUMPS = re.compile("(?<=[a-z0-9])(?=[A-Z])")
_TIME = (
    r"ts|(.* )?(timestamp|date|datetime)|time|(start|s) ?time"
    r"|.*(first ?(seen|switched)|start) ?(ms|\w*seconds)?"
)
_HOST = r"(ipv[46] )?(src|source) ?(ip|addr|address)|saddr|sa|id orig h"


class Dialect:
    """Any table with a header. Subclasses add what is known about one tool's output.

    Columns are named here by their `key`. Patterns for labels must match a whole, folded label.
    """

    name = "table"
    title = "table"
    edition_of: str | None = None
    """Another dialect whose columns mean the same, so that a model of either scores both."""

    telling: Collection[str] = ()
    """Columns that together mark a file as this dialect's."""
    aliases: ClassVar[Mapping[str, str]] = {}
    roles: ClassVar[Mapping[str, Role]] = {}
    other_columns: Role | None = None
    """The role of unlisted columns, if their names and values are not to decide."""
    derived: ClassVar[Mapping[str, Derived]] = {}
    json_columns: Sequence[str] = ()
    """The keys to read from JSON lines, whether or not the first lines have them."""
    unset = float("nan")
    """What an empty number stands for."""

    is_flow: Derived | None = None
    """Tells flows from the tool's other records."""
    footer: bytes | None = None
    """A pattern for lines that close a file."""

    benign = "benign|normal"
    unverified = "unlabell?ed|unknown|no label|needmanuallabel"

    def recognises(self, header: Sequence[str]) -> bool:
        return set(self.telling) <= set(map(self.key, header))

    def header_for(self, first_row: Sequence[str]) -> list[str] | None:
        """Name the columns of a file without a header, if this row is one of the dialect's."""
        return None

    def key(self, column: str) -> str:
        """The form in which all spellings of a column's name are equal."""
        return self.aliases.get(plain(column), plain(column))

    def role(self, column: str) -> Role:
        if role := self.roles.get(key := self.key(column)):
            return role
        if plain(column).startswith("fortinids "):  # One that `clean` has added.
            return Role.IDENTITY
        if key in map(self.key, self.derived):
            return Role.NUMBER
        spellings = plain(column), plain(_HUMPS.sub(" ", column))
        if any(s in LABEL_KEYS or {"label", "attack"} & set(s.split()) for s in spellings):
            return Role.LEAK
        is_identity = any(map(_IDENTITY.fullmatch, spellings))
        return self.other_columns or (Role.IDENTITY if is_identity else Role.UNDECIDED)

    def broken(self, keys: Collection[str]) -> Collection[str]:
        """Which of a file's columns to distrust, given all that it has."""
        return ()

    def units(self, columns: Mapping[str, pl.Series]) -> str | None:
        """In words, the units that these values show, where the tool has several."""
        return None

    def family(self, label: str) -> str:
        """The attack family that a label names."""
        return label

    def time_column(self, identity: Sequence[str]) -> str | None:
        return self._first(_TIME, identity)

    def host_column(self, identity: Sequence[str]) -> str | None:
        return self._first(_HOST, identity)

    def _first(self, pattern: str, names: Sequence[str]) -> str | None:
        matching = (
            n for n in names if any(re.fullmatch(pattern, s) for s in (plain(n), self.key(n)))
        )
        return next(matching, None)


def words(column: str) -> list[str]:
    return re.findall(r"[^\W_]+", column.casefold())


@functools.lru_cache(maxsize=4096)
def plain(column: str) -> str:
    return " ".join(words(column))


def having(role: Role, columns: str) -> dict[str, Role]:
    """One role for each of some columns, given with spaces between them."""
    return {plain(column): role for column in columns.split()}


def number(text: pl.Expr) -> pl.Expr:
    return text.cast(pl.Float64, strict=False)


def count_of(letter: str, column: str) -> Derived:
    return Derived((column,), lambda text: text.str.count_matches(letter, literal=True))
