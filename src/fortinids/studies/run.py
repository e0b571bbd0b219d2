"""A run of a study or an audit: its spec, its seeds, its workers and its folder."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

import polars as pl
from pydantic import Field

from fortinids.flows import Flows
from fortinids.internal.cores import cores
from fortinids.internal.settings import checked
from fortinids.io.outputs import PathLike
from fortinids.studies.cluster import ClusterWorkers
from fortinids.studies.datasets import Data, Pair
from fortinids.studies.folder import ResultsFolder
from fortinids.studies.grid import Entry
from fortinids.studies.runner import Progress, Runner
from fortinids.studies.spec import MAX_SEEDS, Spec, load_spec
from fortinids.studies.store import Store
from fortinids.studies.workers import LocalWorkers


@dataclass(frozen=True)
class Run:
    """What to run and where, with every argument checked."""

    spec: Spec
    spec_text: str | None
    seed: int
    folder: ResultsFolder
    workers: int
    cluster: str | None

    @classmethod
    def of(
        cls,
        source: PathLike | Mapping[str, Any],
        inputs: Sequence[object],
        output: PathLike,
        *,
        seed: int,
        seeds: int | None,
        workers: int | None,
        cluster: str | None = None,
        with_model: bool = True,
    ) -> Self:
        """Read the spec from `source`, and check all that can be before the flows are read."""
        seed = checked("seed", seed, Annotated[int, Field(ge=0, lt=2**31 - MAX_SEEDS)])
        seeds = checked("seeds", seeds, Annotated[int, Field(ge=1, le=MAX_SEEDS)] | None)
        workers = checked("workers", workers, Annotated[int, Field(ge=1, le=1024)] | None)
        spec, text = load_spec(source)
        spec = spec.model_copy(update={"seeds": seeds or spec.seeds})
        spec_file = source if isinstance(source, str | Path) and Path(source).is_file() else None
        folder = ResultsFolder(output, [*inputs, spec_file, *spec.inputs], with_model=with_model)
        return cls(spec, text, seed, folder, workers or cores(), cluster)

    @contextmanager
    def runner(self, flows: Flows, progress: Progress | None) -> Iterator[Runner]:
        """Take the folder for this run alone, and give a runner that stores its trials there."""
        with self.folder.locked(), self._runner(flows, progress) as runner:
            yield runner

    def results(
        self,
        data: Mapping[Pair, Data],
        entries: Mapping[Pair, list[Entry]],
        progress: Progress | None,
    ) -> pl.DataFrame:
        """Run the entries of each pair of datasets in turn. The folder must be `locked`."""
        sizes = {pair: len({entry.trial for entry in some}) for pair, some in entries.items()}
        every = [entry for some in entries.values() for entry in some]
        tables, earlier = [], 0

        def overall(done: int, _: int) -> None:
            if progress:
                progress(earlier + done, sum(sizes.values()))

        for pair, some in entries.items():
            with self._runner(data[pair].flows, overall) as runner:
                table = runner.results(some, among=every)
            trained, tested = (pl.lit(name, pl.String) for name in pair)
            tables.append(table.with_columns(dataset=trained, test_dataset=tested))
            earlier += sizes[pair]
        return pl.concat(tables)

    def _runner(self, flows: Flows, progress: Progress | None) -> Runner:
        store = Store(self.folder.trials, flows)
        if self.cluster:
            return Runner(ClusterWorkers(flows, self.cluster), store, progress)
        return Runner(LocalWorkers(flows, self.workers), store, progress)
