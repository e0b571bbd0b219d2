"""From a spec to its trials, for flows that it has been checked against."""

import itertools
import logging
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fortinids.attacks.evasion import EVASIONS, Disguise, default_evasions
from fortinids.attacks.evasion.constraints import check_frozen
from fortinids.attacks.moves import moves_in
from fortinids.attacks.poisoning import POISONS
from fortinids.defences import DEFENCES
from fortinids.defences.hardening import Hardening
from fortinids.errors import InputError, listing
from fortinids.flows import BENIGN, Flows
from fortinids.flows.dialects import DIALECTS
from fortinids.studies.fitted import FittedModel
from fortinids.studies.setting import Setting
from fortinids.studies.spec import EACH, Experiment, Spec
from fortinids.studies.trial import Trial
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
    has_hosts = flows.connections["source"].count() > 0
    applies = {"with moves": has_moves, "without moves": not has_moves, "with hosts": has_hosts}
    if experiment.only and not applies[experiment.only]:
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
        for trial in Setting(resolved, counted, seed, has_moves, has_hosts).trials():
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
    if not experiment.fitted and (experiment.equal_false_alarms or not experiment.detectors):
        what = "equal_false_alarms" if experiment.detectors else "an empty list of detectors"
        raise InputError(
            f"Experiment {experiment.title!r}: {what} needs a fitted model. Give one in `models`, "
            "or with --model."
        )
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


def side_by_side(trial: Trial, model: FittedModel, flows: Flows) -> tuple[Trial, Trial]:
    """A fitted model's trial, and `trial` with as many false alarms, on the same test flows.

    If `trial` has evasions, the fitted model meets the `default_evasions` for its kind.
    """
    has_moves = moves_in(flows, trial.protocol.attacker) is not None
    evasions = default_evasions(model.model.detector, moves=has_moves)
    theirs = Trial(
        protocol=trial.protocol,
        seed=trial.seed,
        recipe=trial.recipe.defended_by(),
        fitted=model,
        evasions=evasions if trial.evasions else (),
    )
    return theirs, trial.model_copy(update={"beside": model, "keep_model": False})
