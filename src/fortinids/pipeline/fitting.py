"""From training rows, through the defences, to a model with a threshold."""

import functools
import itertools
from dataclasses import dataclass, replace

import numpy as np

from fortinids.arrays import Mask
from fortinids.defences import DEFENCES, Defender, Sanitiser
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
    """Which of the given rows no defence dropped."""


def fit(recipe: Recipe, rows: Rows, prepared: Prepared, workshop: Workshop) -> Fitted:
    defender = Defender(recipe.detector, lambda: prepared.space, workshop)
    defences = [DEFENCES.build(choice) for choice in recipe.defences]
    sanitisers = list(itertools.takewhile(lambda d: isinstance(d, Sanitiser), defences))
    defend = functools.partial(functools.reduce, lambda plan, step: step.defend(plan, defender))

    plan = defend(sanitisers, defender.plan(rows))
    kept = np.zeros(len(rows), bool)
    budget = prepared.protocol.false_alarms or (None if recipe.needs_labels else USUAL_BUDGET)
    if prepared.protocol.threshold != "honest":
        budget = None
    if budget:
        held_out = _calibration_rows(plan.rows, budget, bool(sanitisers), workshop)
        calibration, plan = plan.rows[held_out], replace(plan, rows=plan.rows[~held_out])
        kept[calibration.origin] = True
    plan = defend(defences[len(sanitisers) :], plan)
    detector = plan.detector()
    threshold = within_budget(detector.suspicion(calibration.x), budget) if budget else EVEN_ODDS

    made_up = plan.rows.origin == MADE_UP
    kept[plan.rows.origin[~made_up]] = True
    training = {
        "detector": str(recipe.detector),
        "defences": [str(choice) for choice in recipe.defences],
        "seed": workshop.seed,
        "rows": len(rows),
        "trusted_rows": int(rows.trusted.sum()),
        "dropped_rows": int((~kept).sum()),
        "added_rows": int(made_up.sum()),
        "false_alarms": budget,
    }
    return Fitted(Model.of(prepared.schema, prepared.encoder, detector, threshold, training), kept)


def _calibration_rows(rows: Rows, budget: float, sanitised: bool, workshop: Workshop) -> Mask:
    """The benign rows to keep out of the fit, and to set the threshold on."""
    needed = rows_for_budget(budget)
    # What a sanitiser keeps lacks the odd benign rows that cause false alarms.
    if sanitised and (verified := rows.trusted & ~rows.y).sum() >= needed:
        return verified
    held_out = ~rows.y
    held_out[~rows.y] = calibration_rows(int(held_out.sum()), budget, workshop.rng("calibration"))
    return held_out
