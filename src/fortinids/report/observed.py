"""What an audit found in the user's own flows, as against what it staged."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from fortinids.internal.text import counted, duration, in_sentence
from fortinids.model.baseline import DAY_SECONDS
from fortinids.report.timeline import Timeline

_NEARLY_A_DAY = 0.9 * DAY_SECONDS


def observed(about: Mapping[str, Any]) -> dict[str, str] | None:
    """The `headline`, `rate` and `method` of the log's incidents. None without hosts or times."""
    if not (found := about.get("incidents")):
        return None
    if found["not_judged"]:
        return {"headline": "No incidents were sought.", "rate": found["not_judged"], "method": ""}
    later, earlier = found["held_out"]["seconds"], found["baseline"]["seconds"]
    log = "the simulated log" if about["simulated"] else "your log"
    count = counted(found["count"], "incident") if found["count"] else "No incident"
    method = (
        f"They were judged against the first {duration(earlier)}, by a baseline and an undefended "
        f"{in_sentence(found['baseline']['detector'])} detector that saw nothing later. The "
        f"threshold aims at {found['budget_per_day']} a day, and an incident counts on each of "
        "its days."
    )
    if later < _NEARLY_A_DAY:
        method += (
            f" The daily figure is scaled up from {duration(later)}, so it is rough. With two days "
            "of flows it is measured."
        )
    headline = f"{count} in the last {duration(later)} of {log}."
    return {"headline": headline, "rate": _rate(found), "method": method}


def daily(rate: float) -> str:
    """A number of things a day, with a decimal only where it matters."""
    return f"{rate:,.0f}" if rate >= 10 or rate == round(rate) else f"{rate:.1f}"


def timeline(found: Mapping[str, Any]) -> Timeline:
    """The incidents that a summary lists, laid out in time."""
    rows = [row | {"reasons": row["reasons"] + _by_the_labels(row)} for row in found["listed"]]
    listed = pl.DataFrame(rows, infer_schema_length=None)
    times = pl.col("first_seen", "last_seen").cast(pl.String).str.to_datetime(time_zone="UTC")
    moments = listed.select("id", start="active").explode("start", empty_as_null=False)
    start = pl.col("start").cast(pl.String).str.to_datetime(time_zone="UTC")
    activity = moments.with_columns(start, end=start).drop_nulls()
    return Timeline.of(listed.with_columns(times), activity)


def _by_the_labels(incident: Mapping[str, Any]) -> list[str]:
    if incident["is_false"] is None:
        return []
    truth = "False" if incident["is_false"] else "True"
    return [f"{truth} by the labels: {incident['attack_flows']:,} of its flows are attacks."]


def _rate(found: Mapping[str, Any]) -> str:
    if found["false_per_day"] is None:
        return (
            f"Incidents a day: {daily(found['per_day'])}. The flows have no labels, so it is not "
            "known which of them are true."
        )
    if not found["count"]:
        return "False incidents a day: 0."
    true = found["count"] - found["false_count"]
    return (
        f"By the labels, {true:,} true and {found['false_count']:,} false. "
        f"False incidents a day: {daily(found['false_per_day'])}."
    )
