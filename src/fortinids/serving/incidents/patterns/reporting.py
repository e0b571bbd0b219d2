"""From the occurrences of patterns to incidents."""

import polars as pl

from fortinids.internal.text import counted, percent
from fortinids.serving.incidents.findings import FIELDS, single
from fortinids.serving.incidents.grouping import INCIDENT
from fortinids.serving.incidents.measures import NEW_PATTERN


def pattern_incidents(
    occurrences: pl.DataFrame, others: pl.DataFrame, threshold: float, lowest: float
) -> pl.DataFrame:
    """One incident for each pattern, with the columns of `INCIDENT`.

    Args:
        occurrences: With the columns of `OCCURRENCE`.
        others: The incidents of hosts, hidden ones too. Their flows are not reported again, and
            nor is an occurrence that is mostly made of those.
        threshold: The score above which an incident has `alert` set.
        lowest: The score above which it is listed.
    """
    if occurrences.is_empty():
        return INCIDENT.to_frame()
    rows, evidence = pl.col("rows"), pl.col("evidence")
    explained = others.filter("alert")["rows"].explode(empty_as_null=False)
    is_left = ~pl.element().is_in(explained.implode())
    left = occurrences.with_columns(rows.list.filter(is_left), found=rows.list.len())
    left = left.with_columns(share=rows.list.len() / pl.col("found")).filter(pl.col("share") > 0.5)
    not_allowed = pl.min_horizontal("share", 1 - pl.col("allowed") / pl.col("found"))
    scored = left.with_columns(
        score=(evidence * pl.col("share")).log10(),
        is_shown=((evidence * not_allowed).log10() > threshold) & (not_allowed > 0.5),
    )
    patterns = (
        scored.sort("window")
        .group_by("id", maintain_order=True)
        .agg(
            *map(single, (*FIELDS, "shared")),
            pl.col("conditions", "in_baseline").last(),
            pl.col("score", "last_seen").max(),
            pl.col("first_seen").min(),
            pl.col("window_flows").sum(),
            rows.explode(empty_as_null=False),
            # It is hidden only if its flows that no rule allows would not be listed on their own.
            rule=pl.when(~pl.col("is_shown").any()).then(pl.col("rule").min()),
        )
        .filter(pl.col("score") > lowest)
        .with_columns(pl.col("score").round(3), flows=rows.list.len())
    )
    facts = patterns.select("flows", "window_flows", "conditions", "in_baseline", "shared")
    incidents = patterns.with_columns(
        alert=pl.col("score") > threshold,
        kind=pl.lit(NEW_PATTERN),
        reasons=pl.Series([_reasons(*row) for row in facts.rows()], dtype=pl.List(pl.String)),
    )
    return incidents.select(INCIDENT.names()).cast(INCIDENT)


def _reasons(flows: int, among: int, conditions: str, before: str, shared: str | None) -> list[str]:
    reason = (
        f"{counted(flows, 'flow')} with {conditions}: {percent(flows / among)} of the flows while "
        f"it lasted, and {before} in the baseline"
    )
    return [reason, f"all of them have {shared}"] if shared else [reason]
