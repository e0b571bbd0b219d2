"""`fortinids score`."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import fortinids
from fortinids.api.score import ScoresFormat
from fortinids.cli.options import USUAL_MODEL, Json, ModelFile, ModelOptions
from fortinids.cli.progress import reading_progress
from fortinids.cli.terminal import say, say_json, until_signalled
from fortinids.detectors.trees.walking import delaying_the_kernel
from fortinids.flows import paths_in
from fortinids.internal.text import counted, percent
from fortinids.io.outputs import STANDARD_OUTPUT

_SHORT_BYTES = 2**25

Files = Annotated[
    list[str], Parameter(help="Flow files, folders or globs, or - for standard input.")
]
Output = Annotated[
    str,
    Parameter(alias="-o", help="A .csv, .parquet or .jsonl file, or - for standard output."),
]
FORMAT = Parameter(
    name="--format", help="If the name does not say. ecs is JSON lines for Elasticsearch."
)
AlertsOnly = Annotated[bool, Parameter(help="Leave out the flows that raise no alert.")]
Metrics = Annotated[
    Path | None, Parameter(help="A .prom file for Prometheus metrics, for node_exporter to read.")
]
Explain = Annotated[bool, Parameter(help="Give each alert its top features.")]
Follow = Annotated[
    bool, Parameter(help="Keep reading the log as it grows, and add to the output, until Ctrl-C.")
]
State = Annotated[
    Path | None,
    Parameter(help="A folder for what --follow remembers. Default: beside the output."),
]


def score(
    model: ModelFile,
    files: Files,
    /,
    *,
    output: Output = STANDARD_OUTPUT,
    written: Annotated[ScoresFormat | None, FORMAT] = None,
    explain: Explain = False,
    alerts_only: AlertsOnly = False,
    follow: Follow = False,
    state: State = None,
    metrics: Metrics = None,
    as_json: Json = False,
    own: ModelOptions = USUAL_MODEL,
) -> None:
    if as_json and output == STANDARD_OUTPUT:
        raise fortinids.InputError(
            "--json and the scores cannot share standard output. Add -o FILE."
        )
    with (
        until_signalled() if follow else nullcontext() as stop,
        nullcontext() if follow or _are_long(files) else delaying_the_kernel(),
        reading_progress("Scoring", "Scoring", output=output, is_endless=follow),
    ):
        scored = fortinids.score(
            own.applied(model, output, metrics),
            files,
            output,
            explain=explain,
            alerts_only=alerts_only,
            format=written,
            metrics=metrics,
            until=stop,
            state=state,
        )
    share = f" ({percent(scored.alerts / scored.rows)})" if scored.rows else ""
    outcome = f"Scored {counted(scored.rows, 'flow')}: {counted(scored.alerts, 'alert')}{share}."
    if cells := sum(scored.unreadable.values()):
        outcome += f" {counted(cells, 'cell')} could not be read: see the column `unreadable`."
    if scored.missing_bytes:
        outcome += f" At least {counted(scored.missing_bytes, 'byte')} of the log went missing."
    if as_json:
        say_json(scored)
    elif output == STANDARD_OUTPUT:
        print(outcome, file=sys.stderr)
    else:
        say(f"{outcome}\nScores: {output}", wrap=False)


def _are_long(files: list[str]) -> bool:
    return sum(path.stat().st_size for path in paths_in(files)) > _SHORT_BYTES
