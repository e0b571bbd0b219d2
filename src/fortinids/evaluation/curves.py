"""Proved recall against the attacker's budget, and against false alarms."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fortinids.attacks.proofs.flows import FlowProver
from fortinids.evaluation.assessment import Assessment
from fortinids.evaluation.weaknesses import BUDGET_SHARES
from fortinids.internal.arrays import Mask

FALSE_ALARM_RATES = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1)
_MOST_FLOWS = 600
_STEPS = 60
"""A curve takes many proofs, so each gives up early. A point may be low, but never too high."""


def proved_by_budget(assessment: Assessment) -> list[float]:
    """Proved recall at each of the `BUDGET_SHARES`. Without a proof, the list is empty."""
    proof, worst = assessment.proof, assessment.worst
    if proof is None or worst is None:
        return []
    shares = np.array(BUDGET_SHARES[::-1])[:, None]
    is_hopeless = (worst.cost <= shares) | ((shares == 1) & ~proof.is_proved)
    provers = [proof.prover.times(share) for share in reversed(BUDGET_SHARES)]
    return _curve(provers, (shares <= 1) & proof.is_proved, is_hopeless)[::-1]


def proved_by_false_alarms(assessment: Assessment) -> list[float]:
    """Proved recall at each of the `FALSE_ALARM_RATES`. Without a proof or benign flows, empty.

    Like a ROC curve, it reads each threshold off the assessed flows themselves. Of many
    attack flows, it takes an even sample.
    """
    proof, worst = assessment.proof, assessment.worst
    benign = assessment.scores[~assessment.is_attack]
    if proof is None or worst is None or not len(benign):
        return []
    thresholds = np.quantile(benign, 1 - np.array(FALSE_ALARM_RATES), method="inverted_cdf")
    each, own = thresholds[:, None], proof.prover.threshold
    is_hopeless = (worst.scores <= each) | ((each >= own) & ~proof.is_proved)
    some = np.argsort(proof.family.to_numpy(), kind="stable")[
        :: len(worst.scores) // _MOST_FLOWS + 1
    ]
    prover = replace(proof.prover, x=proof.prover.x[some])
    is_proved = (each <= own) & proof.is_proved[some]
    return _curve([prover.at(t) for t in thresholds], is_proved, is_hopeless[:, some])


def _curve(provers: Sequence[FlowProver], is_proved: Mask, is_hopeless: Mask) -> list[float]:
    """The share of flows that each prover proves. Each has an easier task than the one before.

    So a flow's first proof is found by bisection. The masks, of shape (provers, flows), say what
    is known already.
    """
    failed, first = is_hopeless.sum(axis=0), len(provers) - is_proved.sum(axis=0)
    while (is_open := failed < first).any():
        middle = np.where(is_open, (failed + first) // 2, -1)
        for at in np.unique(middle[is_open]):
            holds = provers[at].proves(middle == at, _STEPS)
            first[holds], failed[(middle == at) & ~holds] = at, at + 1
    return [float((first <= at).mean()) for at in range(len(provers))]
