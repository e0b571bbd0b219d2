from typing import Annotated, Literal

from cyclopts import Parameter

import fortinids
from fortinids.cli import DONE, GATE_FAILED, summary
from fortinids.cli.options import (
    USUAL_MODEL,
    USUAL_READING,
    AttackerFile,
    Budget,
    Cluster,
    Files,
    Folder,
    Json,
    ModelOptions,
    Reading,
    Seed,
    Seeds,
    Trusted,
    Unlabelled,
    Workers,
    key_values,
)
from fortinids.cli.terminal import trial_progress

Require = Annotated[
    list[str] | None,
    Parameter(
        help="A condition such as 'proved_recall>=0.95', on your --model if you give one, and "
        "otherwise on the recommended model. If one fails, the exit status is 1. Repeat for "
        "several."
    ),
]
Attacks = Annotated[
    list[str] | None,
    Parameter(
        consume_multiple=True,
        help="Known attack flows. Without them, an audit of unlabelled flows uses simulated ones.",
    ),
]
Split = Annotated[
    Literal["random", "time", "host"],
    Parameter(help="Test on random flows, on the latest ones, or on those of other hosts."),
]


def audit(
    files: Files,
    /,
    *,
    output: Folder,
    require: Require = None,
    unlabelled: Unlabelled = False,
    attacks: Attacks = None,
    trusted: Trusted = None,
    test: summary.Test = None,
    model: summary.Model = None,
    refit: summary.Refit = False,
    split: Split = "random",
    attacker: AttackerFile = None,
    budget: Budget = None,
    seeds: Seeds = None,
    workers: Workers = None,
    cluster: Cluster = None,
    seed: Seed = 0,
    as_json: Json = False,
    reading: Reading = USUAL_READING,
    options: ModelOptions = USUAL_MODEL,
) -> int:
    with trial_progress() as progress:
        outcome = fortinids.audit(
            files,
            output,
            require=require or (),
            unlabelled=unlabelled,
            attacks=attacks,
            trusted=trusted,
            test=test,
            model=summary.own_model(model, options),
            refit=refit,
            split=split,
            attacker=attacker,
            budget=key_values("--budget", budget),
            seeds=seeds,
            workers=workers,
            cluster=cluster,
            seed=seed,
            progress=progress,
            **vars(reading),
        )
    summary.show(outcome, as_json)
    return DONE if outcome.passed else GATE_FAILED
