"""Finding the training flows that a row of incidents, alerts or held-back traffic is about."""

import json
import logging
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from typing import Any

import numpy as np
import polars as pl

from fortinids.defences.senders import is_brief
from fortinids.errors import InputError
from fortinids.flows import (
    BENIGN,
    NUMBER_OF_ROW,
    UNREADABLE_LINE,
    Flows,
    Reading,
    Sources,
    originals,
    read_flows,
)
from fortinids.flows.dialects.base import plain
from fortinids.flows.times import Clock
from fortinids.internal.arrays import Indices
from fortinids.internal.text import counted
from fortinids.io.writing import WHOLE_LINE
from fortinids.model.held_back import CONVERSATION, conversation
from fortinids.training.verdicts.words import verdicts_in

_EXTENT = ("first_seen", "last_seen", "flows")
_OF_INCIDENTS = ("id", "rank", "kind", "group", "reason", *CONVERSATION, *_EXTENT)
_OF_ALERTS = ("row", "score", "alert", "families", "reasons", "model", "unreadable")
_MATCH = pl.Schema({"flow": pl.Int64(), "verdict": pl.String(), "is_direct": pl.Boolean()})
_SLACK = 1.25
"""A description fits an incident if it finds at most so many times the incident's flows."""

Members = Callable[[Flows], pl.DataFrame]
"""Gives the `row` and `id` of each flow that is in an incident of the previous model."""

log = logging.getLogger(__name__)


def is_ours(header: Collection[str]) -> bool:
    """Whether these are the columns of a table that `incidents`, `score` or `train` wrote."""
    names = set(map(plain, header))
    return names >= {"source", "destination", "flows"} or names >= {"row", "score"}


def can_be_matched(header: Collection[str]) -> bool:
    """Whether such a table, of which a person may have kept only some columns, names flows."""
    return is_ours(header) or set(map(plain, header)) >= {"source", "destination", "port"}


def of_table(
    source: Sources, flows: Flows, where: str, reading: Reading, members: Members | None
) -> pl.DataFrame:
    """The `flow`, counted among `flows`, and the `verdict` of each that the table has one for."""
    table = _columns_of(source)
    ours = [*_OF_INCIDENTS, *_OF_ALERTS, *flows.identity.columns]
    ours += [f"{prefix}{name}" for prefix in ("fortinids_", "input ") for name in ours]
    verdicts = verdicts_in(table, ours, where, reading)
    columns = {plain(column.name): column for column in table}
    given = pl.DataFrame(
        columns[plain(name)].cast(pl.String).str.strip_chars().replace("", None).alias(name)
        for name in dict.fromkeys(ours)
        if plain(name) in columns
        and not name.startswith(" ")
        and not columns[plain(name)].dtype.is_nested()
    )
    given = given.with_columns(verdicts).drop_nulls("verdict").with_row_index("line")
    is_alerts = "row" in given and "flows" not in given
    found = _of_alerts(given, flows, where) if is_alerts else _of_incidents(given, flows)
    left = given.join(found, "line", "anti")
    if members and left.height and {"id", "flows"} <= set(left.columns):
        numbered = flows.identity.select(row=NUMBER_OF_ROW).with_row_index("flow")
        more = (
            left.select("id", "line", "verdict")
            .join(members(flows), "id")
            .join(numbered.cast({"row": pl.Int64}), "row")
        )
        found = pl.concat([found, more.with_columns(is_direct=True)], how="diagonal_relaxed")
    if unmatched := given.height - found["line"].n_unique():
        log.warning(
            "%s: %s of %s fit no flows of %s, and are not used. Train on the logs that they came "
            "from, with the model that found them as --previous.",
            where,
            f"{unmatched:,}",
            counted(given.height, "verdict"),
            flows.account.source,
        )
    return _match(found)


def _columns_of(source: Sources) -> pl.DataFrame:
    """A row for each record, with the columns that someone may have added to only some."""
    table = originals(source)
    if WHOLE_LINE not in table:
        return table.drop(NUMBER_OF_ROW, UNREADABLE_LINE, strict=False)
    rows: list[dict[str, str | None]] = []
    for line in table[WHOLE_LINE]:
        rows.append({})
        with suppress(ValueError, TypeError, AttributeError):  # Such a line has no verdict.
            rows[-1] = {k: None if v is None else str(v) for k, v in json.loads(line).items()}
    return pl.DataFrame(rows, dict.fromkeys((key for row in rows for key in row), pl.String))


def _with_conversations(flows: Flows) -> pl.DataFrame:
    hosts = pl.col("source", "destination").str.to_lowercase()
    return conversation(flows).with_columns(hosts).with_row_index("flow")


def _as_conversations(given: pl.DataFrame) -> pl.DataFrame:
    absent = [pl.lit(None, pl.String).alias(n) for n in (*CONVERSATION, *_EXTENT) if n not in given]
    return given.with_columns(absent).with_columns(
        pl.col("source", "destination", "protocol").str.to_lowercase(),
        _whole_number("port").cast(pl.Int32, strict=False),
        _whole_number("flows"),
    )


def _whole_number(column: str) -> pl.Expr:
    """A spreadsheet may write 1234 as 1234.0, 1,234 or 1.234."""
    digits = pl.col(column).str.replace(r"[.,]0{1,2}$", "").str.replace_all(r"[.,'\s]", "")
    return digits.cast(pl.Int64, strict=False)


def _of_incidents(given: pl.DataFrame, flows: Flows) -> pl.DataFrame:
    """A verdict on one conversation holds at any time. Any other holds for its own flows."""
    given, known = _as_conversations(given), _with_conversations(flows)
    has_service = pl.col("port").is_not_null() | pl.col("protocol").eq_missing("icmp")
    is_one = pl.all_horizontal(pl.col("source", "destination").is_not_null(), has_service)
    found = [_in_conversations(given.filter(is_one), known).with_columns(is_direct=True)]

    wide = given.filter(~is_one)
    times = [Clock().read(wide[name]).alias(name) for name in _EXTENT[:2]] if wide.height else []
    known = known.hstack(flows.connections.select("time", brief=is_brief().fill_null(False)))
    for incident in wide.with_columns(times).iter_rows(named=True):
        rows = _flows_of(incident, known)
        facts = {name: pl.lit(incident[name]) for name in ("line", "verdict")}
        found.append(rows.to_frame("flow").with_columns(**facts, is_direct=True))
    return pl.concat(found, how="diagonal_relaxed")


def _in_conversations(given: pl.DataFrame, known: pl.DataFrame, *more: str) -> pl.DataFrame:
    on = [name for name in (*CONVERSATION, *more) if name != "protocol" or given[name].count()]
    joined = given.select("line", "verdict", *on).join(known, on, nulls_equal=True)
    return joined.select("flow", "line", "verdict")


def _flows_of(incident: dict[str, Any], known: pl.DataFrame) -> pl.Series:
    """The flows that best fit an incident of many hosts or ports, whose row does not list them.

    A set that is much too large would spread the verdict to bystanders, such as the visitors of a
    flooded server. Then none fits.
    """
    fields = {name: incident[name] for name in CONVERSATION if incident[name] is not None}
    alike, count = known.filter(True, **fields), incident["flows"] or 0
    fitting = []
    if (first := incident["first_seen"]) and (last := incident["last_seen"]):
        # A spreadsheet drops the fractions of seconds, and often the seconds.
        slack = timedelta(seconds=1 if first.second or last.second else 60)
        during = alike.filter(pl.col("time").is_between(first - slack, last + slack))
        fitting += [s for s in (during, during.filter("brief")) if 0 < s.height <= _SLACK * count]
    if fields:  # It may have mangled the times altogether.
        fitting += [some for some in (alike, alike.filter("brief")) if some.height == count]
    return min(fitting, key=lambda some: abs(some.height - count), default=known.clear())["flow"]


def _of_alerts(given: pl.DataFrame, flows: Flows, where: str) -> pl.DataFrame:
    """An alert is its row of the input, if the hosts agree. Else it is known by hosts and ports."""
    known = _with_conversations(flows).hstack(
        [
            flows.identity[NUMBER_OF_ROW].cast(pl.Int64).alias("row"),
            flows.connections["source_port"],
        ]
    )
    roles = {
        role: name
        for role in ("source", "destination", "source_port")
        if (name := flows.account.roles.get(role)) in given.columns
    }
    ours = {
        name: f"fortinids_{name}" for name in ("port", "protocol") if f"fortinids_{name}" in given
    }
    given = _as_conversations(given.with_columns(**roles | ours)).with_columns(_whole_number("row"))
    if not roles.keys() >= {"source", "destination"}:
        return _by_row(given, known, flows, where)

    port = (
        _whole_number("source_port").cast(pl.Int32, strict=False)
        if "source_port" in roles
        else None
    )
    left, found = given.with_columns(source_port=port), []
    for key in ["row"] + ["source_port"] * (port is not None):
        found.append(_in_conversations(left, known, key).with_columns(is_direct=True))
        left = left.join(found[-1], "line", "anti")
    # An attack taints its conversation. A benign flow speaks for it only in another log.
    spreading = pl.concat(
        [left, given.filter(pl.col("verdict") != BENIGN).with_columns(source_port=port)]
    )
    once = spreading.unique([*CONVERSATION, "verdict"], keep="first")
    found.append(_in_conversations(once, known).with_columns(is_direct=False))
    # The other alerts of those conversations have been used too.
    used = left.join(known.unique(CONVERSATION), CONVERSATION, nulls_equal=True)
    return pl.concat([*found, used.select("flow", "line", "verdict", is_direct=False)])


def _by_row(given: pl.DataFrame, known: pl.DataFrame, flows: Flows, where: str) -> pl.DataFrame:
    found = given.join(known, "row", suffix=" known")
    differs = pl.any_horizontal(pl.col(n) != pl.col(f"{n} known") for n in ("port", "protocol"))
    records = flows.account.rows + flows.account.skipped.total()
    if found.filter(differs).height or (given["row"] >= records).any():
        raise InputError(
            f"{where} has no addresses, so its alerts are known by their rows, and those do not "
            f"fit {flows.account.source}. Train on the very files that were scored."
        )
    return found.with_columns(is_direct=True)


def of_flows(source: Sources, training: Flows, where: str, reading: Reading) -> Flows:
    """The flows of a file that has their own columns, and a verdict on some of them."""
    table, flows = _columns_of(source), read_flows(source, like=training.schema, labels="ignored")
    verdicts = verdicts_in(table, table.columns, where, reading)
    family = verdicts.gather(flows.identity[NUMBER_OF_ROW]).alias("family")
    return replace(flows, family=family)[np.flatnonzero(family.is_not_null())]


def of_copies(verified: Flows, training: Flows) -> pl.DataFrame:
    """The training flows that are the same as a verified one, hosts included."""

    def keys(flows: Flows) -> pl.DataFrame:
        features = flows.features.select(training.features.columns)
        return _with_conversations(flows).select(
            "flow", "source", "destination", key=features.hash_rows()
        )

    given = keys(verified).drop("flow").with_columns(verdict=verified.family).unique()
    found = keys(training).join(given, ["source", "destination", "key"], nulls_equal=True)
    return _match(found.with_columns(is_direct=True))


def settled(matches: list[pl.DataFrame]) -> tuple[Indices, pl.Series]:
    """The flows that have a verdict, and the verdict on each.

    One on a flow itself overrules one on its conversation, and else an attack overrules benign.
    """
    found = pl.concat([_MATCH.to_frame(), *matches])
    ranked = found.sort("is_direct", pl.col("verdict") != BENIGN, "verdict", descending=True)
    best = ranked.unique("flow", keep="first").sort("flow")
    return best["flow"].to_numpy(), best["verdict"].alias("family")


def _match(found: pl.DataFrame) -> pl.DataFrame:
    return found.select(_MATCH.names()).cast(_MATCH)
