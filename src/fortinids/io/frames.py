"""Tables whose columns already have types: Parquet files and data frames."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from fortinids.errors import InputError
from fortinids.io.records import DAMAGE, File, Records, Use, check_width, distinct_names, nulls

BLOCK_ROWS = 100_000


def frame_records(file: File, frame: pl.DataFrame | pl.LazyFrame) -> Iterator[Records]:
    try:
        schema = frame.collect_schema()
        check_width(file, len(schema))
        blocks: Iterator[pl.DataFrame]
        if isinstance(frame, pl.LazyFrame):
            blocks = frame.collect_batches(chunk_size=BLOCK_ROWS)
        else:
            blocks = frame.iter_slices(BLOCK_ROWS)
        first = next(blocks, None)
        yield FrameRecords(file, pl.DataFrame(schema=schema) if first is None else first)
        for block in blocks:
            yield FrameRecords(file, block)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = str(error).partition("\n")[0][:120]
        raise InputError(f"{file.name} is damaged or cut short ({cause}). Copy it again.") from None


class FrameRecords(Records):
    """A block of rows of a data frame."""

    def __init__(self, file: File, frame: pl.DataFrame) -> None:
        super().__init__(file, frame.columns)
        self._frame = frame
        if set(frame.dtypes) == {pl.String}:  # As when joined CSV files were read as text.
            same = (pl.nth(at).str.strip_chars() == name for at, name in enumerate(self.header))
            self._frame = frame.remove(same)
            file.skipped["repeats the header"] += frame.height - self._frame.height

    def cells(self, wanted: Mapping[int, Use], limit: int | None = None) -> pl.DataFrame:
        frame = self._frame if limit is None else self._frame.head(limit)
        columns = [
            self._plain(frame.to_series(at), use).alias(str(at)) for at, use in wanted.items()
        ]
        return pl.DataFrame([*columns, nulls(frame.height, DAMAGE)])

    def originals(self) -> pl.DataFrame:
        return self._frame

    def _plain(self, column: pl.Series, use: Use) -> pl.Series:
        kind = column.dtype
        if kind.is_nested() or kind in (pl.Object, pl.Binary):
            if use is Use.IDENTITY:
                return nulls(len(column))
            raise InputError(
                f"{self.file.name}: column {column.name!r} holds {kind.base_type()} values, "
                "not numbers or text. Leave it out with --ignore."
            )
        if kind == pl.Duration:
            return column.dt.total_seconds(fractional=True)
        return column if kind.is_numeric() else column.cast(pl.String)


def as_frame(source: Any) -> pl.DataFrame | pl.LazyFrame:
    """A polars frame of any frame or array. An array's columns are x0, x1 and so on."""
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return source
    if source.ndim != 2:
        raise InputError(
            f"Flows cannot have the shape {source.shape}. Give a row for each flow, and a column "
            "for each feature."
        )
    if not isinstance(source, np.ndarray):
        return from_pandas(source)
    cells = np.asarray(source) if source.dtype.kind in "iufb" else np.asarray(source, str)
    return pl.DataFrame({f"x{at}": column for at, column in enumerate(cells.T)})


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
