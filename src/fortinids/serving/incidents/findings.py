"""Findings: the groups of flows that stand out from the baseline by one measure."""

import functools

import polars as pl

from fortinids.model.baseline import Baseline
from fortinids.serving.incidents.allowing import Rules
from fortinids.serving.incidents.conversations import measure_conversations
from fortinids.serving.incidents.floods import FLOOD_GROUPS, measure_floods
from fortinids.serving.incidents.keys import keyed
from fortinids.serving.incidents.measures import MEASURES, OBSERVATION
from fortinids.serving.incidents.store import Batch
from fortinids.serving.incidents.tails import scored

FIELDS = ("source", "destination", "port", "protocol")
_MEMBER = ("row", "start", "end", *FIELDS)
_FINDING = ("measure", "group")


def find(
    batch: Batch, baseline: Baseline, threshold: float, lowest: float, rules: Rules
) -> pl.DataFrame:
    """The observations that score above `lowest`, each with a summary of its flows.

    The flows of a flood that passes `threshold` are measured no further, so a million spoofed
    sources make one finding. `rule` is the allow rule that hides a finding, or is null.
    """
    pieces = keyed(batch)
    floods = scored(measure_floods(pieces), baseline.tails).filter(pl.col("score") > lowest)
    found, summaries = [floods], []
    for piece in pieces:
        flows = piece.collect()
        for measure, column in FLOOD_GROUPS:
            minutes = floods.filter(measure=measure)
            is_member = flows.select(pl.col("floods") & _among(column, minutes)).to_series()
            if is_member.any():
                members = flows.select(*_MEMBER, measure=pl.lit(measure), group=column)
                summaries.append(_summarise(members.filter(is_member), rules))
                passing = minutes.filter(pl.col("score") > threshold)
                flows = flows.filter(~(is_member & _among(column, passing)))
        observations, groups = measure_conversations(flows, baseline.alert_margin)
        found.append(scored(observations, baseline.tails).filter(pl.col("score") > lowest))
        summaries.append(_summarise(_members(found[-1], groups, flows), rules))

    findings = pl.concat(found).join(_merge(pl.concat(summaries)), on=_FINDING)
    # A crowd that was mostly a flood of one service has been reported as that.
    is_rest = (pl.col("measure") == "sources_per_minute") & (pl.col("flows") < pl.col("detail") / 2)
    return _with_rule(findings.filter(~is_rest), baseline, threshold)


@functools.cache
def single(column: str) -> pl.Expr:
    """The aggregate that is a column's one value, or null if it has several."""
    values = pl.col(column)
    is_single = (values.min() == values.max()) & (values.null_count() == 0)
    return pl.when(is_single).then(values.min())


def _among(column: str, observations: pl.DataFrame) -> pl.Expr:
    return pl.col(column).is_in(observations["group"].implode())


def _members(found: pl.DataFrame, groups: pl.DataFrame, flows: pl.DataFrame) -> pl.DataFrame:
    conversations = (
        found.select(_FINDING)
        .join(groups, on="group", how="left")
        .with_columns(conversation=pl.coalesce("conversation", "group"))
    )
    return flows.select("conversation", *_MEMBER).join(conversations, on="conversation")


def _summarise(members: pl.DataFrame, rules: Rules) -> pl.DataFrame:
    kind = pl.col("measure").replace_strict({name: m.kind for name, m in MEASURES.items()})
    return (
        members.with_columns(rule=rules.first_match(members, kind))
        .group_by(_FINDING)
        .agg(
            *map(single, FIELDS),
            first_seen=pl.col("start").min(),
            last_seen=pl.col("end").max(),
            flows=pl.len(),
            rows="row",
            allowed=pl.col("rule").count(),
            rule=pl.col("rule").min(),
        )
    )


def _merge(summaries: pl.DataFrame) -> pl.DataFrame:
    return summaries.group_by(_FINDING).agg(
        *map(single, FIELDS),
        pl.col("first_seen", "rule").min(),
        pl.col("last_seen").max(),
        pl.col("flows", "allowed").sum(),
        pl.col("rows").explode(),
    )


def _with_rule(findings: pl.DataFrame, baseline: Baseline, threshold: float) -> pl.DataFrame:
    """A finding is hidden only if the flows that no rule allows would not pass on their own."""
    if not findings["allowed"].sum():
        return findings
    share = 1 - pl.col("allowed") / pl.col("flows")
    rest = findings.with_columns(value=pl.col("value") * share).select(OBSERVATION.names())
    least = pl.col("measure").replace_strict({name: float(m.least) for name, m in MEASURES.items()})
    stands = (pl.col("score") > threshold) & (pl.col("value") >= least)
    rest = scored(rest, baseline.tails).select(*_FINDING, stands=stands)
    return (
        findings.join(rest, on=_FINDING)
        .with_columns(rule=pl.when(~pl.col("stands")).then("rule"))
        .drop("stands")
    )
