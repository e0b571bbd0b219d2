"""Two models' alerts on the same flows, from one reading."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from fortinids.errors import InputError, listing
from fortinids.flows import NUMBER_OF_ROW, FlowReader, Flows, Schema, Sources
from fortinids.flows.dialects import DIALECTS
from fortinids.internal.arrays import Mask, Scores
from fortinids.model import Model

_SAMPLE_FLOWS = 20_000
_ALERTS = "old", "new"


@dataclass(frozen=True)
class PairedAlerts:
    """What an old and a new model made of each flow."""

    flows: pl.DataFrame
    """For each flow: its hosts and `port`, whether the `old` and the `new` model alert, the
    family that each names (`old_family`, `new_family`), and the `shift` between their scores. A
    shift of 1 is the distance from a model's threshold to its typical flow without an alert."""
    sample: pl.DataFrame
    """The `position` in `flows` and the `features` of some flows of each of the four outcomes. Each
    has the `weight` of as many flows as it stands for."""

    @classmethod
    def of(
        cls, old: Model, new: Model, reader: FlowReader, flows: Sources, rng: np.random.Generator
    ) -> Self:
        """Score flows, whose `reader` has the `schema_for_both` models."""
        ahead = {
            name: _scored_apart(model, flows)
            for name, model in zip(_ALERTS, (old, new), strict=True)
            if model.schema.verbatim
        }
        judged: list[pl.DataFrame] = []
        sample, start = pl.DataFrame(), 0
        for block in reader.blocks(flows):
            judged.append(_judged(old, new, block, ahead))
            candidates = judged[-1].select(
                *_ALERTS,
                position=start + pl.int_range(pl.len()),
                lot=rng.random(len(block)),
                features=block.features.to_struct(),
            )
            is_drawn = pl.col("lot").rank("ordinal").over(_ALERTS) <= _SAMPLE_FLOWS
            sample = pl.concat([sample, candidates]).filter(is_drawn)
            start += len(block)
        shift = (_in_own_units("old") - _in_own_units("new")).abs().fill_nan(np.inf)
        table = pl.concat(judged).with_columns(shift=shift).drop("old_margin", "new_margin")
        sample = sample.join(table.group_by(_ALERTS).len(), _ALERTS, maintain_order="left")
        weight = pl.col("len") / pl.len().over(_ALERTS)
        return cls(table, sample.select("position", "features", weight=weight))


def schema_for_both(old: Schema, new: Schema) -> Schema:
    """A schema with the columns of both models, each under one name.

    A model that was fitted elsewhere reads the flows in its own way, and asks nothing of this.
    """
    if old.verbatim or new.verbatim:
        return (old if new.verbatim else new).model_copy(update={"verbatim": False})
    dialect = DIALECTS[new.dialect]
    if old.dialect != new.dialect or len({old.units, new.units} - {None}) > 1:
        formats = [
            ", ".join(filter(None, [DIALECTS[s.dialect].title, s.units])) for s in (old, new)
        ]
        raise InputError(
            f"The old model reads {formats[0]}, and the new one {formats[1]}, so no file serves "
            "both. Compare models that were trained on one format."
        )
    numbers = {dialect.key(name): name for name in (*old.numbers, *new.numbers)}
    categories = {dialect.key(name): name for name in (*old.categories, *new.categories)}
    if unlike := [numbers[key] for key in numbers if key in categories]:
        raise InputError(
            f"One model reads {listing(unlike)} as numbers, and the other as text. Train both on "
            "files that are written alike."
        )
    labelled = new if new.benign else old
    return labelled.model_copy(
        update={
            "units": new.units or old.units,
            "numbers": tuple(numbers.values()),
            "categories": tuple(categories.values()),
            "roles": new.roles or old.roles,
        }
    )


def _scored_apart(model: Model, flows: Sources) -> Scores:
    """Scores by the number of the row. A record in which the model finds no flow gets no alert."""
    reader = FlowReader(model.schema)
    scored = [
        (b.identity[NUMBER_OF_ROW], model.suspicion(b.features)) for b in reader.blocks(flows)
    ]
    by_row = np.full(reader.next_row, model.threshold)
    for rows, scores in scored:
        by_row[rows] = scores
    return by_row


def _judged(old: Model, new: Model, block: Flows, ahead: dict[str, Scores]) -> pl.DataFrame:
    table = block.connections.select(
        pl.col("source", "destination").cast(pl.Categorical),
        port=pl.when(pl.col("protocol").ne_missing("icmp")).then("destination_port"),
    ).to_dict()
    for name, model in zip(_ALERTS, (old, new), strict=True):
        if name in ahead:
            features, scores = block.features, ahead[name][block.identity[NUMBER_OF_ROW]]
        else:
            features = _under_own_names(block.features, model.schema)
            scores = model.suspicion(features)
        margins = scores - model.threshold
        table[name] = pl.Series(margins > 0)
        table[f"{name}_margin"] = pl.Series(margins, dtype=pl.Float32)
        table[f"{name}_family"] = _likeliest_family(model, features, margins > 0)
    return pl.DataFrame(table)


def _in_own_units(model: str) -> pl.Expr:
    """A model's margins, where 0 is its threshold and -1 its typical flow without an alert."""
    margin = pl.col(f"{model}_margin")
    return margin / margin.filter(~pl.col(model)).median().abs().fill_null(0)


def _under_own_names(features: pl.DataFrame, schema: Schema) -> pl.DataFrame:
    """Two releases of a sensor may spell one column differently."""
    key = DIALECTS[schema.dialect].key
    columns = {key(column.name): column for column in features}
    names = (*schema.numbers, *schema.categories)
    return pl.DataFrame([columns[key(name)].alias(name) for name in names])


def _likeliest_family(model: Model, features: pl.DataFrame, alerts: Mask) -> pl.Series:
    names = pl.repeat(None, len(alerts), dtype=pl.String, eager=True)
    if model.families and alerts.any():
        likely = model.families.likely(model.encoder.transform(features.filter(alerts)))
        names = names.scatter(np.flatnonzero(alerts), likely.list.first())
    return names.cast(pl.Categorical)
