"""What a cell holds: a number, a word, nothing, or something that cannot be read."""

import functools
import re
import socket
import unicodedata
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import polars as pl

from fortinids.internal.arrays import LARGEST_FLOAT, Matrix, Scores
from fortinids.io.records import FEW_ROWS, UNREADABLE_CELL

_NOTHING = ["", "-", "--", "---", "?", "na", "n/a", "null", "none", "(empty)", "#n/a"]
_NO_NUMBER = ["∞", "-∞", "#div/0!", "#num!"]
_GUARDED = r"^'\s*([=+@-])"  # As our own CSV keeps a formula from running.
_CLOCK = r"^(?:([0-9]+) ?d(?:ays?)?,? )?([0-9]+):([0-9]{2}):([0-9]{2}(?:\.[0-9]+)?)$"
_SCALES = {"k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}  # As nfdump shortens large counts.
_MOST_SERVICES = 2000
# From IANA's registry, the common names that some systems' own lists lack. Argus has * for 0.
_SERVICES = {
    "*": 0, "ftp-data": 20, "ftp": 21, "ssh": 22, "telnet": 23, "smtp": 25, "domain": 53,
    "bootps": 67, "bootpc": 68, "tftp": 69, "http": 80, "www": 80, "pop3": 110, "ntp": 123,
    "epmap": 135, "netbios-ns": 137, "netbios-dgm": 138, "netbios-ssn": 139, "imap": 143,
    "snmp": 161, "ldap": 389, "https": 443, "microsoft-ds": 445, "mqtt": 1883, "ssdp": 1900,
    "ms-wbt-server": 3389, "ws-discovery": 3702, "mdns": 5353, "llmnr": 5355, "coap": 5683,
    "http-alt": 8080,
}  # fmt: skip


class Numbers(NamedTuple):
    """A column read as numbers."""

    values: pl.Series
    """Null where a cell is empty or cannot be read."""
    unreadable: pl.Series | None = None
    """Marks the cells that cannot be read, if there are any."""


def as_identity(column: pl.Series) -> pl.Series:
    return column.cast(pl.String).str.strip_chars()


def as_text(column: pl.Series, *, lower: bool = False) -> pl.Series:
    """Trimmed text, with an empty cell as null, and 6.0 or 6,0 as 6."""
    return mapped(column, as_word if lower else _tidy)


def mapped(column: pl.Series, change: Callable[[str], str | None]) -> pl.Series:
    """A column of text, with the change worked out once for each distinct value."""
    if len(column) <= FEW_ROWS:
        cells = column.cast(pl.String).to_list()
        return pl.Series(column.name, [None if c is None else change(c) for c in cells], pl.String)
    distinct = column.unique().drop_nulls()
    before = distinct.cast(pl.String).to_list()
    after = list(map(change, before))
    if column.dtype != pl.String:
        return column.replace_strict(distinct, after, return_dtype=pl.String).cast(pl.String)
    if after == before:
        return column
    return pl.Series(column.name, after, pl.String).gather(places_among(distinct, column))


def places_among(distinct: pl.Series, column: pl.Series) -> pl.Series:
    """For each cell of text, its place among the column's `distinct` values, or null."""
    return column.cast(pl.Enum(distinct)).to_physical()


def as_word(cell: str) -> str | None:
    """The form in which all spellings of a category's value are equal."""
    text = _tidy(cell)
    return text and text.lower().removesuffix(".")


@functools.lru_cache(maxsize=4096)
def _tidy(cell: str) -> str | None:
    text = re.sub(_GUARDED, r"\1", unicodedata.normalize("NFKC", cell).strip())
    text = re.sub(r"^(-?\d+)\.0+$", r"\1", re.sub(r"^(-?\d+),(\d+)$", r"\1.\2", text))
    return None if text in ("", "-", "(empty)", "NaN", UNREADABLE_CELL) else text


def as_numbers(column: pl.Series, *, is_port: bool = False) -> Numbers:
    """Read every cell that has a meaning as a number, such as 1.2 M, 0x0303 or 00:01:02.5."""
    values = column if column.dtype == pl.Float64 else column.cast(pl.Float64, strict=False)
    if values.null_count() == column.null_count():
        return Numbers(values)
    others = column.set(values.is_not_null(), None) if values.count() else column
    spelt = others.unique().drop_nulls()
    padded = spelt.str.strip_chars().cast(pl.Float64, strict=False)
    meant, places = _meaning(spelt, is_port), places_among(spelt, others)
    unreadable = meant.is_null().gather(places).fill_null(False)
    meant = padded.zip_with(padded.is_not_null(), meant.fill_nan(None))
    values = values.zip_with(values.is_not_null(), meant.gather(places))
    return Numbers(values, unreadable if unreadable.any() else None)


def as_features(columns: Mapping[str, Numbers], unset: float) -> tuple[list[pl.Series], int]:
    """Float32, with `unset` for an empty cell, and NaN for one that is infinite or unreadable.

    Also gives how many were infinite.
    """
    features, infinite = [], 0
    for name, (values, unreadable) in columns.items():
        feature = values.cast(pl.Float32).alias(name).rechunk()
        if feature.has_nulls() or not np.isfinite(feature.to_numpy()).all():  # Few need more.
            exact = values.to_numpy().astype(float)
            infinite += int(np.isinf(exact).sum())
            finite = finite_features(exact, unset)
            if unreadable is not None:
                finite[unreadable.to_numpy()] = np.nan
            feature = pl.Series(name, finite)
        features.append(feature)
    return features, infinite


def finite_features(exact: Scores, unset: float) -> Matrix:
    """Float32, with `unset` in place of NaN, and NaN in place of an infinity."""
    finite = np.minimum(np.maximum(exact, -LARGEST_FLOAT), LARGEST_FLOAT).astype(np.float32)
    finite[np.isnan(exact)] = unset
    finite[np.isinf(exact)] = np.nan
    return finite


def verbatim_text(column: pl.Series) -> pl.Series:
    """Text as it is spelt, with null for an empty cell."""
    return column.cast(pl.String).replace(["", UNREADABLE_CELL], None)


def verbatim_numbers(columns: Mapping[str, Numbers]) -> list[pl.Series]:
    """Float64, with NaN for a cell that is empty or unreadable. An infinite one stays so."""
    return [
        read.values.cast(pl.Float64).fill_null(np.nan).alias(name) for name, read in columns.items()
    ]


def _meaning(spelt: pl.Series, is_port: bool) -> pl.Series:
    """The number for each text: NaN if it says that there is none, and null if it means nothing."""
    cased = pl.first().str.normalize("NFKC").str.strip_chars().str.replace(_GUARDED, "${1}")
    text = cased.str.to_lowercase()
    text = text.str.replace(r"^(?:\u2212([\d.]+)|\(([\d.]+)\)|([\d.]+)-)$", "-${1}${2}${3}")
    words = {"true": 1.0, "false": 0.0} | dict.fromkeys(_NOTHING, np.nan)
    words |= dict.fromkeys(_NO_NUMBER, np.inf) | (_ports(spelt) if is_port else {})
    days, hours, minutes, seconds = (
        text.str.extract(_CLOCK, part).cast(pl.Float64) for part in range(1, 5)
    )
    scaled = cased.str.extract(r"^([0-9]+(?:[.,][0-9]{1,2})?)\s*[kKMGT]$").str.replace(",", ".")
    number = pl.coalesce(
        text.cast(pl.Float64, strict=False),
        text.replace_strict(words, default=None, return_dtype=pl.Float64),
        text.str.extract("^0x([0-9a-f]{1,15})$").str.to_integer(base=16),
        ((days.fill_null(0) * 24 + hours) * 60 + minutes) * 60 + seconds,
        scaled.cast(pl.Float64) * cased.str.tail(1).replace_strict(_SCALES, default=None),
    )
    return spelt.to_frame().select(number).to_series()


def _ports(names: pl.Series) -> dict[str, float]:
    ports = {}
    for name in names.head(_MOST_SERVICES).str.strip_chars().str.to_lowercase():
        with suppress(OSError, ValueError):
            ports[name] = float(
                _SERVICES[name] if name in _SERVICES else socket.getservbyname(name)
            )
    return ports
