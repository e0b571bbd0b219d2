"""Writing tables, block by block, in the format that the file's name asks for."""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import polars as pl
import polars.selectors as cs
from polars.io.plugins import register_io_source

from fortinids.errors import InputError
from fortinids.outputs import PathLike, replacing

_FORMULA = r"^\s*[=+\-@]"
_NUMBER_OR_DASH = r"^\s*[-+]?\d*\.?\d*([eE][-+]?\d+)?$"
_SUFFIXES = (".csv", ".parquet", ".jsonl", ".ndjson")


def check_format(path: PathLike) -> None:
    if Path(path).suffix.lower() not in _SUFFIXES:
        raise InputError(
            f"{path}: cannot tell which format to write. End the name in .csv, .parquet or .jsonl."
        )


def write_blocks(path: PathLike, blocks: Iterator[pl.DataFrame]) -> None:
    """Write at least one block, holding no more than a few in memory."""
    suffix = Path(path).suffix.lower()
    first = next(blocks)
    with replacing(path) as file:
        if suffix == ".parquet":
            _write_parquet(file, first, blocks)
        elif suffix == ".csv":
            spreadsheet_safe(first).write_csv(file)
            for block in blocks:
                spreadsheet_safe(block).write_csv(file, include_header=False)
        else:
            first.write_ndjson(file)
            for block in blocks:
                block.write_ndjson(file)


def spreadsheet_safe(frame: pl.DataFrame) -> pl.DataFrame:
    """Put an apostrophe before any text, in a cell or a name, that would run as a formula."""

    def defused(text: pl.Expr) -> pl.Expr:
        runs = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER_OR_DASH)
        return pl.when(runs).then("'" + text).otherwise(text).name.keep()

    names = pl.DataFrame({"name": frame.columns}).select(defused(pl.col("name")))["name"]
    safe = frame.with_columns(defused(cs.string().as_expr()))
    return safe.rename(dict(zip(frame.columns, names, strict=True)))


def _write_parquet(file: BinaryIO, first: pl.DataFrame, rest: Iterator[pl.DataFrame]) -> None:
    failures: list[Exception] = []

    def source(*_: object) -> Iterator[pl.DataFrame]:
        yield first
        try:
            yield from rest
        except Exception as error:  # polars would wrap it in an error of its own.
            failures.append(error)

    register_io_source(source, schema=first.schema).sink_parquet(file)
    if failures:
        raise failures[0]
