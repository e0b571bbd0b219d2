"""The one shape that every file format is brought to."""

import itertools
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

import polars as pl

from fortinids.errors import InputError
from fortinids.flows.dialects import Dialect, Role
from fortinids.flows.files.decimals import find_decimal_mark, with_decimal_point

ROW = "row"
MAX_COLUMNS = 2_000
MAY_BE_NUMBERS = (Role.NUMBER, Role.UNDECIDED)
_DECIMAL_SAMPLE_ROWS = 5000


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
        self._separator = ","
        self._decimal: str | None = None

    @abstractmethod
    def blocks(self, wanted: Mapping[int, Role], dialect: Dialect) -> Iterator[pl.DataFrame]:
        """Yield the columns at the `wanted` positions, named by position, and the record number.

        Cells are numbers or text.
        """

    @abstractmethod
    def originals(self) -> Iterator[tuple[pl.Series, pl.DataFrame]]:
        """Instead of `blocks`: record numbers, and the records under their own names, unchanged."""

    def _respell(
        self, cells: pl.DataFrame, wanted: Mapping[int, Role], may_hold_commas: bool | None = None
    ) -> pl.DataFrame:
        """Write the numbers among the text with a decimal point, and no thousands marks."""
        kinds = cells.schema
        columns = {
            str(at): self.header[at]
            for at, role in wanted.items()
            if role in MAY_BE_NUMBERS and kinds[str(at)] == pl.String
        }
        if may_hold_commas is None:
            may_hold_commas = any(cells[at].str.contains(",", literal=True).any() for at in columns)
        if not (columns and may_hold_commas):
            return cells
        if self._decimal is None:
            sample = cells.gather_every(cells.height // _DECIMAL_SAMPLE_ROWS + 1)
            self._decimal = find_decimal_mark(self.name, sample, columns, self._separator)
        return cells.with_columns(with_decimal_point(at, self._decimal or ".") for at in columns)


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
