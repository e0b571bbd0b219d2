"""What a cell holds: a number, nothing, or text."""

import numpy as np
import polars as pl

from fortinids.flows.dialects import Role

_NOTHING = ["", "-", "?", "na", "n/a", "null", "none", "∞", "-∞", "#n/a", "#div/0!", "#num!"]
_LARGEST = float(np.finfo(np.float32).max)
_ADDRESS_OR_TIME = (
    r"^(\d{1,3}(\.\d{1,3}){3}|[0-9a-f]*(:[0-9a-f]*){2,7}"
    r"|\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}([ t].*)?|\d+:\d\d[:.].*)$"
)
_MOSTLY = 0.9


def as_text(column: pl.Expr) -> pl.Expr:
    """Trimmed text, with an empty cell as null and 6.0 as 6."""
    text = column.cast(pl.String).str.strip_chars().str.replace(r"^(-?\d+)\.0+$", "${1}")
    return pl.when(text != "", text != "NaN").then(text)


def as_category(column: pl.Expr) -> pl.Expr:
    return as_text(column).str.to_lowercase()


def as_number(column: pl.Expr, kind: pl.DataType) -> pl.Expr:
    """Float32, with NaN for a missing or infinite value, and null for text that is no number."""
    if kind == pl.String:
        text = column.str.strip_chars().str.to_lowercase().fill_null("")
        hexadecimal = text.str.extract("^0x([0-9a-f]{1,15})$").str.to_integer(base=16)
        named = {"true": 1.0, "false": 0.0} | dict.fromkeys(_NOTHING, np.nan)
        number = pl.coalesce(
            text.cast(pl.Float64, strict=False),
            text.replace_strict(named, default=None, return_dtype=pl.Float64),
            hexadecimal,
        )
    else:
        number = column.cast(pl.Float64).fill_null(np.nan)
    return (
        pl.when(~number.is_finite())
        .then(np.nan)
        .otherwise(number.clip(-_LARGEST, _LARGEST) + 0.0)  # Adding 0 turns -0 into 0.
        .cast(pl.Float32)
        .name.keep()
    )


def role_shown_by(values: pl.Series) -> Role:
    """Decide from its values whether a column is a number, a category or an identifier."""
    if values.dtype.is_numeric():
        return Role.NUMBER
    sample = values.gather_every(len(values) // 100_000 + 1).rename("cell").to_frame()
    cell = pl.col("cell")
    filled = sample.filter(as_number(cell, values.dtype).is_not_nan().fill_null(True))
    if filled.is_empty():
        return Role.NUMBER
    numbers, addresses, distinct = filled.select(
        numbers=as_number(cell, values.dtype).is_not_null().mean(),
        addresses=as_category(cell).str.contains(_ADDRESS_OR_TIME).mean(),
        distinct=cell.n_unique(),
    ).row(0)
    if numbers >= _MOSTLY:
        return Role.NUMBER
    is_unique = distinct > max(_MOSTLY * filled.height, 20)
    return Role.IDENTITY if addresses >= _MOSTLY or is_unique else Role.CATEGORY
