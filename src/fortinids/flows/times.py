"""Putting timestamps, as tools and spreadsheets spell them, in order."""

import polars as pl

from fortinids.errors import InputError

_STAMP = (
    r"(?i)^(?<a>\d{1,4})[-/.](?<b>\d\d?)[-/.](?<c>\d{1,4})"
    r"(?:[ T]+(?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d(?:\.\d+)?))?"
    r"\s*(?<half>[ap]m)?(?:(?<zone>[-+]\d\d):?\d\d)?)?"
)
_LAST_AFTERNOON_HOUR = 7


def chronology(where: str, stamps: pl.Series, *, cicflowmeter: bool) -> pl.Series:
    """A number for each stamp that rises with time, or null for one that cannot be read."""
    text = stamps.str.replace(",", ".", literal=True)
    if (numbers := text.cast(pl.Float64, strict=False)).count() > stamps.count() / 2:
        return numbers
    parts = text.str.extract_groups(_STAMP).struct.unnest()
    parts = parts.with_columns(pl.exclude("half").cast(pl.Float64))
    a, b, c, hour = map(pl.col, ("a", "b", "c", "hour"))
    year_last = parts.filter(a < 100)
    day_first, month_first = year_last.select((a > 12).any(), (b > 12).any()).row(0)
    if (
        not (day_first or month_first or cicflowmeter)
        and min(year_last[k].n_unique() for k in "ab") > 1
    ):
        raise InputError(
            f"{where}: in column {stamps.name!r}, {stamps.drop_nulls()[0]!r} could be day first "
            "or month first. Write dates as 2025-03-17."
        )
    if parts["half"].count():
        hour = hour % 12 + 12 * (pl.col("half").str.to_lowercase() == "pm")
    elif cicflowmeter and year_last.height and not (parts["hour"] > 12).any():
        hour += 12 * (hour <= _LAST_AFTERNOON_HOUR)  # Those datasets leave out AM and PM.
    day, month = (b, a) if month_first else (a, b)
    days = pl.when(a > 100).then((a * 12 + b) * 31 + c).otherwise((c * 12 + month) * 31 + day)
    hours = days * 24 + hour.fill_null(0) - pl.col("zone").fill_null(0)
    return parts.select(
        hours * 3600 + (pl.col("minute") * 60).fill_null(0) + pl.col("second").fill_null(0)
    ).to_series()
