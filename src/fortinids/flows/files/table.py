"""The one shape that every file format is brought to."""

import itertools
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

import polars as pl

from fortinids.errors import InputError
from fortinids.flows.dialects import Dialect, Role

ROW = "row"
MAX_COLUMNS = 2_000


class Table(ABC):
    """A header and the records under it, to be read once."""

    may_be_cut: ClassVar[bool] = False
    """Whether the last record can be cut off in its last cell, with no sign of it."""

    def __init__(self, name: str, header: Sequence[str]) -> None:
        if len(header) > MAX_COLUMNS:
            raise InputError(
                f"{name} has {len(header):,} columns, and the limit is {MAX_COLUMNS:,}. "
                "Keep one flow per row and one measurement per column."
            )
        self.name = name
        self.header = [literal(column.strip()) for column in header]
        self.records = 0
        """Flow records met so far, damaged ones included."""
        self.skipped: Counter[str] = Counter()
        """Lines that are no records, by reason."""
        self.damaged: list[tuple[str, Sequence[int]]] = []
        """Reasons, with the numbers of the records skipped for them. The reader empties it."""
        self.misfits = 0
        """Records with the wrong number of cells."""

    @abstractmethod
    def blocks(self, wanted: Mapping[int, Role], dialect: Dialect) -> Iterator[pl.DataFrame]:
        """Yield the columns at the `wanted` positions, named by position, and the record number.

        Cells are numbers or text.
        """

    @abstractmethod
    def originals(self) -> Iterator[tuple[pl.Series, pl.DataFrame]]:
        """Instead of `blocks`: record numbers, and the records under their own names, unchanged."""


def literal(name: str) -> str:
    """polars takes * and ^...$ for patterns, unless a space follows."""
    return name + " " * (name == "*" or (name.startswith("^") and name.endswith("$")))


def distinct_names(header: Sequence[str]) -> list[str]:
    """Padding keeps a repeated name distinct. A reader trims it, and reports the repeat."""
    names: list[str] = []
    for name in header:
        padded = (literal(name) + " " * pad for pad in itertools.count())
        names.append(next(n for n in padded if n not in names))
    return names
