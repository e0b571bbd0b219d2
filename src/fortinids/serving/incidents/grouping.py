"""Joining findings into incidents, so that one attack is not reported many times."""

import hashlib
from itertools import islice

import polars as pl

from fortinids.serving.incidents.findings import FIELDS, single
from fortinids.serving.incidents.measures import ANY_SERVICE, MEASURES, SCOPES, named_service
from fortinids.serving.incidents.reasons import reasons
from fortinids.serving.incidents.records import MINUTE

INCIDENT = pl.Schema(
    {
        "id": pl.String(),
        "score": pl.Float64(),
        "alert": pl.Boolean(),
        "kind": pl.String(),
        "source": pl.String(),
        "destination": pl.String(),
        "port": pl.Int32(),
        "protocol": pl.String(),
        "first_seen": pl.Int64(),
        "last_seen": pl.Int64(),
        "flows": pl.Int64(),
        "reasons": pl.List(pl.String()),
        "rows": pl.List(pl.Int64()),
        "rule": pl.String(),  # The allow rule that hides the incident, or null.
    }
)
"""An incident as the engine holds it. Several rows with one id are parts of one incident."""

_MOST_ALIKE = 3
_FURTHER_EVIDENCE = 0.1
"""The weight of an incident's other measures, beside its strongest."""
_MOST_REASONS = 3
_VAGUE = ("repeated-connections", "flow-alerts")
"""These name an incident only if they score 1 more than any other kind."""
_SHOWN = pl.col("rule").is_null()
_PART = ("name", "window", "alert", "rule")
_NAMED_BY = {
    "service": ("destination", "service_name"),
    "destination": ("destination",),
    "scanner": ("source",),
    "login": ("source", "service_name"),
    "pair": ("source", "destination"),
}


def group(findings: pl.DataFrame, threshold: float) -> pl.DataFrame:
    """The incidents that some findings make, with the columns of `INCIDENT`."""
    findings = _named(findings).with_columns(alert=pl.col("score") > threshold)
    # What is left after this must not depend on the order of the input.
    findings = findings.sort(
        "score", "measure", "name", "first_seen", "port", descending=[True, *[False] * 4]
    ).with_row_index("finding")
    passing = _join_flood_edges(_join_wider(_join_repeats(findings.filter("alert"))))
    passing = _fold(_fold(passing, "source"), "destination")
    findings = pl.concat([_without_shared_rows(passing), findings.filter(~pl.col("alert"))])
    return _incidents(findings.sort("finding"))


def merge(parts: pl.DataFrame) -> pl.DataFrame:
    """Join the parts of each incident. It takes its score, kind and reasons from the strongest."""
    ordered = parts.sort("score", "first_seen", "kind", descending=[True, False, False])
    merged = ordered.group_by("id", "alert", "rule", maintain_order=True).agg(
        pl.col("score", "kind", "reasons").first(),
        *_extent(),
        pl.col("flows").sum(),
        pl.col("rows").explode(empty_as_null=False),
    )
    return merged.select(INCIDENT.names())


def incident_id(name: str) -> str:
    """An id that depends only on what the incident is about, so is the same in every run."""
    return hashlib.sha256(name.encode()).hexdigest()[:16]


def _extent() -> list[pl.Expr]:
    return [*map(single, FIELDS), pl.col("first_seen").min(), pl.col("last_seen").max()]


def _named(findings: pl.DataFrame) -> pl.DataFrame:
    """Add the `name` of each finding's incident, its `kind`, and the `breadth` of its scope."""
    measure = pl.col("measure")
    findings = findings.with_columns(
        service_name=named_service(),
        kind=measure.replace_strict({n: m.kind for n, m in MEASURES.items()}),
        breadth=measure.replace_strict({n: -SCOPES.index(m.scope) for n, m in MEASURES.items()}),
    )
    # A flood from one source is a matter between two hosts.
    is_pair = (measure == "flows_per_minute") & (pl.col("detail") == 1)
    names = (
        pl.when(pl.col("breadth") == -SCOPES.index(scope)).then(_name(scope, *columns))
        for scope, columns in _NAMED_BY.items()
    )
    return findings.with_columns(
        name=pl.coalesce(pl.when(is_pair).then(_name("pair", *_NAMED_BY["pair"])), *names)
    )


def _name(prefix: str, *columns: str) -> pl.Expr:
    return pl.concat_str(pl.lit(prefix), *columns, separator="\n")


def _join_repeats(findings: pl.DataFrame) -> pl.DataFrame:
    """Hide a conversation's repeats with its allowed beacon, or it would come back as those."""
    beacons = findings.filter(~_SHOWN, kind="beacon").select("group", owner="finding")
    repeats = findings.filter(measure="repeats").select("group", "finding")
    return _moved(findings, repeats.join(beacons, on="group"))


def _join_wider(findings: pl.DataFrame) -> pl.DataFrame:
    """Move a finding to the incident of a wider one that holds most of its flows."""
    members = _members(findings.filter(pl.col("measure") != "flows_per_minute"))
    owners = members.unique("row", keep="first").select("row", owner="finding", wider="breadth")
    shared = members.join(owners, on="row").filter(pl.col("wider") > pl.col("breadth"))
    moves = shared.group_by("finding").agg(pl.col("owner").min(), shared=pl.len())
    moves = moves.join(findings.select("finding", "flows"), on="finding")
    return _moved(findings, moves.filter(pl.col("shared") > pl.col("flows") / 2))


def _join_flood_edges(findings: pl.DataFrame) -> pl.DataFrame:
    """Move to a flood the alerts on its target that came in the minute before or after it."""
    floods = findings.filter(pl.col("kind") == "flood", pl.col("source").is_null()).select(
        "window", "destination", flood=pl.struct("finding", "service", "first_seen", "last_seen")
    )
    flood = pl.col("flood").struct
    edges = (
        findings.filter(measure="alerts")
        .with_columns(minute=pl.col("first_seen") // MINUTE)
        .join(
            floods.with_columns(
                minute=pl.concat_list(flood["first_seen"] // MINUTE + step for step in (-1, 1))
            ).explode("minute", empty_as_null=False),
            on=["window", "destination", "minute"],
        )
        .filter(
            (flood["service"] == pl.col("service")) | (flood["service"] == ANY_SERVICE),
            pl.col("last_seen") < flood["last_seen"] + MINUTE,
        )
        .sort(flood["finding"])
        .unique("finding", keep="first")
    )
    return _moved(findings, edges.select("finding", owner=flood["finding"]))


def _moved(findings: pl.DataFrame, moves: pl.DataFrame) -> pl.DataFrame:
    """Put each `finding` of `moves` in the incident of its `owner`."""
    owners = findings.select("name", "rule", owner="finding")
    changes = moves.join(owners, on="owner").select("finding", "name", "rule")
    return findings.update(changes, on="finding", include_nulls=True)


def _members(findings: pl.DataFrame) -> pl.DataFrame:
    """Each `row` of each finding, with the widest and then the strongest finding first."""
    ordered = findings.sort("breadth", "finding", descending=[True, False])
    return ordered.select("finding", "breadth", row="rows").explode("row", empty_as_null=False)


def _fold(findings: pl.DataFrame, side: str) -> pl.DataFrame:
    """Where many pairs of hosts share one side, a service and a kind, join all but the strongest.

    That is one bot with many servers, or many bots with one.
    """
    alike = ("window", side, "service_name", "kind", "rule")
    pairs = (
        findings.filter(pl.col("name").str.starts_with("pair\n"))
        .sort("finding")
        .unique(["name", "window", "rule"], keep="first", maintain_order=True)
    )
    folded = pairs.filter(
        (pl.len().over(alike) > _MOST_ALIKE)
        & (pl.int_range(1, pl.len() + 1).over(alike) >= _MOST_ALIKE)
    ).select("name", "window", "rule", folded=_name(f"by {side}", side, "service_name", "kind"))
    return (
        findings.join(folded, on=["name", "window", "rule"], how="left", nulls_equal=True)
        .with_columns(name=pl.coalesce("folded", "name"))
        .drop("folded")
    )


def _without_shared_rows(findings: pl.DataFrame) -> pl.DataFrame:
    """Leave each flow in one finding only. A flow in a hidden one can still be in another."""
    kept = []
    for part in (findings.filter(test) for test in (_SHOWN, ~_SHOWN)):
        rows = _members(part).unique("row", keep="first").group_by("finding").agg(rows="row")
        kept.append(part.drop("rows").join(rows, on="finding", how="left"))
    return pl.concat(kept).select(findings.columns)


def _incidents(findings: pl.DataFrame) -> pl.DataFrame:
    """Make a part of an incident for each window, and merge those."""
    strongest = findings.unique([*_PART, "measure"], keep="first", maintain_order=True)
    score = pl.col("score")
    further = score.clip(0).sum() - score.max().clip(0)
    judged = (
        strongest.sort(-pl.col("breadth"), pl.col("kind").is_in(_VAGUE) - score, "finding")
        .group_by(_PART)
        .agg(
            score=(score.max() + _FURTHER_EVIDENCE * further).round(3),
            kind=pl.col("kind").first(),
            reasons=pl.struct(pl.exclude("rows", *_PART)).head(_MOST_REASONS),
        )
    )
    extents = findings.group_by(_PART).agg(
        *_extent(), pl.col("rows").explode(empty_as_null=False).drop_nulls().unique()
    )
    parts = judged.join(extents, on=_PART, nulls_equal=True).with_columns(
        id="name", flows=pl.col("rows").list.len().cast(pl.Int64)
    )
    incidents = merge(parts.filter(pl.col("flows") > 0))
    # Lists of structs come out of polars many times more slowly than the rows of a table.
    evidence = incidents["reasons"].explode(empty_as_null=False).struct.unnest()
    rows = evidence.iter_rows(named=True)
    sentences = [reasons(list(islice(rows, count))) for count in incidents["reasons"].list.len()]
    return incidents.with_columns(
        id=pl.Series([incident_id(name) for name in incidents["id"]], dtype=pl.String),
        reasons=pl.Series(sentences, dtype=pl.List(pl.String)),
    ).cast(INCIDENT)
