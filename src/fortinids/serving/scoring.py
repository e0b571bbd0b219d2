"""Scoring block by block, and keeping count."""

import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from fortinids.errors import InputError, listing
from fortinids.flows import Account, FlowReader, Flows, Sources
from fortinids.internal.arrays import Mask, Scores
from fortinids.internal.display import Displayed
from fortinids.model import Model
from fortinids.model.explaining import reasons
from fortinids.serving.drift import Drift, DriftMonitor, sample_step
from fortinids.serving.ecs import flow_events
from fortinids.serving.metrics import last_time, reading_metrics

_LIVE_MEMORY_ROWS, _LIVE_REPORT_SECONDS = 5000, 60
_LONGEST_FLOW_SECONDS = 366 * 86_400

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class Scored(Displayed):
    """What went into a file of scores."""

    rows: int
    alerts: int
    skipped: dict[str, int]
    """Rows that could not be scored, by reason."""
    unreadable: dict[str, int]
    """Cells that could not be read, by column. Their flows were scored without them."""
    drift: Drift | None
    """None if there were too few rows to tell."""
    missing_bytes: int = 0
    """How much of a followed log is known to have been lost before it could be read."""


class Scoring:
    """Scores flows with a model, and keeps count of the alerts and of drift.

    Args:
        model: The model.
        explain: Add the `reasons` for each alert.
        alerts_only: Leave out the flows that raise no alert.
        ecs: Give each flow as an event in the Elastic Common Schema.
        live: Report drift and skipped rows as they happen, and judge drift by the latest flows.
    """

    def __init__(
        self,
        model: Model,
        *,
        explain: bool = False,
        alerts_only: bool = False,
        ecs: bool = False,
        live: bool = False,
    ) -> None:
        if explain and model.profile is None:
            raise InputError(
                "--explain needs a .fnids model from `train` or `audit`. Leave it out."
            )
        self.model, self._explain, self._alerts_only, self._ecs = model, explain, alerts_only, ecs
        self._last_flow: float | None = None
        self.account, self._alerts = Account(), 0
        """That of the reader whose flows are scored."""
        memory = _LIVE_MEMORY_ROWS if live else None
        self._monitor = model.profile and DriftMonitor(model, model.profile, memory)
        self._drifted, self._reported = False, (0, -float("inf"))
        if live:  # Load or compile the kernels now, and not when the first flow comes.
            model.detector.suspicion(np.zeros((1, len(model.encoder.sources)), np.float32))

    def blocks(self, sources: Sources) -> Iterator[pl.DataFrame]:
        """Read files or frames, and yield their scores block by block."""
        reader = FlowReader(self.model.schema)
        self.account = reader.account
        yield from map(self.scores, reader.blocks(sources))
        self.report()

    def scores(self, flows: Flows) -> pl.DataFrame:
        """The table of scores for one block of flows."""
        rows, *identity = flows.identity
        self._last_flow = last_time(flows.connections) or self._last_flow
        identity = [] if self._ecs else identity
        # The input's own columns keep their names, since programs rely on those.
        taken = {column.name.casefold() for column in identity}
        context = _context(flows.connections, self.model.id).rename(
            lambda name: f"fortinids_{name}" if name in taken else name
        )
        table = self.table(flows.features, rows, identity, *context, flows.unreadable)
        if not self._ecs:  # Spelling out every flow's times would slow a CSV file by a sixth.
            times = pl.col(context.select(pl.col(pl.Datetime)).columns)
            table = table.with_columns(pl.when(alert=1).then(times))
        if self._alerts_only:
            alerts = np.flatnonzero(table["alert"])
            table, flows = table[alerts], flows[alerts]
        return flow_events(table, flows) if self._ecs else table

    def table(
        self, features: pl.DataFrame, rows: pl.Series, identity: list[pl.Series], *marks: pl.Series
    ) -> pl.DataFrame:
        """The scores of `features`, with the `identity` columns amid them and `marks` last."""
        model = self.model
        if model.schema.verbatim:  # Its encoder would remember every text of an endless log.
            scores, last = model.suspicion(features), list[pl.Series]()
        else:
            scores, last = self._scores_and_families(features)
        alerts = scores > model.threshold
        self._alerts += int(alerts.sum())
        first = pl.DataFrame({"row": rows, "score": scores, "alert": alerts.astype(np.int8)})
        if self._explain and model.profile:
            last.append(reasons(model, model.profile, features.filter(alerts)))
        ours = {*first.columns, *(column.name for column in (*last, *marks))}
        named = [c.alias(f"input {c.name}") if c.name in ours else c for c in identity]
        return first.hstack([*named, *(_spread(column, alerts) for column in last), *marks])

    def _scores_and_families(self, features: pl.DataFrame) -> tuple[Scores, list[pl.Series]]:
        """With a column of the alerts' families, if the model knows any. It also notes drift."""
        model, step, start = self.model, sample_step(features.height), 0
        parts, families, sample = [], [], []
        for x in model.encoder.blocks(features):
            parts.append(model.detector.suspicion(x))
            if model.families:
                families.append(model.families.likely(x[parts[-1] > model.threshold]))
            sample.append(x[-start % step :: step].copy())
            start += len(x)
        scores = np.concatenate(parts)
        if self._monitor:
            self._monitor.update(np.concatenate(sample), scores > model.threshold)
        return scores, [pl.concat(families)] if families else []

    @property
    def summary(self) -> Scored:
        """The counts so far."""
        account, drift = self.account, self._monitor.drift() if self._monitor else None
        skipped, unreadable = dict(+account.skipped), dict(+account.unreadable)
        return Scored(account.rows, self._alerts, skipped, unreadable, drift)

    def metrics(self) -> dict[str, Any]:
        """The counts so far, for a `MetricsFile`."""
        drift = self.summary.drift
        own = {"alerts_total": self._alerts, "drifted": int(drift.far) if drift else None}
        return reading_metrics(self.account, self._last_flow) | own

    def report(self) -> None:
        """Warn of skipped rows, unreadable cells and drift, at the end."""
        self.account.report()
        self._report_drift()

    def report_news(self) -> None:
        """Warn of new drift at once, and of more bad rows or cells at most once a minute."""
        self._report_drift()
        faults = self.account.skipped.total() + self.account.unreadable.total()
        before, when = self._reported
        if faults > before and time.monotonic() > when + _LIVE_REPORT_SECONDS:
            self.account.report()
            self._reported = faults, time.monotonic()

    def _report_drift(self) -> None:
        drift = self.summary.drift
        if drift and drift.far and not self._drifted:
            log.warning(
                "%s has drifted far from the training flows, most in %s. Unless that is an "
                "attack, the scores are unreliable. To retrain without learning an attack as "
                "normal, give this model to `train` as --previous. Then `compare` the two models "
                "before you use the new one.",
                self.account.source,
                listing(drift.columns, most=3),
            )
        # Having warned, stay quiet until the traffic is well back.
        self._drifted = bool(drift and (drift.far or (self._drifted and drift.columns)))


def _context(connections: pl.DataFrame, model: str | None) -> pl.DataFrame:
    """What an alert needs beside its identity, under the names that incidents have too."""
    seconds = pl.col("duration").fill_null(0).clip(0, _LONGEST_FLOW_SECONDS)
    return connections.select(
        first_seen="time",
        last_seen=pl.col("time") + (seconds * 1e6).round().cast(pl.Duration("us")),
        port=pl.when(pl.col("protocol").ne_missing("icmp")).then("destination_port"),
        protocol="protocol",
        model=pl.lit(model, pl.String),
    )


def _spread(values: pl.Series, where: Mask) -> pl.Series:
    """The values at the marked rows, and null at the others."""
    return values.gather(pl.Series(where.cumsum() - 1).set(pl.Series(~where), None))
