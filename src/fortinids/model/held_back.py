"""The table of what training held back, for a person to give verdicts on."""

import polars as pl

from fortinids.errors import InputError
from fortinids.flows import NUMBER_OF_ROW, UNREADABLE_LINE, Flows
from fortinids.flows.originals import originals
from fortinids.internal.arrays import Mask
from fortinids.io.outputs import PathLike

CONVERSATION = ("source", "destination", "protocol", "port")
_TO_REVIEW = ["group", *CONVERSATION, "first_seen", "last_seen", "flows", "reason", "verdict"]


def conversation(flows: Flows) -> pl.DataFrame:
    """The `CONVERSATION` that each flow is part of. As in incidents, ICMP has no port."""
    port = pl.when(pl.col("protocol").ne_missing("icmp")).then("destination_port")
    return flows.connections.with_columns(port=port).select(CONVERSATION)


def conversations_of(held: pl.DataFrame, training: Flows) -> pl.DataFrame:
    """A row for each conversation of the `held` flows, with their `rows` in the input.

    Those that were held back together share a `group`. Group 1 is the largest.
    """
    flows, group, time = training[held["row"].to_numpy()], pl.col("group"), pl.col("time")
    rest = flows.connections["time"], flows.identity[NUMBER_OF_ROW], *held.drop("row")
    count = pl.col("flows")
    return (
        conversation(flows)
        .hstack(list(rest))
        .group_by(group, "reason", *CONVERSATION)
        .agg(first_seen=time.min(), last_seen=time.max(), flows=pl.len(), rows=NUMBER_OF_ROW)
        .cast({"flows": pl.Int64})
        .sort(-count.sum().over(group), group, -count, *CONVERSATION, "reason")
        .select(
            group.rle_id() + 1, *CONVERSATION, "first_seen", "last_seen", count, "reason", "rows"
        )
    )


def without_judged(table: pl.DataFrame, rows: pl.Series) -> pl.DataFrame:
    """The table without the conversations of which most flows are among these `rows`."""
    judged = pl.col("rows").list.eval(pl.element().is_in(rows.implode())).list.mean()
    return table.filter(judged <= 0.5).with_columns(pl.col("group").rle_id() + 1)


def to_review(table: pl.DataFrame) -> pl.DataFrame:
    """The conversations between known hosts, with a column for a person's verdict."""
    return table.drop_nulls("source").with_columns(verdict=pl.lit(None, pl.String))[_TO_REVIEW]


def is_untouched(file: PathLike) -> bool:
    """Whether a file is a table from `to_review`, to which nobody has added a column or verdict."""
    try:
        table = originals(file).drop(NUMBER_OF_ROW, UNREADABLE_LINE, strict=False)
    except InputError:
        return False
    return (
        table.columns == _TO_REVIEW and not table["verdict"].cast(pl.String).str.len_chars().sum()
    )


def is_held_back(flows: Flows, table: pl.DataFrame) -> Mask:
    """Which of the input's flows are in the table, or in a conversation between hosts that is."""
    if table.is_empty():
        return pl.repeat(False, len(flows), eager=True).to_numpy()
    known = table.drop_nulls("source").select(CONVERSATION).unique().with_columns(held=True)
    joined = conversation(flows).join(
        known, CONVERSATION, "left", nulls_equal=True, maintain_order="left"
    )
    is_listed = flows.identity[NUMBER_OF_ROW].is_in(table["rows"].explode().implode())
    return (joined["held"] | is_listed).fill_null(False).to_numpy()
