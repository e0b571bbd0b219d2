"""Running a grid of trials, and reporting on it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, Unpack

import polars as pl
import polars.selectors as cs
from pydantic import TypeAdapter, ValidationError

from fortinids.errors import InputError, explain
from fortinids.flows import Reading, Sources
from fortinids.internal.display import Displayed
from fortinids.io.outputs import PathLike
from fortinids.model.loading import AnyModel
from fortinids.studies.datasets import Data, Dataset, read_pairs
from fortinids.studies.fitted import FittedModel, given_model
from fortinids.studies.folder import REPORT, RESULTS, SUMMARY
from fortinids.studies.grid import expand
from fortinids.studies.run import Run
from fortinids.studies.runner import Progress
from fortinids.studies.spec import Spec
from fortinids.studies.store import FORMAT_VERSION

_OPTIONAL_KEYS = "dataset", "test_dataset", "left_out_family"
_MAIN_COLUMNS = "detector", "poison", "defence", "control", "evasion", "seed", "recall", "fpr", "f1"


@dataclass(frozen=True, repr=False)
class Study(Displayed):
    """A finished study: its folder, and what that holds."""

    folder: Path
    results: pl.DataFrame
    """A row for each trial and evasion, as in `results.parquet`."""
    summary: dict[str, Any]
    """As in `summary.json`."""

    @property
    def report(self) -> Path:
        return self.folder / REPORT

    def _shown(self) -> dict[str, Any]:
        headline = self.summary["verdict"]["headline"]
        keys = self.results.select(cs.by_name(_OPTIONAL_KEYS, require_all=False))
        shown = [*(key.name for key in keys if key.count()), *_MAIN_COLUMNS]
        return {"verdict": headline, "report": self.report, "results": self.results.select(shown)}

    @classmethod
    def open(cls, folder: PathLike) -> Self:
        """Read what a study or an audit wrote."""
        try:
            summary = json.loads(Path(folder, SUMMARY).read_bytes())
            version = summary["format_version"]
            results = (
                pl.read_parquet(Path(folder, RESULTS), glob=False)
                if version == FORMAT_VERSION
                else None
            )
        except (OSError, ValueError, LookupError, TypeError, pl.exceptions.PolarsError) as error:
            raise InputError(f"{folder} holds no whole study ({error}). Run it again.") from None
        if results is None:
            raise InputError(f"{folder} has format version {version}. Upgrade FortiNIDS.")
        return cls(Path(folder), results, summary)


def study(
    spec: PathLike | Mapping[str, Any],
    data: Sources | Mapping[str, Any] | None,
    output: PathLike,
    *,
    test: Sources | None = None,
    model: AnyModel | None = None,
    refit: bool = False,
    seeds: int | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    **reading: Unpack[Reading],
) -> Study:
    """Run every trial of a spec, and write the report, summary, results and tables to `output`.

    Trials that an earlier run finished there are not run again.

    Args:
        spec: A preset's name, a TOML file, or a dictionary of that shape.
        data: Files, folders, globs or data frames, all of one format. Or several datasets by
            name, as in a spec's `[datasets]`. With None, the spec says which flows to use.
        output: A folder.
        test: Flows to test on. Without them, some of `data` are set aside for that.
        model: A fitted model to set beside the detectors of every experiment. It needs `test`,
            and is used as it is, so poisoning is not measured for it.
        refit: Also train copies of `model`, to see what poisons and defences would do to it.
        seeds: How many seeds to run, if not the spec's number.
        workers: How many processes to run. By default, one for each core.
        cluster: The address of a Dask scheduler, to run the trials there instead.
        seed: The first seed.
        progress: Called with the number of trials finished, and the number in all.
        reading: See `Reading`.

    Returns:
        The study, with its `results` table and `summary`.

    Example:
        >>> import fortinids
        >>> spec = {"seeds": 1, "experiment": [{"poisons": ["flip"]}]}
        >>> found = fortinids.study(spec, fortinids.simulate(1000), "flips", workers=1)
        >>> found.results["poison"].to_list()
        ['none', 'flip']
    """
    from fortinids.report.publishing import describe_datasets, publish  # It is slow to import.

    given = given_model(model, refit)
    named = _named_datasets(data)
    sources = [source for one in named.values() for source in (one.data, one.test)]
    run = Run.of(
        spec,
        [data, test, given and given.file, *sources],
        output,
        seed=seed,
        seeds=seeds,
        workers=workers,
        cluster=cluster,
        with_model=False,
    )
    whole = run.spec.model_copy(update={"datasets": named or run.spec.datasets})
    datasets = _datasets(whole, None if named else data, test)
    read = read_pairs(datasets, list(whole.by_datasets()), run.seed, reading)
    specs = {
        pair: _with_models(one, read[pair], model, refit)
        for pair, one in whole.by_datasets().items()
    }
    read = {pair: read[pair].for_models(specs[pair].fitted) for pair in specs}
    entries = {pair: expand(specs[pair], run.seed, read[pair].flows) for pair in specs}
    first = next(iter(read.values()))
    with run.folder.locked():
        results = run.results(read, entries, progress)
        about = {"datasets": describe_datasets(read)}
        summary = publish(
            run, results, first.training, None if whole.datasets else first.test, about
        )
        return Study(run.folder.path, results, summary)


def _with_models(spec: Spec, data: Data, model: AnyModel | None, refit: bool) -> Spec:
    """The spec of one pair of datasets, with its fitted models matched to the test flows."""
    if model is None and not any(experiment.models for experiment in spec.experiment):
        return spec
    if data.test_sources is None:
        where = "as that dataset's `test` in the spec" if spec.datasets else "with --test"
        raise InputError(
            f"A fitted model has probably seen the flows of {data.training.account.source}, so it "
            f"needs test flows that it has not. Give them {where}."
        )
    spec = spec.with_own_models(data.test_sources)
    if model is None:
        return spec
    return spec.with_model(FittedModel.of(model, data.test_sources, refit=refit))


def _named_datasets(data: object) -> dict[str, Dataset]:
    try:
        return (
            TypeAdapter(dict[str, Dataset]).validate_python(data)
            if isinstance(data, Mapping)
            else {}
        )
    except ValidationError as error:
        raise InputError(f"data: {explain(error)}") from None


def _datasets(spec: Spec, data: object, test: Sources | None) -> dict[str | None, Dataset]:
    """The spec's named datasets, or else the only one, which has no name."""
    if spec.datasets:
        if data is not None or test is not None:
            raise InputError(
                "The study has named datasets, so --data and --test have no use. Leave them out. "
                "In the spec's [datasets], each can have its own `test`."
            )
        return dict(spec.datasets.items())
    if data is not None:
        return {None: Dataset(data=data, test=test)}
    if spec.dataset is None:
        raise InputError("The spec names no dataset. Give flows with --data.")
    return {None: Dataset(download=spec.dataset, test=test)}
