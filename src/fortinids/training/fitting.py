"""`fit`: encode the flows, hold out calibration rows, defend, train, and set the threshold."""

from dataclasses import replace

import numpy as np
import polars as pl

from fortinids.defences import DEFENCES, Defender, Plan
from fortinids.defences.excess import with_review
from fortinids.detectors import DETECTORS, Detector
from fortinids.detectors.adapters import Adapter
from fortinids.detectors.context import Context
from fortinids.detectors.thresholds import EVEN_ODDS, conformal_threshold
from fortinids.errors import TooFewRows
from fortinids.features.encoder import Encoder, Impute
from fortinids.features.rows import Rows
from fortinids.flows import Flows
from fortinids.internal.arrays import Indices, Mask, Scores
from fortinids.model import Model
from fortinids.model.families import Families
from fortinids.model.held_back import conversations_of
from fortinids.model.profile import Profile
from fortinids.training.calibration import best_f1, best_f1_near_prevalence, hold_out
from fortinids.training.probation import judged_rows, spare_copies
from fortinids.training.recipe import Recipe
from fortinids.training.screening import NO_ROWS, screen
from fortinids.training.splitting import MIN_ROWS_TO_TRAIN, Split

_TOLERATED_LOSS = 0.05
_NEAR_AN_ALERT = 0.9


def fit(
    split: Split,
    recipe: Recipe,
    context: Context | None = None,
    *,
    previous: Model | None = None,
    explainable: bool = True,
) -> Model:
    """Train a model. Every verb that trains does so here.

    Args:
        split: The flows. Its validation and test parts are never read. If the threshold needs
            calibration rows and the split has none, some are held out before any defence runs.
        recipe: The detector, its defences and the rule for its threshold.
        context: The seed, and a cache that other fits may share.
        previous: The model in use, for a recipe that holds back its alerts.
        explainable: Whether to learn what `score` needs to explain alerts, name their families
            and notice drift. A trial that is only measured does without.

    Returns:
        The model, whose `training` says what the defences did.
    """
    context = context or Context()
    screening = screen(split, recipe, previous, context)
    defender = defender_of(split, recipe, context, screening.unlearnt)
    rows, encoder, rate = defender.rows, defender.encoder, recipe.false_alarm_rate
    defences = [DEFENCES.build(choice) for choice in recipe.defences]

    held_out = np.zeros(len(rows), bool)
    if rate and not len(split.calibration):
        eligible = np.isin(rows.origin, screening.uncalibrated, invert=True)
        candidates = defender if eligible.all() else replace(defender, rows=rows[eligible])
        held_out[eligible] = hold_out(candidates, defences, rate)
        defender = replace(defender, rows=rows[~held_out])
    calibration = rows[held_out] + Rows.encode(split.calibration, encoder)

    spare = spare_copies(split, context.rng("spare copies"))
    spare &= ~held_out & (not recipe.needs_labels)
    plan = defender.plan(rows[~(held_out | spare)] if spare.any() else defender.rows)
    for defence in defences:
        plan = defence.defend(plan, defender)
    memory = None if recipe.needs_labels else screening.memory
    cleared, condemned = judged_rows(memory, split, encoder)
    plan = plan.adding(condemned) if len(condemned) else plan
    detector, scores, threshold = _calibrated(plan, calibration, recipe)
    if len(strange := _near_an_alert(cleared, detector, scores, threshold)):
        plan = replace(plan, cleared=strange)
        detector, scores, threshold = _calibrated(plan, calibration, recipe)
    alarming = Rows.synthetic(rows.x[screening.alarming], np.ones(len(screening.alarming), bool))
    is_lost = detector.suspicion(alarming.x) <= threshold
    if is_lost.sum() > _TOLERATED_LOSS * len(alarming):
        # Not to learn a flow as normal is not yet to alert on it.
        plan = plan.adding(alarming)
        detector, scores, threshold = _calibrated(plan, calibration, recipe)

    used = plan.rows.recorded + rows[held_out | spare]
    kept = np.zeros(len(rows), bool)
    kept[used.origin] = used.y == rows.y[used.origin]
    held_scores = detector.suspicion(rows.x[screening.held["row"]])
    held = screening.awaiting_verdicts(held_scores > threshold)
    training = {
        "detector": str(recipe.detector),
        "defences": [str(choice) for choice in recipe.defences],
        "seed": context.seed,
        "rows": len(rows),
        "trusted_rows": len(split.trusted),
        "sampled_benign_rows": int((rows.sampled & ~rows.y).sum()),
        "calibration_rows": len(calibration),
        "trusted_calibration_rows": int(calibration.trusted.sum()),
        "calibration_alerts": int((scores > threshold).sum()),
        "dropped_rows": len(rows) - len(used),
        "relabelled_rows": len(used) - int(kept.sum()),
        "added_rows": len(plan.rows) - len(used) + int((held_out | spare).sum()),
        "compared_senders": screening.senders,
        "held_back_rows": held.height,
        "contamination": plan.contamination,
        "contamination_range": _contamination_range(plan, rows),
        "false_alarms": rate,
    }
    model = Model.of(defender.schema, encoder, detector, threshold, training)
    kept[screening.held["row"]] = False
    model = replace(
        model,
        memory=screening.memory,
        held_back=conversations_of(held, split.training),
        rejected=~kept[: len(split.training)],
    )
    return _made_explainable(model, rows[kept], split, context) if explainable else model


def with_held_back(model: Model, flows: Flows, recipe: Recipe, context: Context) -> Model:
    """The model with what `fit` would hold back of these flows, which its file does not keep."""
    screening = screen(Split.of(flows), recipe, None, context)
    scores = model.suspicion(flows.features[screening.held["row"]])
    held = screening.awaiting_verdicts(scores > model.threshold)
    return replace(model, held_back=conversations_of(held, flows))


def defender_of(
    split: Split, recipe: Recipe, context: Context, screened_out: Indices = NO_ROWS
) -> Defender:
    """What the defences are given: the training and trusted flows, encoded for the recipe.

    The encoder learns nothing from the flows that are `screened_out`.
    """
    is_anomaly, schema = not recipe.needs_labels, split.training.schema
    # A user's pipeline may expect a category's text, which is read back from one-hot columns.
    may_rank = not issubclass(DETECTORS.find(recipe.detector.name), Adapter)
    rows, encoder = context.cache.call(
        _encoded, split, recipe.impute, is_anomaly, may_rank, screened_out
    )
    return Defender(recipe.detector, rows, encoder, schema, recipe.threat, context, screened_out)


def _encoded(
    split: Split, impute: Impute, novelty: bool, may_rank: bool, unseen: Indices
) -> tuple[Rows, Encoder]:
    flows = split.training_and_trusted()
    if len(flows) < MIN_ROWS_TO_TRAIN:
        raise TooFewRows(f"{flows.account.source} leaves only {len(flows)} rows to train on.")
    seen = np.isin(np.arange(len(flows)), unseen, invert=True)
    labels = None if novelty else flows.is_attack[seen]
    encoder = Encoder.fit(
        flows.features.filter(seen),
        impute,
        novelty=novelty,
        is_attack=labels,
        may_rank=may_rank,
    )
    return Rows.encode(flows, encoder, len(split.trusted)), encoder


def _calibrated(plan: Plan, calibration: Rows, recipe: Recipe) -> tuple[Detector, Scores, float]:
    """The plan's detector, its scores of the calibration rows, and its threshold."""
    detector = plan.detector()
    scores = detector.suspicion(calibration.x) if len(calibration) else np.zeros(0)
    return detector, scores, _threshold(scores, calibration.y, recipe, recipe.false_alarm_rate)


def _near_an_alert(rows: Rows, detector: Detector, benign: Scores, threshold: float) -> Rows:
    """The rows that raise an alert, or whose like may, given the scores of some `benign` rows."""
    if not len(rows):
        return rows
    return rows[detector.suspicion(rows.x) > min(threshold, np.quantile(benign, _NEAR_AN_ALERT))]


def _contamination_range(plan: Plan, rows: Rows) -> list[float] | None:
    """The range in the light of the whole review: a defence sees no calibration rows."""
    if plan.contamination is None or plan.contamination_range is None:
        return None
    return list(with_review(plan.contamination, plan.contamination_range, rows))


def _threshold(scores: Scores, is_attack: Mask, recipe: Recipe, rate: float | None) -> float:
    if rate:
        return conformal_threshold(scores[~is_attack], rate)
    if recipe.threshold == "honest":
        return EVEN_ODDS
    tune = best_f1 if recipe.threshold == "best-f1" else best_f1_near_prevalence
    return tune(is_attack, scores)


def _made_explainable(model: Model, rows: Rows, split: Split, context: Context) -> Model:
    attacks = rows[rows.y]
    family = pl.concat([split.training.family, split.trusted.family]).gather(attacks.origin)
    return replace(
        model,
        profile=Profile.learn(rows.x, rows.y, context.rng("profile")),
        families=Families.learn(attacks.x, family, context.rng("families")),
    )
