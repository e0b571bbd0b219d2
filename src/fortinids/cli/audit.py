from typing import Annotated

from cyclopts import Parameter

import fortinids
from fortinids.cli import DONE, GATE_FAILED, verdict
from fortinids.cli.options import USUAL_READING, Files, Folder, Json, Reading, Seed, Seeds, Workers
from fortinids.cli.terminal import trial_progress

Require = Annotated[
    list[str] | None,
    Parameter(
        help="A condition on the recommended model, such as 'robust_recall>=0.95'. If one fails, "
        "the exit status is 1. Repeat for several."
    ),
]


def audit(
    files: Files,
    /,
    *,
    output: Folder,
    require: Require = None,
    seeds: Seeds = None,
    workers: Workers = None,
    seed: Seed = 0,
    as_json: Json = False,
    reading: Reading = USUAL_READING,
) -> int:
    with trial_progress() as progress:
        outcome = fortinids.audit(
            files,
            output,
            require=require or (),
            seeds=seeds,
            workers=workers,
            seed=seed,
            progress=progress,
            **vars(reading),
        )
    verdict.show(outcome, as_json)
    return DONE if outcome.passed else GATE_FAILED
