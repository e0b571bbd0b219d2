"""CSV and its relatives, read in blocks, with every line accounted for."""

import codecs
import io
import itertools
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

import polars as pl
from charset_normalizer import from_bytes

from fortinids.errors import InputError
from fortinids.flows.dialects import Role
from fortinids.flows.files.decimals import find_decimal_mark, with_decimal_point
from fortinids.flows.files.layout import NUMBER, find_layout, split
from fortinids.flows.files.table import ROW, TOO_FEW, TOO_MANY, Table

MAX_LINE = 1_000_000
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_DECIMAL_SAMPLE_ROWS = 20_000


class DelimitedTable(Table):
    """Regular lines are parsed by polars. The few others are mended or skipped one by one."""

    def __init__(self, name: str, chunks: Iterator[bytes]) -> None:
        texts = _whole_lines(name, _decoded(name, chunks))
        head = next(texts, "")
        layout = find_layout(name, head)
        super().__init__(name, layout.header)
        self.skipped["above the header"] = layout.title_lines
        self._separator = layout.separator
        self._decimal: str | None = None
        self._texts = itertools.chain(
            head.split("\n", layout.first_record)[layout.first_record :], texts
        )

    def blocks(
        self, wanted: Mapping[int, Role], key: Callable[[str], str]
    ) -> Iterator[pl.DataFrame]:
        for text in filter(None, self._texts):
            records = self._records(text, key)
            if records.height:
                yield self._parse(records["line"], wanted).with_columns(records[ROW])

    def _records(self, text: str, key: Callable[[str], str]) -> pl.DataFrame:
        """The lines that hold a whole record, with their record numbers."""
        mark = re.escape(self._separator).replace("\\\t", "\t")
        lines = pl.Series("line", [text.removesuffix("\n")]).str.split("\n").explode()
        bare = pl.col("line")
        if '"' in text:
            lines = _join_quoted_breaks(lines, text, mark)
            bare = bare.str.replace_all(rf'(^|{mark})"((?:[^"]|"")*)"', "${1}\0")
        is_regular = (
            (bare.str.count_matches(self._separator, literal=True) == len(self.header) - 1)
            & ~bare.str.contains(f'"|\0[^{mark}]')
            & pl.col("line").str.contains(rf'(^|{mark})[" ]*{NUMBER}[" ]*({mark}|$)')
        )
        odd = lines.to_frame().select(pl.arg_where(~is_regular)).to_series()
        if odd.len():
            keys = [key(column) for column in self.header]
            lines = lines.scatter(odd, [self._mend(line, keys, key) for line in lines.gather(odd)])
        records = lines.drop_nulls().to_frame().with_row_index(ROW, self.records)
        self.records += records.height
        return records.filter(pl.col("line") != "")

    def _mend(self, line: str, keys: list[str], key: Callable[[str], str]) -> str | None:
        """A regular form of the line; "" for a damaged record; None for what is no record."""
        cells, width = split(line, self._separator), len(self.header)
        if not any(cells):
            self.skipped["empty"] += 1
            return None
        names = [key(cell) for cell in cells]
        if names == keys:
            self.skipped["repeats the header"] += 1
            return None
        if len(set(names).intersection(keys) - {""}) > width / 2:
            raise InputError(
                f"{self.name} has a second header with other columns, or in another order. "
                "It seems to be several files joined: give them separately."
            )
        if any(cells[width:]) or any(self.header[len(cells) :]):
            self.skipped[TOO_MANY if len(cells) > width else TOO_FEW] += 1
            return ""
        quoted = ('"' + cell.replace('"', '""') + '"' for cell in [*cells, *[""] * width][:width])
        return self._separator.join(quoted)

    def _parse(self, lines: pl.Series, wanted: Mapping[int, Role]) -> pl.DataFrame:
        data = lines.str.join("\n").cast(pl.Binary).item()

        def read(numbers: set[int]) -> pl.DataFrame:
            return pl.scan_csv(
                data,
                has_header=False,
                separator=self._separator,
                schema={
                    str(at): pl.Float64 if at in numbers else pl.String
                    for at in range(len(self.header))
                },
            ).select(map(str, wanted)).collect()  # fmt: skip

        numbers = {at for at, role in wanted.items() if role is Role.NUMBER}
        undecided = {at for at, role in wanted.items() if role is Role.UNDECIDED}
        if self._decimal == "." or (self._separator == "," and self._decimal is None):
            with suppress(pl.exceptions.ComputeError):  # Some number is not written plainly.
                cells = read(numbers)
                # Between commas, only a quoted cell can hold a comma of its own.
                needless = self._separator == "," and b'"' not in data
                return cells if needless else self._respell(cells, undecided)
        return self._respell(read(set()), numbers | undecided)

    def _respell(self, cells: pl.DataFrame, positions: set[int]) -> pl.DataFrame:
        columns = {str(at): self.header[at] for at in positions}
        if columns and self._decimal is None:
            sample = cells.gather_every(cells.height // _DECIMAL_SAMPLE_ROWS + 1)
            self._decimal = find_decimal_mark(self.name, sample, columns, self._separator)
        return cells.with_columns(with_decimal_point(at, self._decimal or ".") for at in columns)


def _decoded(name: str, chunks: Iterator[bytes]) -> Iterator[str]:
    head = next(chunks, b"")
    # Judge whole lines only, so that no character is cut in two.
    end = head.rfind(b"\n", 0, 2**16)
    sample = head[: end + end % 2] if end > 0 else head[: 2**16]
    guess = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=10).best()
    if guess is None or "\0" in str(guess):
        raise InputError(f"{name} is a binary file, not a table. Give a CSV or Parquet file.")
    decoder = codecs.getincrementaldecoder(guess.encoding)(errors="replace")
    newlines = io.IncrementalNewlineDecoder(decoder, translate=True)
    for chunk in itertools.chain([head], chunks):
        yield newlines.decode(chunk).replace("\ufeff", "")
    yield newlines.decode(b"", final=True)


def _whole_lines(name: str, texts: Iterator[str]) -> Iterator[str]:
    """Cut the text at line ends, and never inside a quoted cell."""
    held = next(texts)
    for text in texts:
        end = held.rfind("\n") + 1
        if len(held) - end > MAX_LINE:
            raise InputError(
                f"{name} has a line of over {MAX_LINE:,} characters. Give one flow per line."
            )
        if '"' in held and held.count('"', 0, end) % 2:
            opening = held.rfind('"', max(end - MAX_LINE, 0), end)
            end = held.rfind("\n", 0, opening) + 1 if opening >= 0 else end
        if text and end:
            yield held[:end]
            held = held[end:]
        held += text
    yield held


def _join_quoted_breaks(lines: pl.Series, text: str, mark: str) -> pl.Series:
    """Turn a line break inside a quoted cell into a space, so that a record is one line."""
    if not (lines.str.count_matches('"', literal=True) % 2).sum():
        return lines
    quoted = re.compile(rf'(?<![^{mark}\n])"(?:[^"]|"")*+"(?![^{mark}\n])')
    joined = quoted.sub(lambda cell: cell[0].replace("\n", " "), text.removesuffix("\n"))
    return pl.Series("line", joined.split("\n"))
