"""Training one model."""

import logging
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack, cast

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from fortinids.attacks.evasion import ThreatModel
from fortinids.attacks.moves import Attacker
from fortinids.detectors import DEFAULT_ANOMALY_DETECTOR, DEFAULT_CLASSIFIER, DETECTORS, Detector
from fortinids.detectors.context import Context
from fortinids.detectors.thresholds import check_benign_rows
from fortinids.errors import InputError
from fortinids.flows import BENIGN, NUMBER_OF_ROW, Flows, Labels, Reading, Sources
from fortinids.flows.overwriting import check_apart, check_output
from fortinids.internal.registry import Choice
from fortinids.internal.settings import Seed, checked
from fortinids.internal.text import counted
from fortinids.io.model_files import is_onnx
from fortinids.io.outputs import PathLike, write_all
from fortinids.io.writing import as_bytes, format_of
from fortinids.model import Model
from fortinids.model.arrays import WIDTH, labelled, widths_in
from fortinids.model.held_back import is_untouched, to_review, without_judged
from fortinids.model.model import check_storable
from fortinids.model.onnx import check_can_export
from fortinids.serving.incidents import Engine
from fortinids.serving.incidents.feeding import feed, with_baselines
from fortinids.training import Recipe, Split, fit
from fortinids.training.choosing import chosen_detector, defended
from fortinids.training.inputs import read_with_verdicts, warn_if_most_is_rejected
from fortinids.training.previous import able_to_score, load_previous
from fortinids.training.recipe import FalseAlarms
from fortinids.training.splitting import MIN_ROWS_TO_TRAIN, check_classes
from fortinids.training.threshold_checks import check_threshold, is_silenced
from fortinids.training.verdicts.reading import Verified

_TOLERATED_SILENCE = 0.2

log = logging.getLogger(__name__)


def train(
    flows: Sources,
    output: PathLike | ArrayLike | None = None,
    *,
    y: ArrayLike | None = None,
    detector: Any = None,
    refit: bool = False,
    defences: str | Iterable[str] | None = None,
    unlabelled: bool = False,
    trusted: Sources | None = None,
    verdicts: Sources | None = None,
    previous: Model | PathLike | None = None,
    held_back: PathLike | None = None,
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
        flows: Files, folders, globs, data frames or arrays, all of one format.
        output: Where to write the model's file. In `train(X, y)`, the labels take its place.
        y: A label for each row of an array or a data frame, such as 0 for benign and 1 for attack.
        detector: A name from `fortinids.detectors.DETECTORS`, or a scikit-learn-style estimator.
        refit: Train a fresh copy of a `detector` that is fitted. Otherwise that is refused.
        defences: Names of defences, or "none". By default, the best that the inputs allow.
            Sanitisers run first, and otherwise they run in this order.
        unlabelled: Take all flows for normal traffic, even if they have labels.
        trusted: A review from `clean`, or a random sample of flows that a person has verified. If
            `flows` have no labels and it has no column for them, all of it is benign.
        verdicts: Incidents, alerts or held-back traffic, with a column `verdict` filled in.
        previous: The model in use, or its file. What it alerts on is held back, until it is
            cleared, or many hosts have sent it for a while.
        held_back: A file for the conversations that were held back, to give verdicts on.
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
    if output is not None and not isinstance(output, str | os.PathLike) and y is None:
        output, y = None, output
    context = Context(checked("seed", seed, Seed))
    threat = ThreatModel(attacker=Attacker.read(attacker, **budget or {}))
    rate = checked("false_alarms", false_alarms, FalseAlarms | None)
    chosen = chosen_detector(detector, refit=refit)
    kind = None if chosen is None else DETECTORS.find(chosen.name)
    labels: Labels = "ignored" if unlabelled else "if any"
    if kind and kind.needs_labels:
        if unlabelled:
            raise InputError(f"{kind.kind} needs labels. Leave out --unlabelled, or --detector.")
        labels = "needed"
    path = cast(PathLike | None, output)
    _check_outputs(path, held_back, kind, [flows, trusted, verdicts, attacker], previous)

    in_use = None if previous is None else load_previous(previous)
    widths = widths_in(flows)
    flows = flows if y is None else labelled(flows, y)
    members = partial(_incident_members, in_use) if in_use else None
    found, verified = read_with_verdicts(flows, trusted, verdicts, labels, seed, reading, members)
    scoring = in_use and able_to_score(in_use, found)
    default = DEFAULT_CLASSIFIER if found.is_labelled else DEFAULT_ANOMALY_DETECTOR
    recipe = Recipe(detector=chosen or Choice(name=default), false_alarms=rate, threat=threat)
    split = _split(found, verified, recipe)
    recipe = defended(recipe, split, defences, options or {}, context, retrains=bool(in_use))
    model = _fitted(split, recipe, context, scoring, by_default=defences is None)
    _warn_of_silent_attacks(model, found, verified)
    model = replace(model, training=_facts(model, found, verified, in_use))
    model = with_baselines(model, found, flows, context, verified.attacks)
    waiting = without_judged(model.held_back, found.identity[NUMBER_OF_ROW][verified.attacks])
    facts = model.training | {"held_back_rows": int(waiting["flows"].sum())}
    facts |= {WIDTH: widths[0]} if widths else {}
    model = replace(model, held_back=waiting, training=facts)
    if held_back is not None:
        table = as_bytes(to_review(model.held_back), format_of(held_back), for_people=True)
        write_all({Path(held_back): table})
    if path is not None:
        model.save(path)
    return model


def _check_outputs(
    output: PathLike | None,
    held_back: PathLike | None,
    kind: type[Detector] | None,
    inputs: list[object],
    previous: object,
) -> None:
    """The new model may replace the previous one, if the user says so."""
    if output is not None:
        check_output(output, *inputs)
        if kind:
            check_storable(kind)
        if is_onnx(output):
            check_can_export()
    if held_back is not None:
        format_of(held_back)
        check_output(held_back, *inputs, previous)
        check_apart({"the model": output, "--held-back": held_back})
        if Path(held_back).exists() and not is_untouched(held_back):
            raise InputError(f"{held_back} exists, and may hold someone's verdicts. Move it first.")


def _incident_members(model: Model, flows: Flows) -> pl.DataFrame:
    """An incident's row may not say which flows it had. The model that found it can."""
    model = able_to_score(model, flows)
    engine = Engine(model.baseline, patterns=model.patterns, near_misses=True)
    feed(engine, model, flows)
    return engine.incidents().members


def _split(found: Flows, verified: Verified, recipe: Recipe) -> Split:
    """A flow whose label a verdict has overruled is left to its verified copy."""
    source, is_attack = found.account.source, found.is_attack
    is_used = np.ones(len(found), bool) if recipe.needs_labels else ~is_attack
    is_used[verified.overruled] = False
    if recipe.needs_labels:
        check_classes(source, is_attack, MIN_ROWS_TO_TRAIN)
    if recipe.false_alarm_rate:
        check_benign_rows(source, int((is_used & ~is_attack).sum()), recipe.false_alarm_rate)
    training = found if is_used.all() else found[np.flatnonzero(is_used)]
    return Split.of(training.called(BENIGN), verified.flows)


def _fitted(
    split: Split, recipe: Recipe, context: Context, previous: Model | None, *, by_default: bool
) -> Model:
    model, source = fit(split, recipe, context, previous=previous), split.training.account.source
    is_blind = not model.training["sampled_benign_rows"]
    if by_default and is_blind and model.rejected.any() and is_silenced(model):
        log.warning(
            "%s: label repair is left out. After it, too many flows that are labelled benign "
            "share the highest score for any threshold to give this rate. If those labels are "
            "wrong, leave out --false-alarms, or give verified flows as --trusted.",
            source,
        )
        rest = [defence for defence in recipe.defences if defence.name != "label-repair"]
        model = fit(split, recipe.defended_by(*rest), context, previous=previous)
    check_threshold(model, source)
    if split.trusted.review_marks.has_nulls():  # Our own reviews are known to be fair.
        warn_if_most_is_rejected(source, model.rejected)
    return model


def _warn_of_silent_attacks(model: Model, found: Flows, verified: Verified) -> None:
    attacks = verified.overruled[~found.is_attack[verified.overruled]]
    silent = int((model.suspicion(found.features[attacks]) <= model.threshold).sum())
    if silent > _TOLERATED_SILENCE * len(attacks):
        log.warning(
            "%s of the %s that your verdicts call attacks raise no alert, since they look like "
            "normal or cleared flows. Only `incidents` can find those, by their number or rhythm.",
            f"{silent:,}",
            counted(len(attacks), "flow"),
        )


def _facts(
    model: Model, found: Flows, verified: Verified, previous: Model | None
) -> dict[str, Any]:
    account = found.account
    copies = verified.judged - len(verified.overruled)
    copies += len(verified.inferred.sample) if verified.inferred else 0
    facts = model.training | {
        "rows": model.training["rows"] - copies,
        "read_rows": account.rows,
        "unreadable": dict(+account.unreadable),
        "labels": dict(account.labels),
        "skipped": dict(account.skipped),
        "left_out": account.left_out,
        "previous": previous.id if previous else None,
        "judged_rows": verified.judged,
        "overruled_rows": len(verified.overruled),
    }
    if (inferred := verified.inferred) and not found.is_labelled:
        # A defence takes the inferred sample for verified, and would be too sure.
        facts["contamination"] = inferred.contamination
        facts["contamination_range"] = list(inferred.contamination_range)
    return facts
