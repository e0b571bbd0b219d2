"""From a spec to its trials, with the controls that make them a fair comparison."""

import itertools
import logging
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fortinids.attacks.evasion import EVASIONS, Disguise, check_applies, default_evasions
from fortinids.attacks.evasion.constraints import check_frozen
from fortinids.attacks.moves import moves_in
from fortinids.attacks.poisoning import POISONS
from fortinids.defences import DEFENCES, Sanitiser, default_defences
from fortinids.defences.hardening import Hardening
from fortinids.detectors import DEFAULT_CLASSIFIER, DETECTORS, Detector
from fortinids.errors import InputError, listing
from fortinids.flows import BENIGN, Flows
from fortinids.flows.dialects import DIALECTS
from fortinids.internal.registry import Choice
from fortinids.studies.fitted import FittedModel
from fortinids.studies.spec import DEFAULT_DEFENCES, DEFAULT_EVASIONS, EACH, Experiment, Spec
from fortinids.studies.trial import Control, Trial
from fortinids.training import Protocol, Recipe, split
from fortinids.training.splitting import given_as

MAX_TRIALS = 200_000
_FEWEST_TO_LEAVE_OUT = 10

log = logging.getLogger(__name__)


class Entry(NamedTuple):
    """A trial's place in a study. One trial may stand in several experiments, and runs once."""

    experiment: str
    trial: Trial


def expand(spec: Spec, first_seed: int, flows: Flows) -> list[Entry]:
    """The trials of a study of these flows. Flows that it cannot use are refused here."""
    seeds = range(first_seed, first_seed + spec.seeds)
    every = (
        Entry(experiment.title, trial)
        for experiment in spec.experiment
        for protocol in spec.protocols_of(experiment)
        for trial in _trials_of(experiment, protocol, seeds, flows)
    )
    entries = list(itertools.islice(every, MAX_TRIALS + 1))
    if len(entries) > MAX_TRIALS:
        raise InputError(
            f"The study has over {MAX_TRIALS:,} trials. Divide it, or use fewer seeds."
        )
    return list(dict.fromkeys(entries))


def _trials_of(
    experiment: Experiment, protocol: Protocol, seeds: range, flows: Flows
) -> Iterator[Trial]:
    has_moves = moves_in(flows, protocol.attacker) is not None
    if experiment.only and has_moves != (experiment.only == "with moves"):
        return
    _check(flows, experiment, protocol, has_moves, seeds[0])
    poisons = tuple(
        poison and POISONS.describe(poison.name, POISONS.build(poison).resolved(flows))
        for poison in experiment.poisons
    )
    resolved = experiment.model_copy(update={"poisons": poisons})
    if protocol.validation_share and protocol.test_seed is None:
        # Otherwise one seed's test rows would help to choose, as another's validation rows.
        protocol = protocol.model_copy(update={"test_seed": seeds[0]})
    left_out = [None, *_families_to_leave_out(experiment, flows)]
    counts = experiment.trusted_rows or [protocol.trusted_rows]
    for seed, count, family in itertools.product(seeds, counts, left_out):
        counted = protocol.model_copy(update={"trusted_rows": count})
        for trial in _trials(resolved, counted, has_moves, seed):
            yield trial.model_copy(update={"left_out_family": family})


def _families_to_leave_out(experiment: Experiment, flows: Flows) -> list[str]:
    """Those named, or else each that is in both the training and the test flows, if not tiny."""
    if not experiment.leave_out:
        return []
    test = given_as("test", flows)
    sizes = flows[np.setdiff1d(flows.distinct_rows, test)].label_counts()
    sizes.pop(BENIGN, None)
    where = f"Experiment {experiment.title!r}, on {flows.account.source}"
    if len(sizes) < 2:
        raise InputError(
            f"{where}: leave_out needs two or more attack families to train on, and there is only "
            f"{listing(sizes)}. Name the column of families with --label, or remove leave_out."
        )
    if experiment.leave_out != (EACH,):
        return [flows.find_family(name) for name in experiment.leave_out]
    tested = flows[test].label_counts() if len(test) else sizes
    families = [name for name in sizes if sizes[name] >= _FEWEST_TO_LEAVE_OUT and name in tested]
    if others := [name for name in sizes if name not in families]:
        why = f"under {_FEWEST_TO_LEAVE_OUT} distinct flows" + ", or no test flow" * bool(len(test))
        log.warning("%s: not leaving out the families with %s: %s.", where, why, listing(others))
    return families


def _check(
    flows: Flows, experiment: Experiment, protocol: Protocol, has_moves: bool, seed: int
) -> None:
    check_frozen(protocol.frozen, flows.features.columns, DIALECTS[flows.schema.dialect])
    evades = any(
        issubclass(EVASIONS.find(choice.name), Disguise) for choice in experiment.named_evasions
    )
    if evades and not has_moves:
        raise InputError(
            f"{flows.account.source} lacks the columns that tell what padding, packets and delay "
            "would change. Declare the columns that an attacker can change in the spec, under "
            "[protocol.attacker.columns], or use the evasion 'search'."
        )
    kinds = {Recipe(detector=detector).needs_labels for detector in experiment.detectors}
    defences = (DEFENCES.find(step.name) for chain in experiment.named_defences for step in chain)
    uses_moves = evades or any(issubclass(defence, Hardening) for defence in defences)
    clashes = {
        "features needs labels, which an anomaly detector lacks": protocol.features
        and False in kinds,
        "features would drop columns that the moves need": protocol.features and uses_moves,
        "split has no use with separate test flows": protocol.split != "random"
        and len(given_as("test", flows)),
        "attack_pool needs the random split": protocol.attack_pool and protocol.split != "random",
    }
    for clash in filter(clashes.get, clashes):
        raise InputError(f"Experiment {experiment.title!r}: the key {clash}. Remove it.")
    for needs_labels in kinds:
        split(flows, protocol.model_copy(update={"unlabelled": not needs_labels}), seed)


def _trials(
    experiment: Experiment, protocol: Protocol, has_moves: bool, seed: int
) -> Iterator[Trial]:
    beside = experiment.fitted[0] if experiment.equal_false_alarms else None
    for poison in (None,) * experiment.controls + experiment.poisons:
        for detector in experiment.detectors:
            for trial in _trained(detector, poison, experiment, protocol, has_moves, seed):
                yield trial.model_copy(update={"beside": beside})
        for model in experiment.fitted:
            if (recipe := model.refit) and _suits(experiment, recipe):
                own = experiment.model_copy(
                    update={"defences": (*experiment.defences, recipe.defences)}
                )
                for trial in _trained(recipe.detector, poison, own, protocol, has_moves, seed):
                    yield trial.model_copy(update={"refitted": model.title})
    for model in experiment.fitted:
        yield from _as_fitted(model, experiment, protocol, has_moves, seed)


def _trained(
    detector: Choice,
    poison: Choice | None,
    experiment: Experiment,
    protocol: Protocol,
    has_moves: bool,
    seed: int,
) -> Iterator[Trial]:
    """One detector under one poison, with each defence and its controls."""
    kind = DETECTORS.find(detector.name)
    default = default_defences(
        labelled=kind.needs_labels, trusted=protocol.trusted_rows != 0, moves=has_moves
    )
    chains = (
        tuple(itertools.chain(*(default if s == DEFAULT_DEFENCES else [s] for s in chain)))
        for chain in ((),) * experiment.controls + experiment.defences
    )
    recipes = [protocol.recipe(detector, chain) for chain in chains]
    variants: list[tuple[Control | None, Recipe]] = [(None, recipe) for recipe in recipes]
    if poison and experiment.controls:
        variants += _controls(recipes)
    for control, recipe in variants:
        yield Trial(
            protocol=protocol.model_copy(update={"unlabelled": not kind.needs_labels}),
            seed=seed,
            poison=poison,
            recipe=recipe,
            control=control,
            evasions=_evasions(experiment, kind, has_moves),
            names_families=experiment.family_confusion and kind.needs_labels,
        )


def _as_fitted(
    model: FittedModel, experiment: Experiment, protocol: Protocol, has_moves: bool, seed: int
) -> Iterator[Trial]:
    """The model as it is. Under a poison, its trials only record that nothing was measured."""
    kind = type(model.model.detector)
    for evasion in experiment.named_evasions:
        check_applies(EVASIONS.build(evasion), kind)
    # It is tested on the flows that the first detector is, and so splits them as that does.
    recipe = protocol.recipe(next(iter(experiment.detectors), Choice(name=DEFAULT_CLASSIFIER)))
    for poison in (None, *experiment.poisons):
        yield Trial(
            protocol=protocol.model_copy(update={"unlabelled": not recipe.needs_labels}),
            seed=seed,
            poison=poison,
            recipe=recipe,
            fitted=model,
            evasions=_evasions(experiment, kind, has_moves),
            names_families=experiment.family_confusion and model.model.families is not None,
        )


def side_by_side(trial: Trial, model: FittedModel, flows: Flows) -> tuple[Trial, Trial]:
    """A fitted model's trial, and `trial` with as many false alarms, on the same test flows.

    If `trial` has evasions, the fitted model meets those that `attack` would try on it.
    """
    has_moves = moves_in(flows, trial.protocol.attacker) is not None
    evasions = default_evasions(type(model.model.detector), moves=has_moves)
    theirs = Trial(
        protocol=trial.protocol,
        seed=trial.seed,
        recipe=trial.recipe.defended_by(),
        fitted=model,
        evasions=evasions if trial.evasions else (),
    )
    return theirs, trial.model_copy(update={"beside": model, "keep_model": False})


def _suits(experiment: Experiment, recipe: Recipe) -> bool:
    """Whether an experiment's poisons and defences are for this kind of detector."""
    steps = itertools.chain.from_iterable(experiment.named_defences)
    kinds = {POISONS.find(poison.name).needs_labels for poison in filter(None, experiment.poisons)}
    return kinds | {DEFENCES.find(step.name).needs_labels for step in steps} <= {
        recipe.needs_labels
    }


def _evasions(experiment: Experiment, kind: type[Detector], has_moves: bool) -> tuple[Choice, ...]:
    evasions = list(experiment.named_evasions)
    if DEFAULT_EVASIONS in experiment.evasions:
        evasions += default_evasions(kind, moves=has_moves)
    if experiment.controls:
        evasions += [EVASIONS.choose(EVASIONS.build(evasion).control()) for evasion in evasions]
    return tuple(dict.fromkeys(evasions))


def _controls(recipes: Sequence[Recipe]) -> list[tuple[Control, Recipe]]:
    """What a sanitiser must beat, and the best that it could do."""
    controls: list[tuple[Control, Recipe]] = []
    for recipe in recipes:
        if recipe.defences and issubclass(DEFENCES.find(recipe.defences[0].name), Sanitiser):
            controls.append(("random-drop", recipe.defended_by(recipe.defences[0])))
    undefended = recipes[0].defended_by()
    return [*controls, ("trusted-only", undefended), ("oracle", undefended)] if controls else []
