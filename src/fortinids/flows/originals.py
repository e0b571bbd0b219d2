"""Reading the input a second time, to copy its rows as they stand."""

from collections import Counter
from collections.abc import Iterator

import polars as pl

from fortinids.flows.dialects import recognise
from fortinids.flows.files import Sources, tables_in
from fortinids.flows.table import NUMBER_OF_ROW


def originals(sources: Sources) -> pl.DataFrame:
    """Every record with its number, and its own columns and values. Text files give text.

    Where files spell a column differently, it keeps the first spelling.
    """
    return pl.concat(_blocks(sources), how="diagonal_relaxed").sort(NUMBER_OF_ROW)


def _blocks(sources: Sources) -> Iterator[pl.DataFrame]:
    records, first_spelling = 0, dict[tuple[str, int], str]()
    for table in tables_in(sources):
        key = recognise(table.header).key
        for numbers, cells in table.originals():
            seen = Counter[str]()
            names = {}
            for name in cells.columns:
                seen[key(name)] += 1
                names[name] = first_spelling.setdefault((key(name), seen[key(name)]), name)
            numbered = (numbers.cast(pl.Int64) + records).alias(NUMBER_OF_ROW)
            yield cells.rename(names).hstack([numbered])
        records += table.records
