"""Writing tables, block by block, in the format that the file's name asks for."""

import io
import queue
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, Literal, cast, get_args

import numpy as np
import polars as pl
from polars.io.plugins import register_io_source

from fortinids.errors import InputError, choices, listing
from fortinids.io.outputs import STANDARD_OUTPUT, PathLike, replacing, writing

Format = Literal["csv", "parquet", "jsonl"]
WHOLE_LINE = " line"
"""A column of JSON objects, each of which is a row as it came."""

_POLL_SECONDS = 0.01
_FORMULA = r"^\s*[=+\-@]"
_NUMBER_OR_DASH = r"^\s*[-+]?[\d.,' \u00a0\u202f]*([eE][-+]?\d+)?$"
_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f]"
_BEFORE_A_CELL = np.isin(np.arange(256), list(b',"\n '))
_FORMATS = {
    ".csv": "csv",
    ".parquet": "parquet",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".html": "html",
    ".htm": "html",
}


def format_of(path: PathLike) -> Format:
    """The format of table that the name asks for."""
    return cast(Format, chosen_format(path, None, get_args(Format)))


def chosen_format(path: PathLike, given: str | None, offered: Sequence[str]) -> str:
    """The format that was `given`, or else the one that the name asks for, among the `offered`."""
    if given is not None and given not in offered:
        raise InputError(f"There is no format {given!r}. {choices(given, offered)}")
    found = given or ("csv" if path == STANDARD_OUTPUT else _FORMATS.get(Path(path).suffix.lower()))
    if found is None or found not in offered:
        *others, last = (f".{name}" for name in offered if f".{name}" in _FORMATS)
        raise InputError(
            f"{path}: cannot tell which format to write. End the name in {', '.join(others)} or "
            f"{last}."
        )
    return found


def file_format(chosen: str) -> Format:
    """The format of table in which a `chosen_format` is written: ECS events are JSON lines."""
    return cast(Format, "jsonl" if chosen == "ecs" else chosen)


def write_blocks(path: PathLike, blocks: Iterator[pl.DataFrame], written: Format) -> None:
    """Replace a file with at least one block, holding no more than a few in memory."""
    first = next(blocks)
    with replacing(path) as file:
        if written == "parquet":
            _write_parquet(file, first, blocks)
            return

        def write(block: pl.DataFrame) -> None:
            file.write(as_lines(block, written, header=block is first))

        with ThreadPoolExecutor(1) as thread:  # It writes while the next block is being made.
            last = thread.submit(write, first)
            for block in blocks:
                last.result()
                last = thread.submit(write, block)
            last.result()


def print_blocks(blocks: Iterator[pl.DataFrame], written: Format) -> None:
    """Write each block to standard output as it comes."""
    check_appendable(written)
    for number, block in enumerate(blocks):
        with writing("standard output"):
            sys.stdout.buffer.write(as_lines(block, written, header=number == 0))
            sys.stdout.buffer.flush()


def check_appendable(written: Format) -> None:
    """Refuse a format that cannot be written a few rows at a time."""
    if written == "parquet":
        raise InputError("Parquet cannot be written as it comes. Write .csv or .jsonl.")


def check_holds(written: Format, table: pl.DataFrame, path: PathLike) -> None:
    """Refuse a format that would lose some of the table."""
    if WHOLE_LINE in table and written != "jsonl":
        raise InputError(f"{path}: JSON lines keep all their keys only as JSON. End it in .jsonl.")
    odd = [c.name for c in table if c.dtype.is_nested() or c.dtype == pl.Binary]
    if odd and written != "parquet":
        raise InputError(f"{path} cannot hold the column {listing(odd)}. End it in .parquet.")


def as_bytes(table: pl.DataFrame, written: Format, *, for_people: bool) -> bytes:
    """A whole file. Unless it is `for_people`, every value stays exactly as it is."""
    if WHOLE_LINE in table:
        return _as_extended_lines(table)
    content = io.BytesIO()
    if written == "csv":
        plain = table.with_columns(pl.col(pl.Duration).dt.total_seconds(fractional=True))
        (spreadsheet_safe(plain) if for_people else plain).write_csv(content)
    else:
        (table.write_parquet if written == "parquet" else table.write_ndjson)(content)
    return content.getvalue()


def _as_extended_lines(table: pl.DataFrame) -> bytes:
    line = pl.col(WHOLE_LINE)
    if table.width > 1:
        added = pl.struct(pl.exclude(WHOLE_LINE)).struct.json_encode().str.slice(1)
        whole = line.str.strip_suffix("}") + "," + added
        line = pl.when(line.str.contains(r"^\{.*\S.*\}$")).then(whole).otherwise(line)
    return str(table.select((line + "\n").str.join()).item()).encode()


def spreadsheet_safe(frame: pl.DataFrame) -> pl.DataFrame:
    """Keep text, in a cell or a name, from running as a formula or steering a terminal."""

    def defused(text: pl.Series) -> pl.Series:
        shown = text.str.replace_all(_CONTROL, "\ufffd")
        runs = shown.str.contains(_FORMULA) & ~shown.str.contains(_NUMBER_OR_DASH)
        return shown.zip_with(~runs.fill_null(False), "'" + shown)

    text = pl.col(pl.String)
    risks = frame.select(text.str.contains(_FORMULA).any() | text.str.join().str.contains(_CONTROL))
    columns = (defused(c) if c.name in risks and risks[c.name].any() else c for c in frame)
    return pl.DataFrame(dict(zip(defused(pl.Series(frame.columns)), columns, strict=True)))


def as_lines(block: pl.DataFrame, written: Format, *, header: bool) -> bytes:
    """Rows as CSV that is safe in a spreadsheet, or as JSON lines, which have no header."""
    if WHOLE_LINE in block:
        return _as_extended_lines(block)
    lines = io.BytesIO()
    if written != "csv":
        block.write_ndjson(lines)
        return lines.getvalue()
    block.write_csv(lines, include_header=header)
    if _may_need_defusing(lines.getvalue()) and not (safe := spreadsheet_safe(block)).equals(block):
        safe.write_csv(lines := io.BytesIO(), include_header=header)
    return lines.getvalue()


def _may_need_defusing(lines: bytes) -> bool:
    """One look at the bytes clears most blocks, far sooner than a look at each cell."""
    codes = np.frombuffer(lines, np.uint8)
    # As signed bytes, all that is not ASCII lies under the space too.
    if b"\x7f" in lines or np.count_nonzero((codes.view(np.int8) < 32) != (codes == ord("\n"))):
        return True
    marks = (np.flatnonzero(codes == mark) for mark in b"=+-@" if mark in lines)
    return any(_BEFORE_A_CELL[codes[places - 1]].any() for places in marks)


class _WatchedFile(io.RawIOBase):
    """A file that remembers why a write failed, since polars does not pass that on."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.failure: OSError | None = None

    def write(self, content: Any) -> int:
        try:
            return self._file.write(content)
        except OSError as error:
            self.failure = error
            raise


def _write_parquet(file: BinaryIO, first: pl.DataFrame, rest: Iterator[pl.DataFrame]) -> None:
    """polars writes in another thread, so that this one still gets signals and its own errors."""
    blocks: queue.Queue[pl.DataFrame] = queue.Queue(maxsize=1)
    ended, watched = threading.Event(), _WatchedFile(file)

    def source(*_: object) -> Iterator[pl.DataFrame]:
        while not (ended.is_set() and blocks.empty()):
            with suppress(queue.Empty):
                yield blocks.get(timeout=_POLL_SECONDS)

    table = register_io_source(source, schema=first.schema)
    with ThreadPoolExecutor(1) as thread:
        try:
            written = thread.submit(table.sink_parquet, cast(BinaryIO, watched))
            block: pl.DataFrame | None = first
            while block is not None and not (watched.failure or written.done()):
                with suppress(queue.Full):
                    blocks.put(block, timeout=_POLL_SECONDS)
                    block = next(rest, None)
        finally:
            ended.set()
    if watched.failure:
        raise watched.failure
    written.result()
