"""CSV and its relatives, read in blocks, with every line accounted for."""

import itertools
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

import numpy as np
import polars as pl

from fortinids.errors import InputError
from fortinids.flows.dialects import Dialect, Role, recognise
from fortinids.flows.files.layout import NUMBER, find_layout, split
from fortinids.flows.files.table import MAY_BE_NUMBERS, ROW, Table, distinct_names

UNREADABLE = "fortinids_line"
_TOTALS = re.compile(rb'(?i)"?(grand )?totals?:?"?[,;\t|]')
_HEAD_BYTES = 2**22


class DelimitedTable(Table):
    """A block of regular lines goes straight to polars. In others, odd lines are mended first."""

    may_be_cut = True

    def __init__(self, name: str, blocks: Iterator[bytes]) -> None:
        head = next(blocks, b"")
        layout = find_layout(name, head[:_HEAD_BYTES].decode(errors="replace"))
        super().__init__(name, layout.header)
        self.skipped["above the header"] = layout.title_lines
        self._separator, self._numeric = layout.separator, layout.numeric
        self._spelt_header = (
            layout.spelt if layout.spelt and len(layout.spelt) == len(self.header) else self.header
        )
        self._misfit_lines: list[tuple[int, str]] | None = None
        self._blocks = itertools.chain([head.split(b"\n", layout.first_record)[-1]], blocks)

    def blocks(self, wanted: Mapping[int, Role], dialect: Dialect) -> Iterator[pl.DataFrame]:
        for block in filter(None, self._blocks):
            data = self._without_summary(block, dialect.footer)
            if (cells := self._parse_if_regular(data, wanted)) is not None:
                numbered = cells.with_row_index(ROW, self.records)
                self.records += cells.height
                yield numbered
            elif data and (records := self._records(data, dialect.key)).height:
                joined = records["line"].str.join("\n").cast(pl.Binary).item()
                yield self._parse(joined, wanted).with_columns(records[ROW])

    def originals(self) -> Iterator[tuple[pl.Series, pl.DataFrame]]:
        names, self._misfit_lines = distinct_names(self._spelt_header), []
        for cells in self.blocks(
            dict.fromkeys(range(len(names)), Role.IDENTITY), recognise(self.header)
        ):
            yield cells[ROW], pl.DataFrame({name: cells[str(at)] for at, name in enumerate(names)})
        if self._misfit_lines:
            numbers, lines = zip(*self._misfit_lines, strict=True)
            yield pl.Series(numbers), pl.DataFrame({UNREADABLE: lines})

    def _without_summary(self, block: bytes, footer: bytes | None) -> bytes:
        last_line = block.rfind(b"\n", 0, -1) + 1
        kept = block[:last_line] if _TOTALS.match(block, last_line) else block
        kept = re.sub(footer, b"", kept) if footer else kept
        if len(kept) < len(block):
            self.skipped["the closing summary"] += block.count(b"\n") - kept.count(b"\n")
        return kept

    def _parse_if_regular(self, data: bytes, wanted: Mapping[int, Role]) -> pl.DataFrame | None:
        """With the right number of separators in all, and no line short, no line is long either."""
        last, codes = len(self.header) - 1, np.frombuffer(data, np.uint8)
        lines, separators = (np.count_nonzero(codes == ord(c)) for c in ("\n", self._separator))
        numbers = self._likely_numbers(wanted)
        if not numbers or separators != lines * last or b'"' in data or not self._has_points:
            return None
        with suppress(pl.exceptions.PolarsError):  # Some number is not written plainly.
            cells = self._read(data, {*wanted, last}, numbers)
            if cells.height == lines and not cells[str(last)].has_nulls():
                return self._respell(cells, wanted, may_hold_commas=self._separator != ",")
        return None

    def _records(self, data: bytes, key: Callable[[str], str]) -> pl.DataFrame:
        """The lines that hold a whole record, with their record numbers."""
        text = data.decode(errors="replace").replace("\r\n", "\n").replace("\ufeff", "")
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
        keys, mended, no_records = [key(column) for column in self.header], [], 0
        for at, line in zip(odd, lines.gather(odd), strict=True):
            mended.append(self._mend(line, self.records + at - no_records, keys, key))
            no_records += mended[-1] is None
        lines = lines.scatter(odd, mended) if mended else lines
        records = lines.drop_nulls().to_frame().with_row_index(ROW, self.records)
        self.records += records.height
        return records.filter(pl.col("line") != "")

    def _mend(self, line: str, row: int, keys: list[str], key: Callable[[str], str]) -> str | None:
        """A regular form of the line; "" for a damaged record; None for what is no record."""
        cells, width = split(line, self._separator), len(self.header)
        if not any(cells):
            self.skipped["empty"] += 1
            return None
        if sum(map(bool, cells)) == 1 < width and not re.fullmatch(NUMBER, max(cells)):
            self.skipped["a title or a note"] += 1
            return None
        if sum(cell[:1].isdigit() for cell in cells) < len(cells) / 2:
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
            self.damaged.append((f"too {'many' if len(cells) > width else 'few'} cells", [row]))
            self.misfits += 1
            if self._misfit_lines is not None:
                self._misfit_lines.append((row, line))
            return ""
        quoted = ('"' + cell.replace('"', '""') + '"' for cell in [*cells, *[""] * width][:width])
        return self._separator.join(quoted)

    def _parse(self, data: bytes, wanted: Mapping[int, Role]) -> pl.DataFrame:
        commas = self._separator != "," or b'"' in data
        if self._has_points:
            with suppress(pl.exceptions.ComputeError):
                numbers = self._likely_numbers(wanted)
                return self._respell(self._read(data, set(wanted), numbers), wanted, commas)
        return self._respell(self._read(data, set(wanted), set()), wanted, commas)

    @property
    def _has_points(self) -> bool:
        """Whether what parses as a number with a decimal point can be taken for one."""
        return self._decimal == "." or (self._decimal is None and self._separator != ";")

    def _likely_numbers(self, wanted: Mapping[int, Role]) -> set[int]:
        return self._numeric & {at for at, role in wanted.items() if role in MAY_BE_NUMBERS}

    def _read(self, data: bytes, columns: set[int], numbers: set[int]) -> pl.DataFrame:
        schema = {
            str(at): pl.Float64 if at in numbers else pl.String for at in range(len(self.header))
        }
        return pl.scan_csv(
            data,
            has_header=False,
            separator=self._separator,
            schema=schema,
            null_values={str(at): "-" for at in numbers} or None,
            encoding="utf8" if data.isascii() else "utf8-lossy",
        ).select(map(str, columns)).collect()  # fmt: skip


def _join_quoted_breaks(lines: pl.Series, text: str, mark: str) -> pl.Series:
    """Turn a line break inside a quoted cell into a space, so that a record is one line."""
    if not (lines.str.count_matches('"', literal=True) % 2).sum():
        return lines
    quoted = re.compile(rf'(?<![^{mark}\n])"(?:[^"]|"")*+"(?![^{mark}\n])')
    joined = quoted.sub(lambda cell: cell[0].replace("\n", " "), text.removesuffix("\n"))
    return pl.Series("line", joined.split("\n"))
