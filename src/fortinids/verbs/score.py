"""Scoring flows with a trained model."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import overload

import polars as pl

from fortinids.flows import Account, Sources, paths_in, stream_flows
from fortinids.model import Model
from fortinids.outputs import PathLike, check_output
from fortinids.sheets import check_format, write_blocks
from fortinids.verbs.arguments import as_model


@dataclass(frozen=True)
class Scored:
    """What went into a file of scores."""

    rows: int
    alerts: int
    skipped: dict[str, int]
    """Rows that could not be scored, by reason."""


@overload
def score(model: Model | PathLike, flows: Sources, output: None = None) -> pl.DataFrame: ...
@overload
def score(model: Model | PathLike, flows: Sources, output: PathLike) -> Scored: ...
def score(
    model: Model | PathLike, flows: Sources, output: PathLike | None = None
) -> pl.DataFrame | Scored:
    """Score each flow, in input order.

    The columns are `row`, `score` (higher is more suspicious), `alert` (0 or 1), and then those
    that identify a flow. `row` counts the input's records from 0, so a damaged one leaves a gap.

    Without an `output`, the result is that table. With one (.csv, .parquet or .jsonl), the table
    is written block by block, in bounded memory, and the result is a count.
    """
    if output is not None:
        check_format(output)
        check_output(output, paths_in(flows) + ([] if isinstance(model, Model) else [model]))
    loaded, account, alerts = as_model(model), Account(), 0

    def blocks() -> Iterator[pl.DataFrame]:
        nonlocal alerts
        for numbers, features, identity in stream_flows(flows, loaded.schema, account):
            scores = loaded.suspicion(features)
            is_alert = scores > loaded.threshold
            alerts += int(is_alert.sum())
            own = pl.DataFrame({"row": numbers, "score": scores, "alert": is_alert.astype("int8")})
            yield own.hstack([c.alias(f"input {c.name}") if c.name in own else c for c in identity])

    if output is None:
        return pl.concat(blocks())
    write_blocks(output, blocks())
    return Scored(account.rows, alerts, dict(account.skipped))
