"""Training one model."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from fortinids.attacks.evasion import ThreatModel
from fortinids.attacks.moves import Attacker, missing_for_moves, moves_in, varying_numbers
from fortinids.defences import DEFENCES, default_defences
from fortinids.detectors import DEFAULT_ANOMALY_DETECTOR, DEFAULT_CLASSIFIER, DETECTORS
from fortinids.detectors.context import Context
from fortinids.detectors.thresholds import check_benign_rows
from fortinids.errors import InputError, listing
from fortinids.flows import BENIGN, Labels, Reading, Sources
from fortinids.flows.overwriting import check_output
from fortinids.internal.registry import Choice
from fortinids.internal.settings import Seed, checked, listed
from fortinids.io.outputs import PathLike
from fortinids.model import Model
from fortinids.model.model import check_storable
from fortinids.model.onnx import check_can_export, is_onnx
from fortinids.serving.incidents.feeding import with_baselines
from fortinids.training import Recipe, Split, fit
from fortinids.training.inputs import read_with_trusted, warn_if_most_is_rejected
from fortinids.training.previous import check_can_score, load_previous
from fortinids.training.recipe import FalseAlarms
from fortinids.training.screening import can_limit_hosts
from fortinids.training.splitting import MIN_ROWS_TO_TRAIN, check_classes
from fortinids.training.threshold_checks import check_threshold, is_silenced

_HOLD_BACK = "hold-back"

log = logging.getLogger(__name__)


def train(
    flows: Sources,
    output: PathLike | None = None,
    *,
    detector: Any = None,
    defences: str | Iterable[str] | None = None,
    unlabelled: bool = False,
    trusted: Sources | None = None,
    previous: Model | PathLike | None = None,
    false_alarms: float | None = None,
    options: Mapping[str, Any] | None = None,
    attacker: PathLike | Mapping[str, Any] | None = None,
    budget: Mapping[str, Any] | None = None,
    seed: int = 0,
    **reading: Unpack[Reading],
) -> Model:
    """Train a model on flows, and save it to `output` if that is given.

    Labelled flows give a classifier, and unlabelled ones an anomaly detector. An anomaly detector
    that is asked for by name learns from the benign rows of labelled flows. If the flows have times
    and addresses, the model also learns how hosts behave, for `incidents`.

    Args:
        flows: Files, folders, globs or data frames, all of one format.
        output: Where to write the model's file.
        detector: A name from `fortinids.detectors.DETECTORS`, or a scikit-learn-style estimator.
        defences: Names of defences, or "none". By default, the best that the inputs allow.
            Sanitisers run first, and otherwise they run in this order.
        unlabelled: Take all flows for normal traffic, even if they have labels.
        trusted: A few flows that a person has verified. If `flows` have no labels, those without
            one are benign.
        previous: The model in use, or its file. What it alerts on is held back, until it is
            cleared, or many hosts have sent it for a while.
        false_alarms: The share of benign flows that may raise an alert. Without it, a classifier
            alerts if an attack is more likely than not, and an anomaly detector on 1%.
        options: The detector's options, and a defence's as "name.option".
        attacker: A TOML file, or a dictionary of that shape, with the limits to harden against.
        budget: Changes to those limits, such as {"padding": 40}.
        seed: The same seed and flows give the same model.
        reading: See `Reading`.

    Returns:
        The model. Its `training` says how many rows were read, dropped, relabelled and added.

    Example:
        >>> import fortinids
        >>> model = fortinids.train(fortinids.simulate(500), defences="label-repair")
        >>> model.training["detector"], model.threshold
        ('lightgbm', 0.5)
    """
    context = Context(checked("seed", seed, Seed))
    threat = ThreatModel(attacker=Attacker.read(attacker, **budget or {}))
    rate = checked("false_alarms", false_alarms, FalseAlarms | None)
    chosen = None if detector is None else DETECTORS.choose(detector)
    kind = None if chosen is None else DETECTORS.find(chosen.name)
    labels: Labels = "ignored" if unlabelled else "if any"
    if kind and kind.needs_labels:
        if unlabelled:
            raise InputError(f"{kind.kind} needs labels. Leave out --unlabelled, or --detector.")
        labels = "needed"
    if output is not None:
        check_output(output, flows, trusted, attacker)
        if kind:
            check_storable(kind)
        if is_onnx(output):
            check_can_export()

    in_use = None if previous is None else load_previous(previous)
    training, verified = read_with_trusted(flows, trusted, labels, seed, reading)
    if in_use:
        check_can_score(in_use, training)
    default = DEFAULT_CLASSIFIER if training.is_labelled else DEFAULT_ANOMALY_DETECTOR
    recipe = Recipe(detector=chosen or Choice(name=default), false_alarms=rate, threat=threat)
    as_read = training
    account, benign = training.account, np.flatnonzero(~training.is_attack)
    if recipe.needs_labels:
        check_classes(account.source, training.is_attack, MIN_ROWS_TO_TRAIN)
    else:
        training = training.called(BENIGN)[benign]
    if recipe.false_alarm_rate:
        check_benign_rows(account.source, len(benign), recipe.false_alarm_rate)

    split = Split.of(training, verified)
    names = _default_defences(split, recipe, context) if defences is None else listed(defences)
    recipe = _configured(recipe, names, options or {}, retrains=in_use is not None)
    _check_hosts(split, recipe, context)
    model = fit(split, recipe, context, previous=in_use)
    is_blind = not model.training["sampled_benign_rows"]
    if defences is None and is_blind and model.rejected.any() and is_silenced(model):
        log.warning(
            "%s: label repair is left out. After it, too many flows that are labelled benign "
            "share the highest score for any threshold to give this rate. If those labels are "
            "wrong, leave out --false-alarms, or give verified flows as --trusted.",
            account.source,
        )
        rest = [defence for defence in recipe.defences if defence.name != "label-repair"]
        model = fit(split, recipe.defended_by(*rest), context, previous=in_use)
    check_threshold(model, account.source)
    if verified:
        warn_if_most_is_rejected(account.source, model.rejected)
    read = {
        "read_rows": account.rows,
        "unreadable": dict(+account.unreadable),
        "labels": dict(account.labels),
        "skipped": dict(account.skipped),
        "left_out": account.left_out,
    }
    model = with_baselines(replace(model, training=model.training | read), as_read, flows, context)
    if output is not None:
        model.save(output)
    return model


def load(path: PathLike) -> Model:
    """Read a model file. It holds only JSON and arrays, so loading runs no code.

    Args:
        path: A file that `train`, `audit` or `Model.save` wrote.

    Returns:
        The model.

    Example:
        >>> import fortinids
        >>> trained = fortinids.train(fortinids.simulate(500), "model.fnids", defences="none")
        >>> fortinids.load("model.fnids").threshold == trained.threshold
        True
    """
    return Model.load(path)


def _default_defences(split: Split, recipe: Recipe, context: Context) -> list[str]:
    flows, labelled = split.training, recipe.needs_labels
    moves = labelled and moves_in(flows, recipe.threat.attacker) is not None
    if (
        labelled
        and not moves
        and (missing := missing_for_moves(flows.schema, varying_numbers(flows)))
    ):
        log.warning("The model is not hardened: that needs the column %s.", listing(missing))
    hosts = not labelled and can_limit_hosts(split, context)
    trusted = bool(split.trusted)
    defences = default_defences(labelled=labelled, trusted=trusted, moves=moves, hosts=hosts)
    return [defence.name for defence in defences]


def _check_hosts(split: Split, recipe: Recipe, context: Context) -> None:
    if Choice(name="host-limit") in recipe.defences and not can_limit_hosts(split, context):
        raise InputError(
            f"{split.training.account.source} has too few hosts that are alike, and the defence "
            "'host-limit' needs them to compare. Leave out --defence."
        )


def _configured(
    recipe: Recipe, defences: list[str], options: Mapping[str, Any], *, retrains: bool
) -> Recipe:
    """The recipe with these defences, and with each option given to the part that it names."""
    if "none" in defences and len(defences) > 1:
        raise InputError(
            "The defence 'none' cannot be combined with others. Give one or the other."
        )
    names = [name for name in defences if name != "none"]
    if _HOLD_BACK in names and not retrains:
        raise InputError(f"The defence {_HOLD_BACK!r} needs the model in use. Give --previous.")
    if retrains and _HOLD_BACK not in names:
        names.append(_HOLD_BACK)
    detector = recipe.detector.name
    tables: dict[str, dict[str, Any]] = {name: {"name": name} for name in (detector, *names)}
    tables[detector] |= dict(recipe.detector.options)
    for key, value in options.items():
        part, _, option = key.rpartition(".")
        if (part or detector) not in tables:
            raise InputError(f"The option {key!r} is for {part!r}, which is not in use. Remove it.")
        tables[part or detector][option.replace("-", "_")] = value
    recipe = recipe.model_copy(update={"detector": DETECTORS.choose(tables[detector])})
    recipe = recipe.defended_by(*(DEFENCES.choose(tables[name]) for name in names))
    recipe.check()
    return recipe
