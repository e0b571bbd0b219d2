"""Numbers written with a decimal comma, or with their thousands marked."""

from collections.abc import Mapping

import polars as pl

from fortinids.errors import InputError

_OTHER = {".": ",", ",": "."}
_EITHER = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"  # 1,234 is one number in London and another in Berlin.


def _pattern(decimal: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}([{_OTHER[decimal]} '\u00a0\u202f]\d{{3}})+"
    return rf"^[-+]?(\d*|{grouped})([{decimal}]\d+)?([eE][-+]?\d+)?$"


def find_decimal_mark(
    name: str, cells: pl.DataFrame, columns: Mapping[str, str], separator: str
) -> str | None:
    """Tell the decimal mark from the text in `cells`, or None if they do not show it.

    `columns` maps the columns to look at to their names in the file.
    """
    text = cells.select(*columns).unpivot().with_columns(pl.col("value").str.strip_chars())
    value = pl.col("value")
    point, comma = (value.str.contains(_pattern(mark)) for mark in ".,")
    points, commas = text.select((point & ~comma).sum(), (comma & ~point).sum().alias("")).row(0)
    if points or commas:
        return "." if points >= commas else ","
    # Only a file with semicolons is likely to mark its thousands with a point.
    doubtful = value.str.contains("[.,]" if separator == ";" else ",")
    for column, cell in text.filter(value.str.contains(_EITHER), doubtful).head(1).rows():
        raise InputError(
            f"{name}: {cell!r} in column {columns[column]!r} could have a decimal mark or a "
            "thousands mark. Save the file with commas between cells, a decimal point and "
            "no thousands marks."
        )
    return None


def with_decimal_point(column: str, decimal: str) -> pl.Expr:
    """Respell the numbers in a text column plainly, and leave other text as it is."""
    cell = pl.col(column).str.strip_chars()
    plain = cell.str.replace_all(rf"[{_OTHER[decimal]} '\u00a0\u202f]", "").str.replace(",", ".")
    return pl.when(cell.str.contains(_pattern(decimal))).then(plain).otherwise(cell)
