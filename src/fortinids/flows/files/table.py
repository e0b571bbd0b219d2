"""The one shape that every file format is brought to."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence

import polars as pl

from fortinids.errors import InputError
from fortinids.flows.dialects import Role

ROW = "row"
TOO_FEW, TOO_MANY = "too few cells", "too many cells"
MAX_COLUMNS = 2_000


class Table(ABC):
    """A header and the records under it, to be read once."""

    def __init__(self, name: str, header: Sequence[str]) -> None:
        if len(header) > MAX_COLUMNS:
            raise InputError(
                f"{name} has {len(header):,} columns, and the limit is {MAX_COLUMNS:,}. "
                "Keep one flow per row and one measurement per column."
            )
        self.name = name
        self.header = [column.strip() for column in header]
        self.records = 0
        """Flow records met so far, damaged ones included."""
        self.skipped: Counter[str] = Counter()

    @abstractmethod
    def blocks(
        self, wanted: Mapping[int, Role], key: Callable[[str], str]
    ) -> Iterator[pl.DataFrame]:
        """Yield the columns at the `wanted` positions, named by position, and the record number.

        Cells are numbers or text. `key` tells whether two column names are the same.
        """
