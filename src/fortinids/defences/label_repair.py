"""The default defence for labelled flows: find out how the labels lie, and undo only that.

A model of the given labels says, for each row, how often rows like it are labelled attacks. That
is tested for two kinds of poison. Labels flipped at random show even where the model is surest.
Labels flipped in whole regions show only as trusted rows that contradict them. Labels under no
suspicion are left alone, so clean data loses next to nothing, and nor does a family that the
trusted rows lack.
"""

from dataclasses import dataclass

import numpy as np

from fortinids.defences.base import FEWEST_TRUSTED_PER_CLASS, Sanitiser, Verdict
from fortinids.defences.exact_triggers import stamped_rows
from fortinids.defences.foreign_rows import misleading_rows
from fortinids.defences.label_flips import Flips
from fortinids.defences.label_model import LabelModel
from fortinids.defences.label_regions import believable
from fortinids.defences.plan import Defender, Plan
from fortinids.defences.trigger_unlearning import hidden_attacks
from fortinids.features.rows import Rows
from fortinids.internal.arrays import Mask, Scores
from fortinids.internal.settings import Share

_FEWEST_ROWS = 200
_SURE_ENOUGH = 0.02


@dataclass(frozen=True, kw_only=True)
class LabelRepair(Sanitiser):
    """A sanitiser for wrong labels and backdoor triggers.

    It drops a row whose label is wrong with a chance over `drop`, and relabels it over `relabel`.
    Without trusted rows, it can see only random flips. It drops the carriers of an exact trigger,
    and with `unlearn` adds attacks that teach the detector to ignore any other.
    """

    uses_detector = False

    drop: Share = 0.3
    relabel: Share = 0.8
    unlearn: bool = True

    @property
    def title(self) -> str:
        return "Label repair"

    def defend(self, plan: Plan, defender: Defender) -> Plan:
        repaired = super().defend(plan, defender)
        if not self.unlearn:
            return repaired
        # Copies of a benign row that is still labelled an attack would spread its mistake.
        doubt = self.verdict(plan.rows, defender).doubt
        unsure = plan.rows.origin[np.minimum(doubt, 1 - doubt) > _SURE_ENOUGH]
        rows = repaired.rows.recorded
        rows = rows[~(rows.y & np.isin(rows.origin, unsure))]
        constraints = defender.constraints
        return repaired.adding(
            defender.context.seeded("triggers", hidden_attacks, rows, constraints)
        )

    def judge(self, rows: Rows, defender: Defender, rng: np.random.Generator) -> Verdict:
        doubt, foreign = np.ones(len(rows)), np.zeros(len(rows), bool)
        rest = ~stamped_rows(rows, rng)
        doubt[rest], foreign[rest] = _doubts(rows[rest], rng)
        reasons = {
            "carries what seems to be a backdoor's trigger": ~rest,
            "is of a region that contradicts the trusted flows": foreign,
            "its label is probably wrong": doubt > self.drop,
        }
        return Verdict.of(doubt, reasons, relabelled=rest & ~foreign & (doubt > self.relabel))


def _doubts(rows: Rows, rng: np.random.Generator) -> tuple[Scores, Mask]:
    """Each row's chance of being poison, and which rows are foreign and misleading."""
    if (~rows.trusted).sum() < _FEWEST_ROWS:
        return np.zeros(len(rows)), np.zeros(len(rows), bool)
    model = LabelModel(rows, rng)
    belief = model.predict(rows.y, ~rows.trusted)
    foreign, doubt = misleading_rows(rows, belief, model, rng), np.ones(len(rows))
    if foreign.any():
        rows = rows[~foreign]
        model = LabelModel(rows, rng)
        belief = model.predict(rows.y, ~rows.trusted)
    doubt[~foreign] = _chance_of_wrong_label(rows, belief, model, rng)
    return doubt, foreign


def _chance_of_wrong_label(
    rows: Rows, belief: Scores, model: LabelModel, rng: np.random.Generator
) -> Scores:
    """`belief` is each row's chance of being labelled an attack, by the labels of other rows."""
    has_trusted = np.bincount(rows.y[rows.trusted], minlength=2).min() >= FEWEST_TRUSTED_PER_CLASS
    flips = Flips.estimate(rows, belief)
    if flips.are_heavy:
        belief = flips.outvoted(rows, has_trusted, rng)
    elif flips:
        belief = flips.undone(rows, belief, model)
    attack = flips.posterior(belief, rows.y)
    if has_trusted and not flips.are_heavy:
        as_benign, as_attack = believable(rows, belief, rng)
        attack = attack * as_attack + (1 - attack) * (1 - as_benign)
    return np.where(rows.trusted, 0, np.abs(attack - rows.y))
