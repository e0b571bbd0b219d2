from typing import Annotated

from cyclopts import Parameter

import fortinids
from fortinids.cli import verdict
from fortinids.cli.options import USUAL_READING, Files, Folder, Json, Reading, Seed, Seeds, Workers
from fortinids.cli.terminal import trial_progress
from fortinids.studies.spec import preset_names


def study(
    spec: Annotated[str, Parameter(help=f"A TOML file, or a preset: {', '.join(preset_names())}.")],
    /,
    *,
    data: Annotated[Files, Parameter(consume_multiple=True)],
    output: Folder,
    seeds: Seeds = None,
    workers: Workers = None,
    seed: Seed = 0,
    as_json: Json = False,
    reading: Reading = USUAL_READING,
) -> None:
    with trial_progress() as progress:
        outcome = fortinids.study(
            spec,
            data,
            output,
            seeds=seeds,
            workers=workers,
            seed=seed,
            progress=progress,
            **vars(reading),
        )
    verdict.show(outcome, as_json)
