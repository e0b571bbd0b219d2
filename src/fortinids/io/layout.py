"""How a text table was saved: its separator, its header, and what its columns usually hold."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from fortinids.errors import InputError
from fortinids.io.records import File, check_width

NUMBER = r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?"
_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
_SAMPLE_LINES = 200
_NUMBER = re.compile(NUMBER)
_PLAIN_NUMBER = re.compile(r"(?i)[-+]?(\d*\.?\d*(e[-+]?\d+)?|inf|infinity|nan)")
_DECIMAL_COMMA = re.compile(r"[-+]?[\d.]+,\d+")


@dataclass(frozen=True)
class Layout:
    """The form of a table's lines. `header` has the names as the file spells them."""

    header: list[str]
    separator: str
    quote: str | None
    seen: list[set[str]]
    """For each column, its values in the first records."""
    numeric: set[int]
    """The columns in which those records hold nothing but numbers with a decimal point."""

    @classmethod
    def under(
        cls, file: File, header: Sequence[str], separator: str, quote: str | None, text: bytes
    ) -> Self:
        """The layout of the lines in `text`, whose header is known."""
        check_width(file, len(header))
        rows = (split(line, separator, quote, len(header)) for line in _first_lines(text).values())
        records = [r for r in rows if len(r) == len(header) and any(map(_NUMBER.fullmatch, r))]
        seen = [{row[at] for row in records} for at in range(len(header))]
        numeric = {at for at, cells in enumerate(seen) if all(map(_PLAIN_NUMBER.fullmatch, cells))}
        has_commas = any(_DECIMAL_COMMA.fullmatch(cell) for cells in seen for cell in cells)
        if separator == ";" or has_commas:  # Then 1.234 may well be a thousand and more.
            numeric = set()
        return cls(list(header), separator, quote, seen, numeric)

    def fits(self, column: int, cell: str) -> bool:
        """Whether the cell is what the column usually holds."""
        is_number = bool(_PLAIN_NUMBER.fullmatch(cell) or _DECIMAL_COMMA.fullmatch(cell))
        return cell in self.seen[column] or (is_number and count_numbers(self.seen[column]) > 0)


def split(
    line: str, separator: str, quote: str | None = '"', width: int | None = None
) -> list[str]:
    """The trimmed cells of a line. Quotes that do not give it `width` cells are taken as text."""
    if separator == " ":
        return line.split()
    bare = list(map(str.strip, line.split(separator)))
    if quote is None or quote not in line:
        return bare
    try:
        reader = csv.reader([line], delimiter=separator, quotechar=quote, skipinitialspace=True)
        cells = [cell.strip() for cell in next(reader)]
    except csv.Error:  # A cell past the module's size limit, or with a carriage return.
        return bare
    if len(bare) == width != len(cells) or (line.count(quote) % 2 and len(cells) != width):
        return [re.sub(f"^{quote}(.*){quote}$", r"\1", cell) for cell in bare]
    return cells


def count_numbers(cells: Sequence[str] | set[str]) -> int:
    return sum(map(bool, map(_NUMBER.fullmatch, cells)))


def find_layout(file: File, text: bytes) -> tuple[Layout, bytes]:
    """The layout of a table, and the text below its header. A title above that is skipped."""
    lines = _first_lines(text)
    if not lines:
        raise InputError(f"{file.name} is empty. Give a file with a header and one flow per row.")
    separator, width = _find_separator(list(lines.values()))
    every_row = {at: split(line, separator, width=width) for at, line in lines.items()}
    rows = {at: row for at, row in every_row.items() if sum(map(bool, row)) > width / 2 > 0}
    if not rows:
        raise InputError(
            f"{file.name} is not a table: no comma, semicolon, tab, bar or space divides its "
            "lines into columns. Give a CSV or Parquet file."
        )
    check_width(file, width)

    numbers = {at: count_numbers(row) for at, row in rows.items()}
    most = max(numbers.values())
    first_record = next((at for at, count in numbers.items() if count > most / 2), len(text))
    above = [at for at in rows if at < first_record]
    if above and file.header_for(rows[above[0]]) not in (None, rows[above[0]]):
        above, first_record = [], above[0]  # A record with few numbers, and no header.
    if above:
        title_lines = max(above, key=lambda at: len(set(rows[at]) - {""}))
        header, start = _as_spelt(lines[title_lines], rows[title_lines], separator), title_lines + 1
        _check_names_all(file, header, [row for at, row in rows.items() if at >= first_record])
        if start in above and _is_row_of_units(rows[start], rows.get(first_record, ())):
            file.skipped["a title, a note or a row of units"] += 1
            start += 1
    elif known := file.header_for(rows[first_record]):
        header, title_lines, start = known, first_record, first_record
    else:
        raise _no_header(file, lines, first_record, separator)
    file.skipped["above the header"] += title_lines
    records = text.split(b"\n", start)[-1]
    quote = None if separator == " " else '"'
    return Layout.under(file, header, separator, quote, records), records


def _first_lines(text: bytes) -> dict[int, str]:
    filled = ((at, line) for at, line in enumerate(io.BytesIO(text)) if line.strip())
    return {at: line[:-1].decode() for at, line in itertools.islice(filled, _SAMPLE_LINES)}


def _find_separator(lines: Sequence[str]) -> tuple[str, int]:
    """The one that gives most lines the same number of cells, and that number."""
    shapes = {}
    for separator in _SEPARATORS:
        widths = Counter(_count_cells(line, separator) for line in lines)
        shapes[separator] = max(((n, w) for w, n in widths.items() if w > 1), default=(0, 0))
    spaced = shapes.pop(" ")  # Cells often hold spaces, so those count only as a last resort.
    best = max(shapes, key=shapes.__getitem__)
    if shapes[best][0] < spaced[0] / 2 and spaced[1] > 3:
        return " ", spaced[1]
    return best, shapes[best][1]


def _count_cells(line: str, separator: str) -> int:
    is_plain = separator != " " and '"' not in line
    return line.count(separator) + 1 if is_plain else len(split(line, separator))


def _as_spelt(line: str, trimmed: list[str], separator: str) -> list[str]:
    """The names with their spaces, which a copy of the file should keep."""
    spelt = line.split(separator)
    return spelt if [name.strip() for name in spelt] == trimmed else trimmed


def _is_row_of_units(row: Sequence[str], record: Sequence[str]) -> bool:
    """Whether it has more words than numbers where a record has numbers. A unit may be 1."""
    cells = [cell for cell, usual in zip(row, record, strict=False) if _NUMBER.fullmatch(usual)]
    return sum(cell.isalpha() for cell in cells) > max(count_numbers(cells), 1)


def _check_names_all(file: File, header: Sequence[str], records: Sequence[Sequence[str]]) -> None:
    longer = [row for row in records if any(row[len(header) :])]
    if len(longer) > max(len(records) / 2, 1):
        raise InputError(
            f"{file.name}: the header has {len(header)} names, but most rows have more cells, "
            f"such as {len(longer[0])}. Check that the header names every column."
        )


def _no_header(file: File, lines: dict[int, str], first_record: int, separator: str) -> InputError:
    marks = _SEPARATORS[separator]
    above = [at for at in lines if at < first_record and len(lines[at].split()) > 3]
    if above and separator not in lines[above[-1]]:
        return InputError(
            f"{file.name}: the rows have {marks} between their cells, but line {above[-1] + 1}, "
            f"which seems to be the header, lacks them. Put {marks} between the columns' names."
        )
    return InputError(
        f"{file.name} has no header: line {first_record + 1} already holds numbers. "
        "Add a first line that names the columns."
    )
