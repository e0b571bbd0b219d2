"""Columns that would tell a detector the answer: copies of the label, and row counters."""

import re
from collections.abc import Sequence

import polars as pl

from fortinids.flows.dialects.base import spellings

_FEWEST_ROWS, _ROWS_PER_VALUE, _SCREEN_ROWS = 20, 5, 2000
_MEASURED = (
    "bytes?|octets?|pkts?|packets?|payload|len|length|size|duration|seconds|iat|rate|ttl|win|window"
    "|ports?|proto|protocol|service|flags|syn|ack|fin|rst|psh|urg|tcp|udp|icmp|arp|dns|https?|ssh"
    "|(conn|flow|tcp) state"
)
_QUALIFIER = (
    "src|source|dst|dest|destination|fwd|bwd|in|out|orig|resp|client|server|s|d|r|flow|conn|frame"
    "|header|ip|flag|tot|total|sum|count|cnt|min|max|mean|avg|std|init|per|type"
)
_ODD_WORDS = 40
_SLACK = 0.01
"""The share of the smaller class by which a copy may differ, since some cells are odd."""


def is_measurement(name: str) -> bool:
    """Whether a column of a plain table is named as something that sensors measure."""
    pattern = f"(num )?(({_QUALIFIER}) ?)*({_MEASURED})( ({_MEASURED}|{_QUALIFIER}))*"
    return any(re.fullmatch(pattern, spelt) for spelt in spellings(name))


def is_copy(column: pl.Series, labels: Sequence[pl.Series], is_attack: pl.Series | None) -> bool:
    """Whether a column's values map one to one onto those of any of the `labels`.

    Text is also a copy if it has one word for every benign flow, and never that word for an attack.
    """
    most = max(label.n_unique() for label in labels)
    is_text = column.dtype == pl.String
    has_few = (
        column.gather_every(len(column) // _SCREEN_ROWS + 1).n_unique()
        <= 2 * most + is_text * _ODD_WORDS
    )
    if has_few and any(_is_one_to_one(column, label) for label in labels):
        return True
    if not is_text or is_attack is None or is_attack.all():
        return False
    usual = column.filter(~is_attack).mode()[0]
    return _is_one_to_one(column.ne_missing(usual), is_attack)


def _is_one_to_one(column: pl.Series, label: pl.Series) -> bool:
    pairs = pl.DataFrame({"value": column, "label": label}).drop_nulls("label")
    counts = pairs.group_by("value", "label").len().sort("len", descending=True)
    sizes = counts.group_by("label").agg(pl.sum("len"))["len"].sort()
    if len(sizes) < 2 or pairs.height < max(_FEWEST_ROWS, _ROWS_PER_VALUE * len(sizes)):
        return False
    matched = counts.filter(
        pl.col("value").is_first_distinct(), pl.col("label").is_first_distinct()
    )
    return bool(pairs.height - matched["len"].sum() <= _SLACK * int(sizes.head(-1).sum()))
