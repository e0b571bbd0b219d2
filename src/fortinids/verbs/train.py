"""Training one model."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

from fortinids.defences import DEFENCES
from fortinids.detectors import DEFAULT_CLASSIFIER, DETECTORS
from fortinids.errors import InputError
from fortinids.flows import Sources, paths_in, read_flows
from fortinids.model import Model
from fortinids.outputs import PathLike, check_output
from fortinids.parts import Seed
from fortinids.pipeline import Protocol, Recipe, check_classes, fit, prepare
from fortinids.pipeline.protocol import FalseAlarms
from fortinids.verbs.arguments import checked, listed
from fortinids.workshop import Memo, Workshop

MIN_ROWS_PER_CLASS = 10


def train(
    flows: Sources,
    output: PathLike | None = None,
    *,
    detector: str | None = None,
    defences: str | Iterable[str] | None = None,
    trusted: Sources | None = None,
    false_alarms: float | None = None,
    options: Mapping[str, Any] | None = None,
    label: str | None = None,
    benign: str | Collection[str] = (),
    ignore: str | Collection[str] = (),
    seed: int = 0,
) -> Model:
    """Train a model on flows, and save it to `output` if that is given.

    Args:
        flows: Files, folders, globs or data frames, all of one format.
        output: Where to write the model's file.
        detector: A name from `fortinids.detectors.DETECTORS`.
        defences: Names of defences to apply in order, or "none". By default, the best that the
            inputs allow.
        trusted: A few flows whose labels a person has verified.
        false_alarms: The share of benign flows that may raise an alert. Without it, a flow does
            so if an attack is more likely than not.
        options: The detector's options, and a defence's as "name.option".
        label: The column of labels, if it has no usual name.
        benign: The labels that mean benign, if they are not the usual ones.
        ignore: Columns that must not become features.
        seed: The same seed and flows give the same model.
    """
    workshop = Workshop(checked("seed", seed, Seed), Memo())
    protocol = Protocol(false_alarms=checked("false_alarms", false_alarms, FalseAlarms | None))
    if defences is None:
        defences = () if trusted is None else "roni"
    recipe = _recipe(detector or DEFAULT_CLASSIFIER, listed(defences), options or {})
    if output is not None:
        check_output(output, paths_in(flows) + ([] if trusted is None else paths_in(trusted)))

    training = read_flows(flows, label=label, benign=benign, ignore=ignore)
    check_classes(training.account.source, training.is_attack, MIN_ROWS_PER_CLASS)
    verified = None if trusted is None else read_flows(trusted, like=training.schema)
    prepared = prepare(training, verified, protocol, workshop)
    model = fit(recipe, prepared.rows, prepared, workshop).model
    read = {"labels": training.label_counts(), "skipped": dict(training.account.skipped)}
    model = replace(model, training=model.training | read)
    if output is not None:
        model.save(output)
    return model


def load(path: PathLike) -> Model:
    """Read a model file. It holds only JSON and arrays, so loading runs no code."""
    return Model.load(path)


def _recipe(detector: str, defences: list[str], options: Mapping[str, Any]) -> Recipe:
    if "none" in defences and len(defences) > 1:
        raise InputError(
            "The defence 'none' cannot be combined with others. Give one or the other."
        )
    names = [name for name in defences if name != "none"]
    by_part: dict[str, dict[str, Any]] = {name: {} for name in [detector, *names]}
    for key, value in options.items():
        part, _, option = key.rpartition(".")
        if (part or detector) not in by_part:
            raise InputError(f"The option {key!r} is for {part!r}, which is not in use. Remove it.")
        by_part[part or detector][option.replace("-", "_")] = value
    recipe = Recipe(
        detector=DETECTORS.choose(by_part[detector] | {"name": detector}),
        defences=tuple(DEFENCES.choose(by_part[name] | {"name": name}) for name in names),
    )
    recipe.check()
    return recipe
