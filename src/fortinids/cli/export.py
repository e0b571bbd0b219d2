from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import fortinids
from fortinids.cli.options import Json
from fortinids.cli.terminal import say, say_json, say_table
from fortinids.internal.text import counted

OwnModel = Annotated[Path, Parameter(help="A model file, from `train` or `audit`.")]
Output = Annotated[Path, Parameter(alias="-o", help="The .onnx file to write.")]


def export(model: OwnModel, /, *, output: Output, as_json: Json = False) -> None:
    result = fortinids.export(model, output)
    if as_json:
        say_json(result)
        return
    say(
        f"Wrote {result.file} ({result.detector}, {result.bytes / 1e3:,.0f} kB).",
        "bold",
        wrap=False,
    )
    rows = []
    for kind in "float32", "string":
        if names := [name for name, found in result.inputs.items() if found == kind]:
            rows.append((counted(len(names), f"{kind} input"), ", ".join(names)))
    alert = f"alert (int64): 1 where the score is above {result.threshold:.4g}"
    say_table([], [*rows, ("2 outputs", f"score (float64)\n{alert}")], texts=2)
    say("Each input has the shape (rows, 1). Give NaN or an empty string for an empty cell.")
