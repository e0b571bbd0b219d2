"""Scoring flows with a trained model."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal, get_args, overload

import polars as pl

from fortinids.flows import Sources, is_piped
from fortinids.io.outputs import STANDARD_OUTPUT, PathLike
from fortinids.io.writing import Format, chosen_format, file_format, print_blocks, write_blocks
from fortinids.model.explaining import in_one_line
from fortinids.model.loading import AnyModel, as_model
from fortinids.serving.arguments import check_serving
from fortinids.serving.live import LiveFlows, live_flows, one_log
from fortinids.serving.metrics import MetricsFile
from fortinids.serving.scoring import Scored, Scoring

ScoresFormat = Literal["csv", "parquet", "jsonl", "ecs"]


@overload
def score(
    model: AnyModel,
    flows: Sources,
    *,
    explain: bool = ...,
    alerts_only: bool = ...,
    columns: Sequence[str] = ...,
    metrics: PathLike | None = ...,
) -> pl.DataFrame: ...
@overload
def score(
    model: AnyModel,
    flows: Sources,
    output: PathLike,
    *,
    explain: bool = ...,
    alerts_only: bool = ...,
    columns: Sequence[str] = ...,
    format: ScoresFormat | None = ...,
    metrics: PathLike | None = ...,
    until: threading.Event | None = ...,
    state: PathLike | None = ...,
) -> Scored: ...
def score(
    model: AnyModel,
    flows: Sources,
    output: PathLike | None = None,
    *,
    explain: bool = False,
    alerts_only: bool = False,
    columns: Sequence[str] = (),
    format: ScoresFormat | None = None,
    metrics: PathLike | None = None,
    until: threading.Event | None = None,
    state: PathLike | None = None,
) -> pl.DataFrame | Scored:
    """Score each flow, in input order.

    Args:
        model: A model or its file. One that you fitted yourself is used as it is: see `Fitted`.
        flows: Files, folders, globs, data frames, or "-" for standard input.
        output: A .csv, .parquet or .jsonl file, or "-" for standard output.
        explain: Add the `reasons` for each alert.
        alerts_only: Leave out the flows that raise no alert. They are still counted.
        columns: The inputs of your own model, in order, if it does not name them.
        format: That of the output, if its name does not say. "ecs" gives JSON lines in the Elastic
            Common Schema.
        metrics: A file for Prometheus metrics, which is kept up to date while flows are read.
        until: Follow the one log in `flows` as it grows, adding to `output`, until this is set.
            With a file as output, each flow is written exactly once, across rotations, crashes
            and restarts.
        state: The folder that keeps the position in a followed log. By default, a hidden one
            beside the output.

    Returns:
        Without an `output`, the table of scores. With one, the table is written block by block,
        in bounded memory, and the result holds the counts.

        The columns are `row`, `score` (higher is more suspicious), `alert` (0 or 1), those that
        identify a flow, for alerts their likely `families` if the model knows any and their times
        `first_seen` and `last_seen`, then the destination `port`, the `protocol`, the id of the
        `model`, and `unreadable`, which names a flow's cells that could not be read. `row` counts
        the input's records from 0, so a skipped one leaves a gap.

    Example:
        >>> import fortinids
        >>> model = fortinids.train(fortinids.simulate(600), defences="none", options={"trees": 5})
        >>> scores = fortinids.score(model, fortinids.simulate(100, seed=1))
        >>> scores.height, scores.columns[:3]
        (100, ['row', 'score', 'alert'])
    """
    log = check_serving(flows, model, output=output, metrics=metrics, until=until, state=state)
    chosen = "csv" if output is None else chosen_format(output, format, get_args(ScoresFormat))
    scoring = Scoring(
        as_model(model, flows, columns, for_moves=False),
        explain=explain,
        alerts_only=alerts_only,
        ecs=chosen == "ecs",
        live=until is not None,
    )
    meter = MetricsFile(metrics, "score", scoring.model.id)
    if output is None:
        table = pl.concat(_blocks(scoring, flows, meter))
        meter.write(scoring.metrics())
        return table
    written = file_format(chosen)
    if log and until is not None:
        with live_flows(
            log,
            scoring.model.schema,
            until,
            name="score",
            output=output,
            format=written,
            state=state,
        ) as live:
            _write_live(live, scoring, written, meter)
            return replace(scoring.summary, missing_bytes=live.missing_bytes)
    blocks = _blocks(scoring, flows, meter)
    blocks = map(_flat, blocks) if written == "csv" else blocks
    if output == STANDARD_OUTPUT:
        print_blocks(blocks, written)
    else:
        write_blocks(output, blocks, written)
    meter.write(scoring.metrics())
    return scoring.summary


def follow(
    model: AnyModel,
    log: PathLike,
    *,
    explain: bool = False,
    until: threading.Event | None = None,
    state: PathLike | None = None,
) -> Iterator[pl.DataFrame]:
    """Score a log from its start, and then as it grows, through any rotation.

    Args:
        model: A model or its file. One that you fitted yourself is used as it is: see `Fitted`.
        log: The name under which the log is written. It is waited for if it does not exist yet.
        explain: Add the `reasons` for each alert.
        until: The iterator ends when this is set.
        state: A folder that keeps the position, so that a later call goes on from there. A table
            counts as handled once the next is asked for, so the last one may come again.

    Returns:
        An iterator of tables with the columns of `score`. It waits for each.

    Example:
        >>> import fortinids
        >>> model = fortinids.train(fortinids.simulate(600), defences="none", options={"trees": 5})
        >>> fortinids.simulate(100, seed=1).write_csv("live.csv")
        >>> next(fortinids.follow(model, "live.csv")).height
        100
    """
    scoring, path = (
        Scoring(as_model(model, log, for_moves=False), explain=explain, live=True),
        one_log(log),
    )
    stop = until or threading.Event()

    def tables() -> Iterator[pl.DataFrame]:
        with live_flows(path, scoring.model.schema, stop, name="score", state=state) as live:

            def checkpoint() -> None:
                if live.has_advanced:
                    live.commit()
                scoring.report_news()

            scoring.account = live.reader.account
            yield from map(scoring.scores, live.blocks(checkpoint))
            scoring.report()

    return tables()


def _blocks(scoring: Scoring, flows: Sources, meter: MetricsFile) -> Iterator[pl.DataFrame]:
    """The scores, with metrics along the way, since a pipe may never end."""
    may_never_end = is_piped(flows)
    for block in scoring.blocks(flows):
        yield block
        if may_never_end:
            meter.refresh(scoring.metrics)


def _write_live(live: LiveFlows, scoring: Scoring, written: Format, meter: MetricsFile) -> None:
    """Commit the scores of each chunk of the log together with its position."""
    tables: list[pl.DataFrame] = []

    def metrics() -> dict[str, Any]:
        return scoring.metrics() | {"missing_bytes_total": live.missing_bytes}

    def checkpoint() -> None:
        if tables or live.has_advanced:
            live.commit(pl.concat(tables) if tables else None)
            tables.clear()
        scoring.report_news()
        meter.refresh(metrics)

    scoring.account = live.reader.account
    for flows in live.blocks(checkpoint):
        table = scoring.scores(flows)
        tables.append(_as_before(_flat(table), live.columns) if written == "csv" else table)
    scoring.report()
    meter.write(metrics())


def _as_before(table: pl.DataFrame, columns: list[str]) -> pl.DataFrame:
    """The table with the identity columns of an earlier run, though the log's may have changed."""
    optional = {"families", "reasons"}
    if not columns or optional.intersection(columns) != optional.intersection(table.columns):
        return table
    return table.select(name if name in table else pl.lit(None).alias(name) for name in columns)


def _flat(block: pl.DataFrame) -> pl.DataFrame:
    """The table with its lists as text, since CSV has none."""
    lists = [name for name, kind in block.schema.items() if kind == pl.List]
    return block.with_columns(
        in_one_line(pl.col(name)) if name == "reasons" else pl.col(name).list.join("; ")
        for name in lists
    )
