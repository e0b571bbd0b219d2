"""Working out, from its first lines, how a text table was saved."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from fortinids.errors import InputError
from fortinids.flows.dialects import header_for

SEPARATORS = ",;\t|"
SAMPLE_LINES = 200
NUMBER = r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?"

_DECIMAL_COMMA = re.compile(r"[-+]?[\d.]+,\d+")
_MEASURED = re.compile(r"(?i)[-+]?(\d*\.?\d*(e[-+]?\d+)?|inf|infinity|nan)")


@dataclass(frozen=True)
class Layout:
    separator: str
    header: list[str]
    title_lines: int
    """Lines above the header."""
    first_record: int
    numeric: set[int]
    """The columns in which the first records hold nothing but numbers."""
    spelt: list[str] | None = None
    """The header with its spaces, if the file has one."""


def split(line: str, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:  # A cell past the module's size limit: the line is no record.
        return [line]
    return [cell.strip() for cell in cells]


def find_layout(name: str, text: str) -> Layout:
    """Find the separator and the header, passing over any title and empty rows above it."""
    lines = [
        (at, line) for at, line in enumerate(text.split("\n", 10_000)[:10_000]) if line.strip()
    ]
    lines = lines[:SAMPLE_LINES]
    if not lines:
        raise InputError(f"{name} is empty. Give a file with a header and one flow per row.")
    splits = {mark: {at: split(line, mark) for at, line in lines} for mark in SEPARATORS}
    separator = max(splits, key=lambda mark: _usual_width(list(splits[mark].values())))
    _, width = _usual_width(list(splits[separator].values()))
    rows = {at: row for at, row in splits[separator].items() if width and _filled(row) > width / 2}
    if not rows:
        raise InputError(
            f"{name} is not a table: no comma, semicolon, tab or | divides its lines into "
            "columns. Give a CSV or Parquet file."
        )

    numbers = {at: sum(bool(re.fullmatch(NUMBER, c)) for c in row) for at, row in rows.items()}
    most = max(numbers.values())
    first = next((at for at, count in numbers.items() if count > most / 2), len(text))
    records = [row for at, row in rows.items() if at >= first and numbers[at]]
    columns = itertools.zip_longest(*records, fillvalue="")
    numeric = {at for at, cells in enumerate(columns) if all(map(_MEASURED.fullmatch, cells))}
    if any(_DECIMAL_COMMA.fullmatch(cell) for row in records for cell in row) and separator != ",":
        numeric = set()  # Then 1.234 may well be a thousand and more.
    if above := [at for at in rows if at < first]:
        at = max(above, key=lambda at: _filled(rows[at]))
        return Layout(
            separator,
            rows[at],
            at,
            at + 1,
            numeric,
            next(csv.reader([dict(lines)[at].rstrip("\r")], delimiter=separator)),
        )
    if header := header_for(rows[first]):
        return Layout(separator, header, first, first, numeric)
    raise InputError(
        f"{name} has no header: line {first + 1} already holds numbers. "
        "Add a first line that names the columns."
    )


def _usual_width(rows: Sequence[Sequence[str]]) -> tuple[int, int]:
    """How many rows share the commonest number of cells, and that number."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _filled(row: Sequence[str]) -> int:
    return sum(map(bool, row))
