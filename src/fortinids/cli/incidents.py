import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import fortinids
from fortinids.api.incidents import Found, IncidentsFormat
from fortinids.cli.options import USUAL_MODEL, Json, ModelFile, ModelOptions
from fortinids.cli.progress import reading_progress
from fortinids.cli.score import FORMAT, Files, Follow, Metrics, State
from fortinids.cli.terminal import say, say_json, until_signalled
from fortinids.internal.text import counted, printable
from fortinids.io.outputs import STANDARD_OUTPUT
from fortinids.model.baseline import DEFAULT_PER_DAY

_SHOWN = 10

Output = Annotated[
    str | None,
    Parameter(alias="-o", help="A .csv, .parquet, .jsonl or .html file, or - for standard output."),
]
PerDay = Annotated[
    float,
    Parameter(help="How many incidents an ordinary day should give. It is no quota, and no cap."),
]
Allow = Annotated[
    Path | None,
    Parameter(help="A file of what to hide, a rule a line: source=192.0.2.0/24 kind=port-scan"),
]
Members = Annotated[
    Path | None, Parameter(help="A file for the row of each flow in an incident, with its rank.")
]
NearMisses = Annotated[
    bool, Parameter(help="Also list what falls a little short of the threshold, with alert 0.")
]


def incidents(
    model: ModelFile,
    files: Files,
    /,
    *,
    output: Output = None,
    written: Annotated[IncidentsFormat | None, FORMAT] = None,
    per_day: PerDay = DEFAULT_PER_DAY,
    allow: Allow = None,
    members: Members = None,
    near_misses: NearMisses = False,
    follow: Follow = False,
    state: State = None,
    metrics: Metrics = None,
    as_json: Json = False,
    own: ModelOptions = USUAL_MODEL,
) -> None:
    if (written or follow) and output is None:
        output = STANDARD_OUTPUT
    if as_json and output == STANDARD_OUTPUT:
        raise fortinids.InputError(
            "--json and the incidents cannot share standard output. Add -o FILE."
        )
    with (
        until_signalled() if follow else nullcontext() as stop,
        reading_progress("Reading flows", "Ranking incidents", output=output, is_endless=follow),
    ):
        found = fortinids.incidents(
            own.applied(model, output, members, metrics),
            files,
            output,
            per_day=per_day,
            allow=allow,
            members=members,
            near_misses=near_misses,
            format=written,
            metrics=metrics,
            until=stop,
            state=state,
        )
    outcome = _outcome(found, follow)
    if as_json:
        say_json(_summary(found, follow))
    elif output == STANDARD_OUTPUT:
        print(printable(outcome), file=sys.stderr)
    else:
        if not follow:
            _show(found, _SHOWN if output else found.table.height)
        say(outcome + (f"\nIncidents: {output}" if output else ""), wrap=False)


def _summary(found: Found, is_live: bool) -> dict[str, object]:
    live = {name: getattr(found, name) for name in ("announced", "late", "missing_bytes")}
    return {
        "rows": found.rows,
        "incidents": int(found.table["alert"].sum()),
        "kinds": dict(found.table.filter(alert=1)["kind"].value_counts().sort("kind").rows()),
        "threshold": found.threshold,
        "hidden": found.hidden,
        "skipped": found.skipped,
        **(live if is_live else {}),
    }


def _outcome(found: Found, is_live: bool) -> str:
    count = int(found.table["alert"].sum())
    lines = [f"Found {counted(count, 'incident')} in {counted(found.rows, 'flow')}."]
    if is_live:
        lines = [
            f"Read {counted(found.rows, 'flow')}, and wrote {counted(found.announced, 'line')}. "
            f"The last week has {counted(count, 'incident')}."
        ]
    if found.missing_bytes:
        lines.append(f"At least {counted(found.missing_bytes, 'byte')} of the log went missing.")
    lines += [f"Hid {counted(n, 'incident')} by: {rule}" for rule, n in found.hidden.items()]
    return "\n".join(lines)


def _show(found: Found, most: int) -> None:
    for incident in found.table.head(most).iter_rows(named=True):
        source, destination = (incident[side] or "several" for side in ("source", "destination"))
        short = "" if incident["alert"] else ", a near miss"
        since, service = incident["first_seen"], (incident["protocol"], incident["port"])
        if named := "/".join(str(part) for part in service if part is not None):
            destination += f" ({named})"
        say(
            f"{incident['rank']}. {incident['kind']}"
            + (f": {source} -> {destination}, from {since:%Y-%m-%d %H:%M} UTC, " if since else ", ")
            + f"score {incident['score']:z.2f}{short}",
            "bold",
            wrap=False,
        )
        say(f"   {incident['reasons'][0]}", wrap=False)
    if found.table.height > most:
        say(f"... and {found.table.height - most:,} more in the file.")
    if found.table.height:
        say()
