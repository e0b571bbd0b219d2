"""Finding what deserves an analyst's look."""

import logging
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, get_args

import polars as pl

from fortinids.errors import InputError
from fortinids.flows import Account, FlowReader, Sources, is_piped
from fortinids.internal.display import Displayed
from fortinids.internal.prefetch import prefetch
from fortinids.internal.settings import Rate, checked
from fortinids.io.outputs import STANDARD_OUTPUT, PathLike, write_all, writing
from fortinids.io.writing import as_bytes, check_appendable, chosen_format, file_format, format_of
from fortinids.model import Model
from fortinids.model.baseline import DEFAULT_PER_DAY
from fortinids.model.loading import AnyModel, as_model
from fortinids.serving.arguments import check_serving
from fortinids.serving.ecs import incident_events
from fortinids.serving.incidents import INCIDENT, Engine, Incidents, Rules, State
from fortinids.serving.incidents.activity import activity
from fortinids.serving.incidents.announcer import Announcer
from fortinids.serving.incidents.feeding import ScoredBlock
from fortinids.serving.incidents.measures import KINDS
from fortinids.serving.live import LiveFlows, live_flows
from fortinids.serving.metrics import MetricsFile, last_time, reading_metrics

IncidentsFormat = Literal["csv", "parquet", "jsonl", "ecs", "html"]

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class Found(Displayed, Incidents):
    """Incidents, and what they were found in."""

    rows: int
    skipped: dict[str, int]
    """Rows that could not be judged, by reason."""
    announced: int = 0
    """The lines that were written for a followed log."""
    late: int = 0
    """The flows of a followed log that came too late to be judged as in a file."""
    missing_bytes: int = 0
    """How much of a followed log is known to have been lost before it could be read."""

    def _shown(self) -> dict[str, Any]:
        main = "rank", "score", "alert", "kind", "source", "destination", "port", "flows", "reasons"
        counts = {"rows": self.rows, "alerts": int(self.table["alert"].sum())}
        tables = {"table": self.table.select(main), "hidden": self.hidden, "skipped": self.skipped}
        return counts | tables


def incidents(
    model: AnyModel,
    flows: Sources,
    output: PathLike | None = None,
    *,
    per_day: float = DEFAULT_PER_DAY,
    allow: PathLike | Iterable[str] | None = None,
    members: PathLike | None = None,
    near_misses: bool = False,
    columns: Sequence[str] = (),
    format: IncidentsFormat | None = None,
    metrics: PathLike | None = None,
    until: threading.Event | None = None,
    state: PathLike | None = None,
) -> Found:
    """Group flows into incidents, such as scans, floods and beacons, most suspicious first.

    Args:
        model: A model, or its file. It holds the baseline that hosts are judged against.
        flows: Files, folders, globs, data frames, or "-" for standard input, in any order.
        output: A .csv, .parquet, .jsonl or .html file, or "-" for standard output.
        per_day: About how many incidents a day like the baseline's should give. That sets the
            threshold, and all that passes it is listed.
        allow: A file of rules for what to hide, or a list such as ["source=192.0.2.7 port=123"].
        members: A file for the `row` of each flow in an incident, with its `rank` and `id`.
        near_misses: Also list what falls a little short of the threshold, with `alert` 0.
        columns: The inputs of your own model, in order, if it does not name them.
        format: That of the output, if its name does not say. "ecs" gives JSON lines in the Elastic
            Common Schema.
        metrics: A file for Prometheus metrics.
        until: Follow the one log in `flows` as it grows, until this is set or standard input ends.
            An incident is added to `output` when it is new or has grown markedly, without a rank.
            `members` is kept up to date for the incidents of the last week.
        state: The folder that keeps the position in a followed log, its recent flows and its
            incidents. By default, a hidden one beside the output.

    Returns:
        The `table` of incidents, their `members`, and how many each rule has `hidden`. For a
        followed log, those of the last week.
    """
    per_day = checked("per_day", per_day, Rate)
    followed = check_serving(
        flows,
        model,
        allow,
        output=output,
        members=members,
        metrics=metrics,
        until=until,
        state=state,
    )
    chosen = "csv" if output is None else chosen_format(output, format, get_args(IncidentsFormat))
    _check_formats(output, chosen, members)
    rules = Rules.read(allow)
    loaded = as_model(model, flows, columns, for_moves=False)
    meter = MetricsFile(metrics, "incidents", loaded.id)

    def engine_with(saved: State) -> Engine:
        return Engine(
            loaded.baseline,
            patterns=loaded.patterns,
            per_day=per_day,
            rules=rules,
            near_misses=near_misses,
            model=loaded.id,
            state=saved,
        )

    if followed and until is not None:
        _check_can_follow(loaded, chosen, near_misses)
        with live_flows(
            followed,
            loaded.schema,
            until,
            name="incidents",
            output=output,
            format=file_format(chosen),
            state=state,
        ) as live:
            engine = engine_with(State.from_bytes(live.saved, f"The state for {output}"))
            return _follow(
                engine, loaded, live, lambda table: _as_output(table, chosen), members, meter
            )

    engine = engine_with(State())
    found, account, last_flow = _find(engine, loaded, flows)
    contents = {} if members is None else {members: _members_file(found, members)}
    if output is not None and chosen == "html":
        contents[output] = _page(engine, found, account, loaded)
    elif output is not None:
        table = _as_output(found.table, chosen)
        contents[output] = as_bytes(table, file_format(chosen), for_people=True)
    _write(contents)
    meter.write(reading_metrics(account, last_flow) | _incident_metrics(found))
    return found


def _check_formats(output: PathLike | None, chosen: str, members: PathLike | None) -> None:
    if members is not None:
        format_of(members)
    if output == STANDARD_OUTPUT:
        check_appendable(file_format(chosen))


def _check_can_follow(model: Model, chosen: str, near_misses: bool) -> None:
    if chosen == "html":
        raise InputError("A page cannot be written as it comes. Write .csv or .jsonl.")
    if near_misses:
        raise InputError("A followed log gives no near misses. Leave out --near-misses.")
    if model.baseline is None and model.patterns is None:
        raise InputError(
            "The model has no baseline, and a followed log cannot be its own. Train a model on "
            "earlier flows, or leave out --follow."
        )
    if model.baseline is None:
        log.warning(
            "The model has no baseline of host behaviour, so only new patterns are announced. For "
            "scans, floods and beacons, train a model on flows that have times and addresses."
        )


def _find(engine: Engine, model: Model, flows: Sources) -> tuple[Found, Account, float | None]:
    """The incidents of whole files, the account of their rows, and the time of the last."""
    reader, last_flow = FlowReader(model.schema), None
    scored = (ScoredBlock.of(model, block) for block in reader.blocks(flows))
    # A user's model may depend on its thread, as scikit-learn's settings do.
    for block in scored if is_piped(flows) or model.schema.verbatim else prefetch(scored):
        engine.feed(*block)
        last_flow = last_time(block.connections) or last_flow
    account, state = reader.account, engine.state
    has_hosts = state.unplaced < state.flows
    if not has_hosts and model.patterns is None:
        raise InputError(
            f"{account.source} has no flow with a time, a source and a destination, and the model "
            "has no baseline for new patterns. Train a new one, or use `fortinids score`."
        )
    skipped = state.unplaced if has_hosts else 0
    account.skipped["no time or address"] += skipped
    account.report()
    if has_hosts and model.baseline is None:
        log.warning(
            "The model has no baseline of host behaviour, so %s is judged against itself. For "
            "better incidents, train a model on earlier flows that have times and addresses.",
            account.source,
        )
    rows = state.flows - skipped
    found = Found(**vars(engine.incidents()), rows=rows, skipped=dict(+account.skipped))
    return found, account, last_flow


def _follow(
    engine: Engine,
    model: Model,
    live: LiveFlows,
    as_output: Callable[[pl.DataFrame], pl.DataFrame],
    members: PathLike | None,
    meter: MetricsFile,
) -> Found:
    announcer, account = Announcer(engine, model, live, as_output), live.reader.account
    current = Incidents.of(INCIDENT.to_frame(), 0, None)

    def after_commit() -> None:
        nonlocal current
        if members is not None or meter.path is not None or live.is_ending:
            current = engine.incidents()
            current = replace(
                current, table=current.table.with_columns(rank=pl.lit(None, pl.Int64))
            )
        if members is not None:
            _write({members: _members_file(current, members)})

    def metrics() -> dict[str, Any]:
        own = {
            "announcements_total": announcer.announced,
            "late_flows_total": announcer.late,
            "missing_bytes_total": live.missing_bytes,
        }
        return reading_metrics(account, announcer.last_flow) | _incident_metrics(current) | own

    announcer.run(after_commit, meanwhile=lambda: meter.refresh(metrics))
    meter.write(metrics())
    return Found(
        **vars(current),
        rows=account.rows - account.skipped["no time or address"],
        skipped=dict(+account.skipped),
        announced=announcer.announced,
        late=announcer.late,
        missing_bytes=live.missing_bytes,
    )


def _incident_metrics(found: Incidents) -> dict[str, Any]:
    kinds = found.table.filter(alert=1)["kind"].value_counts().rows()
    return {"incidents": dict.fromkeys(KINDS, 0) | dict(kinds), "hidden_incidents": found.hidden}


def _as_output(table: pl.DataFrame, chosen: str) -> pl.DataFrame:
    if chosen == "csv":  # It has no lists.
        return table.with_columns(pl.col("reasons").list.join(" | "))
    return incident_events(table) if chosen == "ecs" else table


def _members_file(found: Incidents, path: PathLike) -> bytes:
    return as_bytes(found.members, format_of(path), for_people=True)


def _page(engine: Engine, found: Found, account: Account, model: Model) -> bytes:
    # Imported here, because the report loads a plotting library that other formats do not need.
    from fortinids.report.incidents_page import incidents_page

    active = activity(engine, found)
    page = incidents_page(found, active, source=account.source, flows=found.rows, model=model.id)
    return page.encode()


def _write(contents: dict[PathLike, bytes]) -> None:
    """Replace the files together, so that the members' ranks are always those of the output."""
    write_all({Path(path): text for path, text in contents.items() if path != STANDARD_OUTPUT})
    if STANDARD_OUTPUT in contents:
        with writing("standard output"):
            sys.stdout.buffer.write(contents[STANDARD_OUTPUT])
            sys.stdout.buffer.flush()
