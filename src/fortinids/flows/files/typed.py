"""Tables whose columns already have types: Parquet files and data frames."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import polars as pl
import polars.selectors as cs

from fortinids.errors import InputError
from fortinids.flows.dialects import Dialect, Role
from fortinids.flows.files.table import ROW, Table, distinct_names

BLOCK_ROWS = 100_000


class TypedTable(Table):
    def __init__(self, name: str, frame: pl.LazyFrame) -> None:
        with _reading(name):
            self._types = frame.collect_schema().dtypes()
            super().__init__(name, frame.collect_schema().names())
        self._frame = frame

    def blocks(self, wanted: Mapping[int, Role], dialect: Dialect) -> Iterator[pl.DataFrame]:
        columns = self._frame.select(self._plain(at, role) for at, role in wanted.items())
        with _reading(self.name):
            for block in columns.collect_batches(chunk_size=BLOCK_ROWS):
                yield self._respell(block, wanted).with_row_index(ROW, self.records)
                self.records += block.height

    def originals(self) -> Iterator[tuple[pl.Series, pl.DataFrame]]:
        with _reading(self.name):
            whole = self._frame.collect()
        self.records = whole.height
        yield pl.int_range(whole.height, eager=True), whole

    def _plain(self, position: int, role: Role) -> pl.Expr:
        column, kind = cs.by_index(position).as_expr().alias(str(position)), self._types[position]
        if kind.is_nested() or kind in (pl.Object, pl.Binary):
            raise InputError(
                f"{self.name}: column {self.header[position]!r} holds {kind.base_type()} values, "
                "not numbers or text. Leave it out with --ignore."
            )
        if kind == pl.Duration:
            return column.dt.total_seconds(fractional=True)
        return column if kind.is_numeric() else column.cast(pl.String)


def from_pandas(frame: Any) -> pl.DataFrame:
    """Convert column by column, since polars' own conversion needs pyarrow for text."""
    columns = []
    for _, values in frame.items():
        if values.dtype.kind in "iufm":
            columns.append(pl.Series(values.to_numpy()))
        else:
            text = values.astype("string").to_numpy(object, na_value=None)
            columns.append(pl.Series(text.tolist(), dtype=pl.String))
    return pl.DataFrame(dict(zip(distinct_names(list(map(str, frame))), columns, strict=True)))


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = str(error).partition("\n")[0][:120]
        raise InputError(f"{name} is damaged or cut short ({cause}). Copy it again.") from None
