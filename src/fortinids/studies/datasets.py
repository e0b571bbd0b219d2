"""The datasets of a study, and which of them each experiment trains and tests on."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, cast

from pydantic import Field, model_validator

from fortinids.errors import InputError
from fortinids.flows import Flows, Reading, Schema, Sources, read_flows
from fortinids.flows.datasets import download
from fortinids.internal.settings import Settings
from fortinids.studies.fitted import FittedModel
from fortinids.training.inputs import read_test
from fortinids.training.splitting import joined


class Dataset(Settings):
    """Where a dataset's flows are, and how to read them. The last six keys are `Reading`'s."""

    data: Any = None
    download: str | None = None
    """The name of a public dataset, in place of `data`."""
    test: Any = None
    """Flows to test on. Without them, some of `data` are set aside for that."""
    label: str | None = None
    benign: str | tuple[str, ...] = ()
    ignore: str | tuple[str, ...] = ()
    keep: str | tuple[str, ...] = ()
    roles: dict[str, str] = Field(default_factory=dict)
    max_rows: int | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_files_alone(cls, given: Any) -> Any:
        return given if isinstance(given, Mapping | Dataset) else {"data": given}

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.data is None) == (self.download is None):
            raise ValueError("give either its files as `data`, or a public name as `download`.")
        return self

    def read(self, seed: int, reading: Reading) -> "Data":
        """Read it. Its own keys overrule those of `reading`."""
        own = self.model_dump(exclude_unset=True, include=set(Reading.__annotations__))
        reading = cast(Reading, {**reading, **own})
        sources = download(self.download) if self.download else self.data
        training = read_flows(sources, seed=seed, **reading)
        test = None if self.test is None else read_test(self.test, training, seed, reading)
        return Data(training, test, sources, self.test)


@dataclass(frozen=True)
class Data:
    """Flows to train on, and any separate flows to test on, each with where it was read from."""

    training: Flows
    test: Flows | None
    training_sources: Sources
    test_sources: Sources | None

    @property
    def flows(self) -> Flows:
        """All of them in one table, as trials take them."""
        return joined(self.training, test=self.test)

    def for_models(self, models: Iterable[FittedModel]) -> Self:
        """These flows, with the test flows also as each fitted model reads them."""
        test = self.test
        for model in models:
            assert test and self.test_sources is not None  # noqa: PT018  The study has checked.
            test = model.with_inputs(test, self.test_sources)
        return replace(self, test=test)

    @property
    def sources_to_test_on(self) -> Sources:
        """For a detector from elsewhere: its test files, or all of it if it has none."""
        return self.training_sources if self.test_sources is None else self.test_sources


Pair = tuple[str | None, str | None]
"""The names of the datasets to train on and to test on. A study's only dataset has no name."""


def read_pairs(
    datasets: Mapping[str | None, Dataset], pairs: list[Pair], seed: int, reading: Reading
) -> dict[Pair, Data]:
    """The flows of each pair of datasets."""
    names = dict.fromkeys(itertools.chain.from_iterable(pairs))
    own = {name: datasets[name].read(seed, reading) for name in names}
    found: dict[Pair, Data] = {}
    tests: dict[tuple[str | None, Schema], Flows] = {}
    for trained, tested in pairs:
        if trained == tested:
            found[trained, tested] = own[trained]
            continue
        # The columns are those that the model learns from, and the labels are the other's own.
        training, sources = own[trained].training, own[tested].sources_to_test_on
        labels = own[tested].training.schema.model_dump(include={"label", "benign", "families"})
        like = training.schema.model_copy(update=labels)
        try:
            if (tested, like) not in tests:
                tests[tested, like] = read_test(sources, replace(training, schema=like), seed, {})
        except InputError as error:
            raise InputError(
                f"A detector that is trained on {trained!r} cannot be tested on {tested!r}. Keep "
                "train_on and test_on to datasets of one format, and list any column that only "
                f"{trained!r} has under its key `ignore`.\n{error}"
            ) from None
        test = tests[tested, like]
        found[trained, tested] = replace(own[trained], test=test, test_sources=sources)
    return found
