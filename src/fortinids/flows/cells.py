"""What a cell holds: a number, nothing, or text."""

import math
from collections.abc import Collection
from contextlib import suppress

import numpy as np
import polars as pl

from fortinids.flows.dialects import Role

_NOTHING = ["", "-", "?", "na", "n/a", "null", "none", "(empty)", "#n/a"]
_NO_NUMBER = ["∞", "-∞", "#div/0!", "#num!"]
_LARGEST = float(np.finfo(np.float32).max)
_ADDRESS_OR_TIME = (
    r"^(\d{1,3}(\.\d{1,3}){3}|[0-9a-f]*(:[0-9a-f]*){2,7}"
    r"|\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}([ t].*)?|\d+:\d\d[:.].*)$"
)
_GUARDED = r"^'\s*([=+@-])"  # As our own CSV keeps a formula from running.
_MOSTLY = 0.9


def as_identity(column: pl.Series) -> pl.Series:
    return column.cast(pl.String).str.strip_chars()


def as_text(column: pl.Series, *, lower: bool = False) -> pl.Series:
    """Trimmed text, with an empty cell as null and 6.0 as 6."""
    distinct = column.unique()
    text = (
        distinct.cast(pl.String)
        .str.normalize("NFKC")
        .str.strip_chars()
        .str.replace(_GUARDED, "${1}")
        .str.replace(r"^(-?\d+)\.0+$", "${1}")
    )
    text = text.set(text.is_in(["", "-", "(empty)", "NaN"]).fill_null(True), None)
    tidy = text.str.to_lowercase().str.strip_suffix(".") if lower else text
    return column.replace_strict(distinct, tidy, return_dtype=pl.String)


def as_numbers(
    frame: pl.DataFrame, names: Collection[str], unset: float
) -> tuple[pl.DataFrame, int]:
    """Float32, with `unset` for nothing, NaN for infinity, and null for text that is no number.

    Also gives how many values were infinite.
    """
    parsed = [_parsed(frame[name], unset) for name in names if frame[name].dtype == pl.String]
    from_text = {column.name for column in parsed}
    exact = frame.with_columns(parsed) if parsed else frame
    single = exact.cast(dict.fromkeys(names, pl.Float32))
    chosen = pl.DataFrame([single[name] for name in names])
    # One sum finds the few columns that need more than the cast.
    odd = [
        _finite(exact[column.name].cast(pl.Float64), None if column.name in from_text else unset)
        for column, total in zip(chosen, chosen.sum().row(0) if names else (), strict=True)
        if column.has_nulls() or not math.isfinite(total)
    ]
    infinite = sum(int(exact[column.name].cast(pl.Float64).is_infinite().sum()) for column in odd)
    return single.with_columns(odd) if odd else single, infinite


def _finite(column: pl.Series, unset: float | None) -> pl.Series:
    values = column.fill_null(unset) if unset is not None else column
    infinite = values.is_infinite().fill_null(False)
    return values.clip(-_LARGEST, _LARGEST).set(infinite, np.nan).cast(pl.Float32)


def _parsed(column: pl.Series, unset: float) -> pl.Series:
    with suppress(pl.exceptions.InvalidOperationError):
        return column.cast(pl.Float64).fill_null(unset)
    text = pl.first().str.normalize("NFKC").str.strip_chars().str.to_lowercase().fill_null("")
    text = text.str.replace(_GUARDED, "${1}")
    text = text.str.replace(r"^(?:\u2212([\d.]+)|\(([\d.]+)\)|([\d.]+)-)$", "-${1}${2}${3}")
    named = {"true": 1.0, "false": 0.0} | dict.fromkeys(_NOTHING, unset)
    number = pl.coalesce(
        text.cast(pl.Float64, strict=False),
        text.replace_strict(named | dict.fromkeys(_NO_NUMBER, np.inf), default=None),
        text.str.extract("^0x([0-9a-f]{1,15})$").str.to_integer(base=16),
    )
    return column.to_frame().select(number).to_series().alias(column.name)


def role_shown_by(values: pl.Series) -> Role:
    """Decide from its values whether a column is a number, a category or an identifier."""
    if values.dtype.is_numeric():
        return Role.NUMBER
    sample = values.gather_every(len(values) // 20_000 + 1)
    numbers = _parsed(sample, np.nan)
    filled = sample.filter(numbers.is_not_nan().fill_null(True))
    if numbers.null_count() <= (1 - _MOSTLY) * len(filled):
        return Role.NUMBER
    addresses = filled.str.strip_chars().str.to_lowercase().str.contains(_ADDRESS_OR_TIME).sum()
    is_unique = filled.n_unique() > max(_MOSTLY * len(filled), 20)
    return Role.IDENTITY if addresses >= _MOSTLY * len(filled) or is_unique else Role.CATEGORY
