"""Flows that wait to be judged: in memory while they are few, and then in files."""

import secrets
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import polars as pl

from fortinids.io.outputs import writing
from fortinids.serving.incidents.records import HOUR, RECORD, SECOND

HELD_ROWS = 1_100_000
"""More flows than this go to a temporary file."""
PIECE_ROWS = 350_000
"""About as many flows as are measured at once."""
_BUCKETS, _ROW_GROUP = 256, 8192
_BUCKET = (pl.col("source").hash() % _BUCKETS).cast(pl.UInt8).alias("bucket")


@dataclass(frozen=True)
class Windows:
    """A division of time. A flow belongs to the window in which it ended, as logs are written."""

    seconds: int
    origin_seconds: int

    def of(self, time: pl.Expr) -> pl.Expr:
        return ((time - self.origin_seconds * SECOND) // (self.seconds * SECOND)).alias("window")

    def containing(self, time: int) -> int:
        return (time - self.origin_seconds * SECOND) // (self.seconds * SECOND)

    def start(self, window: int) -> int:
        return (window * self.seconds + self.origin_seconds) * SECOND


@dataclass(frozen=True)
class Batch:
    """All flows of some whole windows, in pieces that each hold all flows of their sources."""

    pieces: list[pl.LazyFrame]


class Store:
    """A set of records that can be read back window by window, in bounded memory."""

    def __init__(self) -> None:
        self._held: list[pl.DataFrame] = []
        self._held_rows = 0
        self.files: list[Path] = []

    def add(self, records: pl.DataFrame) -> None:
        # Once the disk is in use, small files cost no more time, and less memory to sort.
        most = HELD_ROWS // 4 if self.files else HELD_ROWS
        if self._held_rows and self._held_rows + records.height > most:
            self._write(self.in_memory())
            self._held, self._held_rows = [], 0
        self._held.append(records.with_columns(_BUCKET))
        self._held_rows += records.height
        if len(self._held) > 1000:  # A live log brings a few flows at a time.
            self._held = [self.in_memory().rechunk()]

    def scan(self) -> pl.LazyFrame:
        """Every record, in no particular order."""
        written = [pl.scan_parquet(self.files)] if self.files else []
        return pl.concat([*written, self.in_memory().lazy()])

    def counts(self, windows: Windows) -> dict[int, int]:
        """How many records each window holds, in order of time."""
        counts = self.scan().group_by(windows.of(pl.col("end"))).len().sort("window")
        return dict(counts.collect(engine="streaming").rows())

    def batches(self, windows: Windows, counts: dict[int, int]) -> Iterator[Batch]:
        """The records of the windows in `counts`, which must leave out none between them."""
        chosen: list[int] = []
        rows = 0
        for window, count in counts.items():
            if chosen and rows + count > PIECE_ROWS:
                yield self._batch(windows, chosen, rows)
                chosen, rows = [], 0
            chosen.append(window)
            rows += count
        if chosen:
            yield self._batch(windows, chosen, rows)

    def keep(self, wanted: pl.Expr) -> None:
        """Forget all other records."""
        self.change(lambda records: records.filter(wanted))

    def change(self, how: Callable[[pl.DataFrame], pl.DataFrame]) -> None:
        """Replace the records, a part at a time."""
        self._held = [how(self.in_memory())]
        self._held_rows = self._held[0].height
        files, self.files = self.files, []
        for file in files:
            self.add(how(pl.read_parquet(file)))
            file.unlink()

    def _batch(self, windows: Windows, chosen: list[int], rows: int) -> Batch:
        span = windows.start(chosen[0]), windows.start(chosen[-1] + 1) - 1
        flows = self.scan().filter(pl.col("end").is_between(*span))
        count = min(-(-rows // PIECE_ROWS), _BUCKETS)
        pieces = []
        for number in range(count):
            buckets = number * _BUCKETS // count, (number + 1) * _BUCKETS // count - 1
            piece = flows.filter(pl.col("bucket").is_between(*buckets))
            pieces.append(piece.with_columns(windows.of(pl.col("end"))))
        return Batch(pieces if count > 1 else [pieces[0].collect().lazy()])

    def in_memory(self) -> pl.DataFrame:
        return pl.concat([RECORD.to_frame().with_columns(_BUCKET), *self._held])

    def _write(self, records: pl.DataFrame) -> None:
        file = Path(self._folder.name) / f"{secrets.token_hex(8)}.parquet"
        # In this order, a reader can skip the row groups of other days and other sources.
        ordered = records.sort(pl.col("end") // (24 * HOUR) * _BUCKETS + pl.col("bucket"))
        with writing(file, "TMPDIR sets where such temporary files go."):
            ordered.write_parquet(file, compression="lz4", row_group_size=_ROW_GROUP)
        self.files.append(file)

    @cached_property
    def _folder(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="fortinids-")
