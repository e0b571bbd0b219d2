"""The hosts, patterns and families on which one model alerts far less than another."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from fortinids.features.encoder import Encoder
from fortinids.flows import BENIGN
from fortinids.model.patterns import Bins
from fortinids.serving.comparing.pairing import PairedAlerts
from fortinids.serving.incidents.patterns.conditions import in_words, matching
from fortinids.serving.incidents.patterns.search import find_patterns

_FEWEST_ALERTS, _FEWEST_NEAR_THRESHOLD = 10, 50
"""Any two trainings disagree on some flows, above all on those near their thresholds."""
_LEAST_FAMILY_SHARE, _STANDARD_ERRORS = 0.01, 3


@dataclass(frozen=True)
class Change:
    """A group of flows, with how many of them each model alerts on."""

    kind: Literal["host", "pattern", "family"]
    name: str
    flows: int
    old_alerts: int
    new_alerts: int
    source: str | None = None
    destination: str | None = None
    port: int | None = None
    """These three are set where all the alerts that changed have the same one."""


@dataclass(frozen=True)
class Changes:
    """Finds what one model sees and the other misses, among some of the flows."""

    paired: PairedAlerts
    family: pl.Series
    """Each flow's family by its label, or null."""
    among: pl.Series
    """Marks the flows that count."""
    sees: Literal["old", "new"]

    def find(self) -> list[Change]:
        """The families, the hosts and then the patterns, each with the largest change first."""
        flows = self.paired.flows.with_columns(
            seen=pl.col(self.sees),
            kept=pl.col("new" if self.sees == "old" else "old"),
            family=self.family,
            counts=self.among,
        ).with_columns(changed=pl.col("seen") & ~pl.col("kept"))
        counted = flows.filter("counts")
        if not counted["changed"].any():
            return []
        found = [*self._families(counted), *_hosts(counted), *self._patterns(flows)]
        return found or _all_flows(counted)

    def _families(self, flows: pl.DataFrame) -> list[Change]:
        """A labelled family counts however small it is, and also if it only fades."""
        has_faded = _IS_BEYOND_CHANCE & (_LEAST_FAMILY_SHARE * pl.col("flows") <= _FALL)
        labelled = _counted(flows.filter(pl.col("family") != BENIGN), pl.col("family"))
        guess = pl.col(f"{self.sees}_family").cast(pl.String) + " (as the model names it)"
        guessed = _counted(flows.filter(pl.col("family").is_null()), guess)
        found = [labelled.filter(_IS_HALVED | has_faded), guessed.filter(_IS_GONE)]
        return _listed("family", pl.concat(found))

    def _patterns(self, flows: pl.DataFrame) -> list[Change]:
        """Conditions that tell the changed flows from the rest, with counts from the sample."""
        sample = flows[self.paired.sample["position"]].hstack(self.paired.sample)
        features = sample["features"].struct.unnest()
        is_changed = (sample["changed"] & sample["counts"]).to_numpy()
        is_other = ~sample["changed"].to_numpy()
        if is_changed.sum() < _FEWEST_ALERTS or not is_other.any():
            return []
        bins = Bins.learn(Encoder.fit(features, novelty=True), features)
        codes, free = bins.encode(features), np.flatnonzero(sample["counts"])
        groups = []
        for match in find_patterns(codes[is_changed], codes[is_other], bins.is_category):
            rows = matching(match.pattern, codes, free)
            free = np.setdiff1d(free, rows, assume_unique=True)
            groups.append(_counted(sample[rows], pl.lit(in_words(match.pattern, bins))))
        return _listed("pattern", pl.concat(groups).filter(_IS_GONE)) if groups else []


_FALL = pl.col("seen") - pl.col("kept")
_IS_HALVED = (_FALL > 0) & (2 * pl.col("kept") <= pl.col("seen"))
_IS_BEYOND_CHANCE = _STANDARD_ERRORS * pl.col("differing").sqrt() <= _FALL  # McNemar's test.
_ENOUGH = pl.when(pl.col("shift") >= 1).then(_FEWEST_ALERTS).otherwise(_FEWEST_NEAR_THRESHOLD)
_IS_GONE = _IS_HALVED & (_FALL >= _ENOUGH)


def _all_flows(flows: pl.DataFrame) -> list[Change]:
    """A model can lose most of its alerts a few at a time, so that no one group stands out."""
    whole = _counted(flows, pl.lit("all flows"))
    return _listed("pattern", whole.filter(_IS_HALVED & _IS_BEYOND_CHANCE))


def _hosts(flows: pl.DataFrame) -> list[Change]:
    """Sources as a whole; else one of their ports, which their other alerts would mask; and then
    the destinations of what is left, as when a flood has many sources."""
    source, destination, port = pl.col("source"), pl.col("destination"), pl.col("port")
    at_port = pl.format(" port {}", port).fill_null("")
    found = []
    for keys, name in (
        ([source], source.cast(pl.String)),
        ([source, port], pl.format("{} to port {}", source, port)),
        ([destination, port], pl.format("any source to {}{}", destination, at_port)),
    ):
        alerting = pl.col("changed").sum().over(keys) >= _FEWEST_ALERTS
        found.append(_counted(flows.filter(alerting), name).filter(_IS_GONE))
        if found[-1].height:
            flows = flows.filter(~name.is_in(found[-1]["name"].implode()).fill_null(False))
    return _listed("host", pl.concat(found))


def _counted(flows: pl.DataFrame, name: pl.Expr) -> pl.DataFrame:
    """The flows and alerts of each group that has a `name`."""
    weight = pl.col("weight") if "weight" in flows else pl.repeat(1.0, pl.len())

    def total(marks: pl.Expr) -> pl.Expr:
        return weight.filter(marks).sum().round().cast(pl.Int64)

    def shared(column: str) -> pl.Expr:
        values = pl.col(column).filter("changed")
        return pl.when(values.n_unique() == 1).then(values.first()).alias(column)

    groups = flows.with_columns(name=name).drop_nulls("name").group_by("name")
    return groups.agg(
        *map(shared, ("source", "destination", "port")),
        flows=total(pl.col("counts")),
        old_alerts=total(pl.col("old")),
        new_alerts=total(pl.col("new")),
        seen=total(pl.col("seen")),
        kept=total(pl.col("kept")),
        shift=pl.col("shift").filter("changed").median(),
        differing=total(pl.col("old") != pl.col("new")),
    )


def _listed(kind: Literal["host", "pattern", "family"], groups: pl.DataFrame) -> list[Change]:
    ordered = groups.sort(-_FALL, "name").drop("seen", "kept", "differing", "shift")
    return [Change(kind, **group) for group in ordered.iter_rows(named=True)]
