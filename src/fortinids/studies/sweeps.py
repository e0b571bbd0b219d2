"""The options that an experiment varies, as the column `swept` of the results holds them."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from pydantic import BaseModel

from fortinids.attacks.evasion import EVASIONS
from fortinids.attacks.poisoning import POISONS
from fortinids.defences import DEFENCES
from fortinids.detectors import DETECTORS
from fortinids.internal.registry import Choice, Registry
from fortinids.studies.trial import Trial

PROTOCOL = "protocol"


class Options(NamedTuple):
    """A part of a trial, or its protocol, with the values of all its options as text."""

    part: str
    """Which kind of part it is, such as "poison", or else `PROTOCOL`."""
    name: str
    values: dict[str, str]


class Sweeps:
    """The options that take more than one value among some trials, which are one experiment's."""

    def __init__(self, trials: Iterable[Trial]) -> None:
        self._known: dict[tuple[str, object], Options] = {}
        for trial in trials:
            self._options_in(trial, trial.evasions)
        values = defaultdict(set)
        for part, name, options in self._known.values():
            for option, value in options.items():
                values[part, name, option].add(value)
        self._varied = {key for key, taken in values.items() if len(taken) > 1}

    def of(self, trial: Trial, evasion: Choice | None) -> list[dict[str, str]]:
        """For one row of the results, each varied option: its `part`, `option` and `value`.

        `others` describes the rest of that part, and so is equal along one line of a figure.
        """
        parts = [self._varied_only(o) for o in self._options_in(trial, filter(None, [evasion]))]
        swept = []
        for part, _, values in parts:
            for option, value in values.items():
                rest = " + ".join(_described(o, option) for o in parts if o.part == part)
                swept.append({"part": part, "option": option, "value": value, "others": rest})
        return swept

    def protocol(self, trial: Trial) -> dict[str, str]:
        """The varied keys of a trial's protocol, with their values."""
        return self._varied_only(self._known[PROTOCOL, trial.protocol]).values

    def _varied_only(self, options: Options) -> Options:
        part, name, values = options
        varied = {key: value for key, value in values.items() if (part, name, key) in self._varied}
        return Options(part, name, varied)

    def _options_in(self, trial: Trial, evasions: Iterable[Choice]) -> list[Options]:
        if (PROTOCOL, trial.protocol) not in self._known:
            values = _as_text(dict(trial.protocol))
            del values["unlabelled"]  # It follows from the detector.
            self._known[PROTOCOL, trial.protocol] = Options(PROTOCOL, "", values)
        detectors = [] if trial.fitted or trial.refitted else [trial.recipe.detector]
        return [
            self._known[PROTOCOL, trial.protocol],
            *(self._options_of(DETECTORS, detector) for detector in detectors),
            *(self._options_of(POISONS, poison) for poison in filter(None, [trial.poison])),
            *(self._options_of(DEFENCES, defence) for defence in trial.recipe.defences),
            *(self._options_of(EVASIONS, evasion) for evasion in evasions),
        ]

    def _options_of(self, registry: Registry[Any], choice: Choice) -> Options:
        if (registry.kind, choice) not in self._known:
            part, name = registry.build(choice), choice.name.rpartition(":")[2]
            values = {field.name: getattr(part, field.name) for field in dataclasses.fields(part)}
            if wrapped := values.pop("estimator", None):  # A user's estimator has its own options.
                name, estimator = wrapped.name, wrapped.estimator
                values = getattr(estimator, "get_params", lambda: vars(estimator))()
            self._known[registry.kind, choice] = Options(registry.kind, name, _as_text(values))
        return self._known[registry.kind, choice]


def _as_text(values: Mapping[str, Any]) -> dict[str, str]:
    """The keys of a table within, such as the attacker's limits, become `attacker.padding`."""
    texts: dict[str, str] = {}
    for key, value in values.items():
        if isinstance(value, BaseModel):
            texts |= {f"{key}.{inner}": text for inner, text in _as_text(dict(value)).items()}
        elif isinstance(value, tuple | list):
            texts[key] = ", ".join(map(str, value))
        elif isinstance(value, str | int | float | None):
            texts[key] = str(value)
    return texts


def _described(options: Options, without: str) -> str:
    rest = ", ".join(f"{key} {value}" for key, value in options.values.items() if key != without)
    return f"{options.name} ({rest})" if options.name and rest else options.name or rest
