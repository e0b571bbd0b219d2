"""Running a grid of trials, and reporting on it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from fortinids.flows import Sources, read_flows
from fortinids.outputs import PathLike
from fortinids.studies.grid import expand
from fortinids.studies.runner import Progress
from fortinids.verbs.campaign import REPORT, Campaign


@dataclass(frozen=True)
class Study:
    folder: Path
    results: pl.DataFrame
    """A row for each trial and evasion, as in `results.parquet`."""
    summary: dict[str, Any]
    """As in `summary.json`."""

    @property
    def report(self) -> Path:
        return self.folder / REPORT


def study(
    spec: PathLike | Mapping[str, Any],
    data: Sources,
    output: PathLike,
    *,
    seeds: int | None = None,
    workers: int | None = None,
    label: str | None = None,
    benign: str | Collection[str] = (),
    ignore: str | Collection[str] = (),
    seed: int = 0,
    progress: Progress | None = None,
) -> Study:
    """Run every trial of a spec, and write the report, summary, results and tables to `output`.

    Trials that an earlier run finished there are not run again.

    Args:
        spec: A preset's name, a TOML file, or a dictionary of that shape.
        data: Files, folders, globs or data frames, all of one format.
        output: A folder.
        seeds: How many seeds to run, if not the spec's number.
        workers: How many processes to run. By default, one for each core.
        label: The column of labels, if it has no usual name.
        benign: The labels that mean benign, if they are not the usual ones.
        ignore: Columns that must not become features.
        seed: The first seed.
        progress: Called with the number of trials finished, and the number in all.
    """
    campaign = Campaign.plan(spec, data, output, seed=seed, seeds=seeds, workers=workers)
    flows = read_flows(data, label=label, benign=benign, ignore=ignore)
    entries = expand(campaign.spec, campaign.seed, flows)
    with campaign.running(flows, progress) as runner:
        results = runner.results(entries)
        return Study(campaign.folder, results, campaign.publish(flows, results))
