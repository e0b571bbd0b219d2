from typing import Annotated

from cyclopts import Parameter

import fortinids
from fortinids.cli import summary
from fortinids.cli.options import (
    USUAL_MODEL,
    USUAL_READING,
    Cluster,
    Folder,
    Json,
    ModelOptions,
    Reading,
    Seed,
    Seeds,
    Workers,
)
from fortinids.cli.terminal import trial_progress
from fortinids.studies.spec import preset_names

Data = Annotated[
    list[str] | None,
    Parameter(
        consume_multiple=True,
        help="Flow files, folders or globs. Default: the datasets that the spec names.",
    ),
]
Datasets = Annotated[
    list[str] | None,
    Parameter(name="--dataset", help="NAME=FILES: one of several datasets. Repeat for each."),
]


def study(
    spec: Annotated[str, Parameter(help=f"A TOML file, or a preset: {', '.join(preset_names())}.")],
    /,
    *,
    output: Folder,
    data: Data = None,
    datasets: Datasets = None,
    test: summary.Test = None,
    model: summary.Model = None,
    refit: summary.Refit = False,
    seeds: Seeds = None,
    workers: Workers = None,
    cluster: Cluster = None,
    seed: Seed = 0,
    as_json: Json = False,
    reading: Reading = USUAL_READING,
    options: ModelOptions = USUAL_MODEL,
) -> None:
    with trial_progress() as progress:
        outcome = fortinids.study(
            spec,
            _named(datasets, data) if datasets else data,
            output,
            test=test,
            model=summary.own_model(model, options),
            refit=refit,
            seeds=seeds,
            workers=workers,
            cluster=cluster,
            seed=seed,
            progress=progress,
            **vars(reading),
        )
    summary.show(outcome, as_json)


def _named(datasets: list[str], data: list[str] | None) -> dict[str, list[str]]:
    """The files of each dataset. A name that is given again gets more files."""
    if data:
        raise fortinids.InputError("Give the flows either with --data or with --dataset.")
    named: dict[str, list[str]] = {}
    for given in datasets:
        name, _, files = given.partition("=")
        if not name or not files:
            raise fortinids.InputError(f"--dataset cannot be {given!r}. Write NAME=FILES.")
        named.setdefault(name, []).append(files)
    return named
