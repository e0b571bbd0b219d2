"""What a dialect declares about its columns, with the rules that hold for any table."""

import functools
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from enum import StrEnum
from typing import ClassVar, NamedTuple

import polars as pl

from fortinids.flows.times import TIME, Clock


class Role(StrEnum):
    """What a column is for. For one that is never a feature, the value gives the reason."""

    NUMBER = "number"
    CATEGORY = "category"
    UNDECIDED = "number or category, as its values show"
    IDENTITY = "identifies the flow"
    COUNTER = "counts the rows"
    LEAK = "gives the label away"
    COPY = "is a copy of the label"
    TESTBED = "reflects the testbed, and so gives the label away"
    BROKEN = "is known to hold wrong values"
    SENSOR = "describes the sensor, or is not in every version"
    INGREDIENT = "is used through the columns derived from it"


FEATURE_ROLES = (Role.NUMBER, Role.CATEGORY, Role.UNDECIDED)


class Derived(NamedTuple):
    """A column worked out from others, which are named by their keys.

    `build` gets the dialect's numbers as numbers, and all else as text. It gives NaN for a value
    that cannot be read.
    """

    sources: tuple[str, ...]
    build: Callable[..., pl.Expr]


LABEL_KEYS = (
    "label", "labels", "class", "attack", "attack type", "attack cat", "attack category",
    "attack label", "attack name", "category", "subcategory", "sub category", "detailed label",
    "family", "target", "is attack", "malicious", "outcome", "label binary", "binary label",
    "label tactic",
)  # fmt: skip
FAMILY_KEYS = ("type", "traffic", "traffic category")
"""Columns that may name the family beside a label, if they have a word for the benign flows."""

REVIEW_COLUMN = "fortinids_review"
BENIGN_WORDS = (
    "(benign|normal|legitimate)([ _-]?(traffic|flows?|data|activity|behaviou?r|packets?))?"
    "|(no|non|not)[ _-]?(attack|malicious|threat|anomaly|intrusion)"
)

_IDENTITY = re.compile(
    r"""
    | unnamed(\ \d+)? | index(\ level\ \d+)? | row(\ number)? | (.*\ )?u?id(\ \d+)?
    | (?!.*\b(per|p|tn)\b)(.*\ )?(ip|ipv[46]|addr|address|mac|oui)
    | (src|dst|dest)(ip|addr|mac) | [sd]addr
    | id\ (orig|resp)\ h | id\ orig\ p | sport
    | ((l4|tcp|udp)\ )?(src|source|client)\ ?(transport\ ?)?(port|pt)
    | ((date|flow)\ )?(first|last)\ (seen|switched)(\ \w+)?
    | flow\ (start|end)(\ \w*seconds|\ sys.*)?
    | ts | (.*\ )?(timestamp|date|datetime) | time(\ start|\ end)?
    | (start|end|last|s|l)\ ?time
    """,
    re.VERBOSE,
)
_HUMPS = re.compile("(?<=[a-z0-9])(?=[A-Z])")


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
    """The keys of other names, which are written without spaces."""
    roles: ClassVar[Mapping[str, Role]] = {}
    measurements = "(?!)"
    """A pattern for the keys of the tool's other numbers."""
    other_columns: Role | None = None
    """The role of unlisted columns, if their names and values are not to decide."""
    derived: ClassVar[Mapping[str, Derived]] = {}
    """Features to add to a file that lacks them."""
    connection: ClassVar[Mapping[str, Sequence[str | Derived]]] = {}
    """Where to find a field of `Flows.connections`, best first, if its usual names do not do."""

    sparse: Sequence[str] = ()
    """Keys that JSON leaves out where they are unset. A file has them even if no line does."""
    carried: ClassVar[Mapping[str, Derived]] = {}
    """Columns that some flows cannot lack, each with what tells those flows."""
    unset = float("nan")
    """What an empty number stands for."""
    is_flow: Sequence[Derived] = ()
    """Tells flows from the tool's other records. The first that a file allows is used."""
    unit_columns: Sequence[str] = ()
    """The features from which `units` can tell."""
    has_twelve_hour_clock = False
    """Whether its times may be on a 12-hour clock without AM or PM. Its days then come first."""

    benign = BENIGN_WORDS
    unverified = (
        r"unlabell?ed|unknown|background( traffic)?|duplicate|no label|needmanuallabel|<none>"
        r"|#?n/?a|nan|null|\?"
    )

    def recognises(self, header: Sequence[str]) -> bool:
        return set(self.telling) <= set(map(self.key, header))

    def shares_files_with(self, other: "Dialect") -> bool:
        """Whether a file that looks like the other dialect's can be read as this one's."""
        return (self.edition_of or self.name) == (other.edition_of or other.name)

    def header_for(self, first_row: Sequence[str]) -> list[str] | None:
        """Name the columns of a file without a header, if this row is one of the dialect's."""
        return None

    def key(self, column: str) -> str:
        """The form in which all spellings of a column's name are equal."""
        name = plain(column)
        return self._spellings.get(name.replace(" ", ""), name)

    def role(self, column: str) -> Role:
        return self._role_by_name(column)

    @functools.lru_cache(maxsize=16_384)  # noqa: B019 (dialects live as long as the process)
    def _role_by_name(self, column: str) -> Role:
        if role := self.roles.get(key := self.key(column)):
            return role
        if plain(column).startswith("fortinids "):  # One that `clean` has added.
            return Role.IDENTITY
        if key in map(self.key, self.derived):
            return Role.NUMBER
        if any(s in LABEL_KEYS or {"label", "attack"} & set(s.split()) for s in spellings(column)):
            return Role.LEAK
        if re.fullmatch(self.measurements, key):
            return Role.NUMBER
        is_identity = any(map(_IDENTITY.fullmatch, spellings(column)))
        return self.other_columns or (Role.IDENTITY if is_identity else Role.UNDECIDED)

    def broken(self, keys: Collection[str]) -> Collection[str]:
        """Which of a file's columns to distrust, given all that it has."""
        return ()

    def units(self, columns: Mapping[str, pl.Series]) -> str | None:
        """In words, the units that these values show, where the tool has several."""
        return None

    def seconds_per_unit(self, units: str | None) -> float:
        """The unit of a flow's duration."""
        return 1

    def family(self, label: str) -> str:
        """The attack family that a label names."""
        return label

    @functools.cached_property
    def _spellings(self) -> dict[str, str]:
        return {key.replace(" ", ""): key for key in self.roles} | dict(self.aliases)


def words(column: str) -> list[str]:
    return re.findall(r"[^\W_]+", column.casefold())


@functools.lru_cache(maxsize=4096)
def plain(column: str) -> str:
    """A name in lower case, with one space between its words."""
    return " ".join(words(column))


@functools.lru_cache(maxsize=4096)
def spellings(column: str) -> tuple[str, str]:
    """A plain name, and the same with its camelCase parted."""
    return plain(column), plain(_HUMPS.sub(" ", column))


def having(role: Role, columns: str) -> dict[str, Role]:
    """One role for each of some columns, given with spaces between them."""
    return {plain(column): role for column in columns.split()}


def count_of(letter: str, column: str) -> Derived:
    return Derived((column,), lambda text: text.str.count_matches(letter, literal=True))


def seconds_between(start: str, end: str) -> Derived:
    return Derived((start, end), elapsed_seconds)


def elapsed_seconds(start: pl.Expr, end: pl.Expr) -> pl.Expr:
    began, ended = (text.map_batches(lambda s: Clock().read(s), TIME) for text in (start, end))
    return (ended - began).dt.total_seconds(fractional=True).fill_null(float("nan"))


def tcp_flags(column: str, name: str, base: int) -> dict[str, Derived]:
    """A column of 0 and 1 for each usual flag in a bit mask. `name` has {} in the flag's place."""

    def flag(bit: int) -> Derived:
        return Derived(
            (column,), lambda mask: mask.str.to_integer(base=base, strict=False) // bit % 2
        )

    bits = {"fin": 1, "syn": 2, "rst": 4, "psh": 8, "ack": 16}
    return {name.format(letters): flag(bit) for letters, bit in bits.items()}
