"""Records: the one shape that every file format is brought to."""

import itertools
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import ClassVar

import polars as pl

from fortinids.errors import InputError

MAX_COLUMNS = 2_000
FEW_ROWS = 100
"""Python goes through so many cells sooner than polars has planned a query."""
DAMAGE = " damage"
"""The column of `Records.cells` that says why a record cannot be read, or is null."""
UNREADABLE_CELL = "\ufffd"
"""Stands for a cell whose content cannot be told."""
UNREADABLE_LINE = "fortinids_line"
"""The column of `Records.originals` for a line that cannot be divided into cells."""

HeaderFor = Callable[[Sequence[str]], list[str] | None]
"""The column names that go with a row, if it is a known tool's header or one of its records."""


class Use(Enum):
    """What a column is read for."""

    NUMBER = auto()
    TEXT = auto()
    IDENTITY = auto()
    """Text that no score depends on."""


@dataclass(frozen=True, eq=False)
class File:
    """One input, such as a file, a member of an archive or a data frame."""

    name: str
    skipped: Counter[str]
    """Where lines that are no records are counted, by reason."""
    header_for: HeaderFor
    is_live: bool = False
    """A log that is being followed. What would get a file refused is skipped here."""
    depth: int = 0
    """How many times it has been unpacked."""


class Records(ABC):
    """A block of consecutive records under one header."""

    is_sparse: ClassVar[bool] = False
    """Whether the header lacks the columns that are unset in all of these records."""
    may_be_cut: ClassVar[bool] = False
    """Whether a file can end in the middle of a cell, with no sign of it."""

    has_lost_cells = False
    """Whether any cell may be `UNREADABLE_CELL`."""
    favours_decimal_comma = False
    """Whether the file is of a kind in which 1.234 may be a thousand and more."""

    def __init__(self, file: File, header: Sequence[str]) -> None:
        self.file = file
        self.header = tuple(literal(name.strip()) for name in header)

    @abstractmethod
    def cells(self, wanted: Mapping[int, Use], limit: int | None = None) -> pl.DataFrame:
        """The columns at the `wanted` positions, named by position, and `DAMAGE`.

        A cell is a number or text. With a `limit`, only that many records are read.
        """

    @abstractmethod
    def originals(self) -> pl.DataFrame:
        """The records with their own column names and values."""


def check_width(file: File, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(
            f"{file.name} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Keep one flow per row and one measurement per column."
        )


def nulls(length: int, name: str = "") -> pl.Series:
    return pl.Series(name, [None], pl.String).new_from_index(0, length)


def literal(name: str) -> str:
    """polars takes * and ^...$ for patterns, unless a space follows."""
    return name + " " * (name == "*" or (name.startswith("^") and name.endswith("$")))


def distinct_names(header: Sequence[str]) -> list[str]:
    """Padding keeps a repeated name distinct. A reader trims it, and reports the repeat."""
    names: dict[str, None] = {}
    for name in header:
        padded = (literal(name) + " " * pad for pad in itertools.count())
        names[next(n for n in padded if n not in names)] = None
    return list(names)
