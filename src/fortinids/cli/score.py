from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import fortinids
from fortinids.cli.options import Files, Json, ModelFile
from fortinids.cli.terminal import say, say_json
from fortinids.text import counted, percent

Output = Annotated[Path, Parameter(alias="-o", help="A .csv, .parquet or .jsonl file to write.")]


def score(model: ModelFile, files: Files, /, *, output: Output, as_json: Json = False) -> None:
    scored = fortinids.score(model, files, output)
    if as_json:
        say_json(scored)
        return
    alerts = f"{counted(scored.alerts, 'alert')} ({percent(scored.alerts / scored.rows)})"
    say(f"Scored {counted(scored.rows, 'flow')}: {alerts}.")
    say(f"Scores: {output}", wrap=False)
