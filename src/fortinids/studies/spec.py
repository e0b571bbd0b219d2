"""A study as its TOML file describes it."""

import itertools
import tomllib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationError,
    model_validator,
)

from fortinids.attacks.evasion import EVASIONS, check_applies
from fortinids.attacks.poisoning import POISONS
from fortinids.defences import DEFENCES
from fortinids.detectors import DEFAULT_CLASSIFIER, DETECTORS
from fortinids.errors import InputError, choices, explain, listing
from fortinids.flows import Sources
from fortinids.internal.registry import Choice, Registry
from fortinids.internal.settings import Settings
from fortinids.io.outputs import PathLike
from fortinids.model.loading import is_fitted
from fortinids.studies.datasets import Dataset, Pair
from fortinids.studies.fitted import FittedModel, GivenModel
from fortinids.training import Protocol, Recipe

NONE, EACH = "none", "each"
DEFAULT_EVASIONS = Choice(name="default")
"""Stands for the `default_evasions` of each detector."""
DEFAULT_DEFENCES = Choice(name="default")
"""Stands for the defences that `train` would give each detector."""
MAX_SEEDS = 1000
_MAX_VARIANTS = 1000
_MAX_BYTES = 2**20
_PRESETS = files("fortinids.studies") / "presets"

SettingsT = TypeVar("SettingsT", bound=Settings)


def _not_empty(entries: tuple[Any, ...]) -> tuple[Any, ...]:
    if not entries:
        raise ValueError("the list is empty. Give at least one entry.")
    return entries


# Pydantic's own min_length would also complain of a list whose only entry has some other fault.
_NOT_EMPTY = AfterValidator(_not_empty)


def _variants(registry: Registry[Any], entry: Any) -> list[Choice]:
    """The choices that one entry stands for."""
    return [registry.choose(variant) for variant in _swept(entry)]


def _swept(value: Any) -> list[Any]:
    """What a value stands for: several, if it is or holds `{ each = [...] }`."""
    if not isinstance(value, Mapping):
        return [value]
    if list(value) == [EACH]:
        return _listed(value[EACH])
    return [dict(zip(value, row, strict=True)) for row in _product(*map(_swept, value.values()))]


def _protocols(given: Any) -> tuple[Protocol, ...]:
    try:
        return tuple(map(Protocol.model_validate, _swept(given)))
    except ValidationError as error:
        raise ValueError(explain(error)) from None


def _models(entries: Any) -> tuple[GivenModel, ...]:
    try:
        return tuple(map(GivenModel.model_validate, _listed(entries)))
    except ValidationError as error:
        raise ValueError(explain(error)) from None


def _unswept(protocol: Any) -> Any:
    if _swept(protocol) != [protocol]:
        raise ValueError("a key is swept in an experiment's own `protocol`. Move it there.")
    return protocol


def _product(*axes: list[Any]) -> list[tuple[Any, ...]]:
    rows = list(itertools.islice(itertools.product(*axes), _MAX_VARIANTS + 1))
    if not 0 < len(rows) <= _MAX_VARIANTS:
        raise ValueError(f"an entry must stand for between 1 and {_MAX_VARIANTS:,} variants.")
    return rows


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _axis(registry: Registry[Any], **words: Choice | None) -> BeforeValidator:
    """Turns a list of entries into choices. `words` are entries with a meaning of their own."""

    def expand(entries: Any) -> Iterator[Choice | None]:
        for entry in _listed(entries):
            if isinstance(entry, str) and entry in words:
                yield words[entry]
            else:
                yield from _variants(registry, entry)

    return BeforeValidator(lambda entries: tuple(dict.fromkeys(expand(entries))))


def _chains(entries: Any) -> tuple[tuple[Choice, ...], ...]:
    """Each entry is one defence, or a list of them to apply in order."""
    steps = ([step for step in _listed(entry) if step != NONE] for entry in _listed(entries))
    chains = (_product(*map(_defences, chain)) for chain in steps)
    return tuple(dict.fromkeys(itertools.chain.from_iterable(chains)))


def _defences(entry: Any) -> list[Choice]:
    return [DEFAULT_DEFENCES] if entry == DEFAULT_DEFENCES.name else _variants(DEFENCES, entry)


class Experiment(Settings):
    """A grid in which every detector meets every poison with every defence, then each evasion."""

    title: str = "Results"
    note: str = ""
    protocol: Annotated[tuple[Protocol, ...], BeforeValidator(_protocols)] = (Protocol(),)
    """Keys that overrule the study's: one set of them, or several if a key is swept."""
    detectors: Annotated[tuple[Choice, ...], _axis(DETECTORS)] = (Choice(name=DEFAULT_CLASSIFIER),)
    models: Annotated[
        tuple[GivenModel | FittedModel, ...],
        PlainValidator(_models),
        PlainSerializer(lambda models: list(map(str, models))),
    ] = ()
    """Models that are fitted already: as given, until `Spec.with_own_models` has met the flows."""
    equal_false_alarms: bool = False
    """Whether to move each detector's threshold to the false alarms of the first of `models`."""
    poisons: Annotated[tuple[Choice | None, ...], _axis(POISONS, none=None), _NOT_EMPTY] = (None,)
    defences: Annotated[tuple[tuple[Choice, ...], ...], BeforeValidator(_chains), _NOT_EMPTY] = (
        (),
    )
    evasions: Annotated[tuple[Choice, ...], _axis(EVASIONS, default=DEFAULT_EVASIONS)] = ()
    trusted_rows: Annotated[tuple[Annotated[int, Field(ge=0)], ...], Field(max_length=100)] = ()
    """Run it with each of these numbers of trusted rows."""
    controls: bool = True
    only: Literal["with moves", "without moves", "with hosts"] | None = None
    """Run it only if an attacker's moves are known, or are not, or if the flows have sources."""
    leave_out: Annotated[tuple[str, ...], BeforeValidator(_listed)] = ()
    """Also run it without each of these families in training. `EACH` stands for all of them."""
    proof_curves: bool = True
    """Whether to prove recall again at each share of the budget, and each false-alarm rate."""
    family_confusion: bool = False
    """Whether classifiers also name the family of each alert, for a confusion matrix."""
    train_on: Annotated[tuple[str, ...], BeforeValidator(_listed), _NOT_EMPTY] = (EACH,)
    """The datasets to run it on."""
    test_on: Annotated[tuple[str, ...], BeforeValidator(_listed)] = ()
    """The datasets to test on, beside the one that it was trained on."""

    @model_validator(mode="before")
    @classmethod
    def _never_refit_unasked(cls, given: Any) -> Any:
        """A detector that is fitted already is one of the `models`."""
        if not isinstance(given, Mapping):
            return given
        listed = _listed(given.get("detectors", ()))
        if not (fitted := list(filter(is_fitted, listed))):
            return given
        detectors = [entry for entry in listed if not is_fitted(entry)]
        models = _listed(given.get("models", ())) + fitted
        return {**given, "detectors": detectors, "models": models}

    @property
    def fitted(self) -> list[FittedModel]:
        return [model for model in self.models if isinstance(model, FittedModel)]

    @property
    def named_defences(self) -> list[tuple[Choice, ...]]:
        return [tuple(s for s in chain if s != DEFAULT_DEFENCES) for chain in self.defences]

    @property
    def named_evasions(self) -> list[Choice]:
        return [evasion for evasion in self.evasions if evasion != DEFAULT_EVASIONS]

    def without_split(self) -> Self:
        """This experiment for a test on another dataset, which takes the place of any split."""
        protocols = tuple(own.model_copy(update={"split": "random"}) for own in self.protocol)
        return self.model_copy(update={"protocol": protocols})

    @model_validator(mode="after")
    def _parts_fit_together(self) -> Self:
        for detector in self.detectors:
            for poison in filter(None, self.poisons):
                POISONS.build(poison).check(DETECTORS.find(detector.name))
            for evasion in self.named_evasions:
                check_applies(EVASIONS.build(evasion), DETECTORS.find(detector.name))
            for defences in self.named_defences:
                Recipe(detector=detector, defences=defences).check()
        return self


class Spec(Settings):
    """A study. Its experiments that share a title share a section of the report."""

    title: str = "Study"
    note: str = ""
    seeds: Annotated[int, Field(ge=1, le=MAX_SEEDS)] = 5
    dataset: str | None = None
    """The public dataset to download and use, if no data is given."""
    datasets: dict[str, Dataset] = Field(default_factory=dict, exclude=True)
    """Several datasets, by name. They may be frames, which the report must not print."""
    map: bool = False
    """Whether the report shows a t-SNE map of the flows."""
    protocol: Annotated[Protocol, BeforeValidator(_unswept)] = Protocol()
    experiment: Annotated[tuple[Experiment, ...], _NOT_EMPTY]

    @property
    def inputs(self) -> list[object]:
        """The files that it names, which no output may replace."""
        flows = [source for one in self.datasets.values() for source in (one.data, one.test)]
        models = (model for one in self.experiment for model in one.models)
        return flows + [given.model.file for given in models if isinstance(given, GivenModel)]

    @property
    def fitted(self) -> list[FittedModel]:
        """The fitted models of all its experiments."""
        return list(dict.fromkeys(model for one in self.experiment for model in one.fitted))

    def with_model(self, model: FittedModel) -> Self:
        """This study with a fitted model beside the detectors of each experiment."""
        experiments = (e.model_copy(update={"models": (*e.models, model)}) for e in self.experiment)
        return self.model_copy(update={"experiment": tuple(experiments)})

    def with_own_models(self, flows: Sources) -> Self:
        """This study with the `models` that it names matched to flows that they will meet."""

        def adopted(experiment: Experiment) -> Experiment:
            models = (
                m.matched(flows) if isinstance(m, GivenModel) else m for m in experiment.models
            )
            return experiment.model_copy(update={"models": tuple(models)})

        return self.model_copy(update={"experiment": tuple(map(adopted, self.experiment))})

    def without_attacks(self, *, keep_evasions: bool) -> Self:
        """Only the experiments with no poison, for training flows that have no attack to plant."""
        plain = {"title": "False alarms", "note": "", "evasions": (), "only": None}
        evaded = tuple(experiment for experiment in self.experiment if experiment.evasions)
        kept = evaded if keep_evasions else (evaded[0].model_copy(update=plain),)
        return self.model_copy(update={"experiment": kept})

    def protocols_of(self, experiment: Experiment) -> list[Protocol]:
        """The study's protocol, as an experiment overrules it. A swept key gives several."""
        return [_overruled(self.protocol, own) for own in experiment.protocol]

    def by_datasets(self) -> dict[Pair, Self]:
        """For each pair of datasets to train and test on, a spec of the experiments that do."""
        experiments: dict[Pair, list[Experiment]] = defaultdict(list)
        for experiment in self.experiment:
            if not self.datasets and (experiment.test_on or experiment.train_on != (EACH,)):
                raise InputError(
                    f"Experiment {experiment.title!r}: train_on and test_on choose among named "
                    "datasets, and the study has none. Name them in place of --data: each as "
                    "--dataset NAME=FILES, or in the spec's [datasets]."
                )
            for trained in self._named(experiment.train_on):
                for tested in dict.fromkeys([trained, *self._named(experiment.test_on)]):
                    crossed = experiment.without_split()
                    experiments[trained, tested].append(
                        experiment if trained == tested else crossed
                    )
        return {
            pair: self.model_copy(update={"experiment": tuple(some)})
            for pair, some in experiments.items()
        }

    def _named(self, names: tuple[str, ...]) -> list[str | None]:
        if names == (EACH,):
            return list(self.datasets) or [None]
        for name in names:
            if name not in self.datasets:
                raise InputError(
                    f"The spec has no dataset {name!r}. {choices(name, self.datasets)}"
                )
        return list(names)


def _overruled(general: SettingsT, own: SettingsT) -> SettingsT:
    """Only the keys that `own` states count, in its tables too."""
    stated = {key: getattr(own, key) for key in own.model_fields_set}
    for key, value in stated.items():
        if isinstance(value, Settings):
            stated[key] = _overruled(getattr(general, key), value)
    return general.model_copy(update=stated)


def preset_names() -> list[str]:
    return sorted(file.name.removesuffix(".toml") for file in _PRESETS.iterdir())


def load_spec(source: PathLike | Mapping[str, Any]) -> tuple[Spec, str | None]:
    """Read a preset by name, a TOML file, or a dictionary of that shape. Also give its text."""
    name = "The spec" if isinstance(source, Mapping) else str(source)
    try:
        text = None if isinstance(source, Mapping) else _read(source)
        return Spec.model_validate(source if text is None else tomllib.loads(text)), text
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError, OSError) as error:
        raise InputError(f"{name} cannot be read as TOML: {error}. Correct it.") from None
    except ValidationError as error:
        raise InputError(f"{name}: {explain(error)}") from None


def _read(source: PathLike) -> str:
    if isinstance(source, str) and source in preset_names():
        return (_PRESETS / f"{source}.toml").read_text(encoding="utf-8")
    path = Path(source)
    if not path.is_file():
        raise InputError(
            f"{source} is neither a file nor a preset. The presets are {listing(preset_names())}."
        )
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{source} is over 1 MiB, too large for a spec. Give flows with --data.")
    return path.read_text(encoding="utf-8-sig")
