"""Reading the input a second time, to copy its rows as they stand."""

from collections.abc import Iterator

import polars as pl

from fortinids.flows.files import Sources, tables_in
from fortinids.flows.table import NUMBER_OF_ROW


def originals(sources: Sources) -> pl.DataFrame:
    """Every record with its number, and its own columns and values. Text files give text."""
    return pl.concat(_blocks(sources), how="diagonal_relaxed").sort(NUMBER_OF_ROW)


def _blocks(sources: Sources) -> Iterator[pl.DataFrame]:
    records = 0
    for table in tables_in(sources):
        for numbers, cells in table.originals():
            yield cells.hstack([(numbers.cast(pl.Int64) + records).alias(NUMBER_OF_ROW)])
        records += table.records
