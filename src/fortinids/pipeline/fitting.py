"""From training rows, through the defences, to a model with a threshold."""

import functools
import itertools
from dataclasses import dataclass, replace

import numpy as np

from fortinids.arrays import Mask
from fortinids.defences import DEFENCES, Defender, Sanitiser
from fortinids.defences.base import FEWEST_TRUSTED
from fortinids.detectors import DETECTORS
from fortinids.evaluation.thresholds import (
    EVEN_ODDS,
    USUAL_BUDGET,
    calibration_rows,
    rows_for_budget,
    within_budget,
)
from fortinids.model import Model
from fortinids.parts import Choice, Settings
from fortinids.pipeline.preparing import Prepared
from fortinids.rows import MADE_UP, Rows
from fortinids.workshop import Workshop


class Recipe(Settings):
    """A detector, and the defences that it is trained with, in order."""

    detector: Choice
    defences: tuple[Choice, ...] = ()

    @property
    def needs_labels(self) -> bool:
        return DETECTORS.find(self.detector.name).needs_labels

    def check(self) -> None:
        for defence in self.defences:
            DEFENCES.build(defence).check(DETECTORS.find(self.detector.name))


@dataclass(frozen=True)
class Fitted:
    model: Model
    kept: Mask
    """Which of the given rows no defence dropped or relabelled."""


def fit(recipe: Recipe, rows: Rows, prepared: Prepared, workshop: Workshop) -> Fitted:
    defender = Defender(recipe.detector, lambda: prepared.space, workshop)
    defences = [DEFENCES.build(choice) for choice in recipe.defences]
    defend = functools.partial(functools.reduce, lambda plan, step: step.defend(plan, defender))
    budget = prepared.protocol.false_alarms or (None if recipe.needs_labels else USUAL_BUDGET)
    budget = budget if prepared.protocol.threshold == "honest" else None

    # Without labels, a sanitiser drops the odd benign rows that cause false alarms, so the rows for
    # the threshold are set aside before it. With labels, it finds out which rows are benign.
    is_first = (lambda d: isinstance(d, Sanitiser)) if recipe.needs_labels else (lambda d: False)
    first = list(itertools.takewhile(is_first, defences))
    plan = defend(first, defender.plan(rows))
    held_out = np.zeros(len(plan.rows), bool)
    if budget:
        held_out = _calibration_rows(plan.rows, budget, recipe.needs_labels, workshop)
    calibration = plan.rows[held_out]
    plan = defend(
        defences[len(first) :], replace(plan, rows=plan.rows[~held_out]) if budget else plan
    )
    detector = plan.detector()
    threshold = within_budget(detector.suspicion(calibration.x), budget) if budget else EVEN_ODDS

    real = plan.rows[plan.rows.origin != MADE_UP] + calibration
    kept = np.zeros(len(rows), bool)
    kept[real.origin] = real.y == rows.y[real.origin]
    training = {
        "detector": str(recipe.detector),
        "defences": [str(choice) for choice in recipe.defences],
        "seed": workshop.seed,
        "rows": len(rows),
        "trusted_rows": int(rows.trusted.sum()),
        "dropped_rows": len(rows) - len(real),
        "relabelled_rows": len(real) - int(kept.sum()),
        "added_rows": int((plan.rows.origin == MADE_UP).sum()),
        "contamination": plan.contamination,
        "false_alarms": budget,
    }
    return Fitted(Model.of(prepared.schema, prepared.encoder, detector, threshold, training), kept)


def _calibration_rows(rows: Rows, budget: float, labelled: bool, workshop: Workshop) -> Mask:
    """The benign rows to keep out of the fit, and to set the threshold on.

    Attacks hidden among them would raise it. So without labels they are trusted rows, up to half of
    those drawn at random, if that is enough to vouch for the budget.
    """
    needed, rng = rows_for_budget(budget), workshop.rng("calibration")
    held_out = np.zeros(len(rows), bool)
    verified = np.flatnonzero(rows.sampled & ~rows.y)
    if not labelled and (len(verified) >= needed + FEWEST_TRUSTED):
        # One short of a multiple of 1 / budget spends all of the budget, with the fewest rows.
        count = max((len(verified) // 2 + 1) // (needed + 1), 1) * (needed + 1) - 1
        held_out[rng.permutation(verified)[:count]] = True
    else:
        usable = ~rows.y & ~rows.trusted
        usable = usable if usable.sum() >= 2 * needed else ~rows.y
        held_out[usable] = calibration_rows(int(usable.sum()), budget, rng)
    return held_out
