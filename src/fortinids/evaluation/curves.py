"""Proved recall against the attacker's budget, and against false alarms."""

import numpy as np

from fortinids.evaluation.assessment import Assessment
from fortinids.evaluation.weaknesses import BUDGET_SHARES

FALSE_ALARM_RATES = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1)


def proved_by_budget(assessment: Assessment) -> list[float]:
    """Proved recall at each of the `BUDGET_SHARES`. Without a proof, the list is empty."""
    proof, worst = assessment.proof, assessment.worst
    if proof is None or worst is None:
        return []
    prover, is_proved, curve = proof.prover, proof.is_proved.copy(), []
    for share in reversed(BUDGET_SHARES):  # What is proved stays so against a weaker attacker.
        if share < 1:
            is_proved |= prover.times(share).proves(among=~is_proved & (worst.cost > share))
        curve.append(float(is_proved.mean()))
    return curve[::-1]


def proved_by_false_alarms(assessment: Assessment) -> list[float]:
    """Proved recall at each of the `FALSE_ALARM_RATES`. Without a proof or benign flows, empty.

    Like a ROC curve, it reads each threshold off the assessed flows themselves.
    """
    proof, worst = assessment.proof, assessment.worst
    benign = assessment.scores[~assessment.is_attack]
    if proof is None or worst is None or not len(benign):
        return []
    is_proved, curve = np.zeros(len(proof.is_proved), bool), []
    for rate in FALSE_ALARM_RATES:  # What is proved stays so under a lower threshold.
        threshold = float(np.quantile(benign, 1 - rate, method="inverted_cdf"))
        if threshold <= proof.prover.threshold:
            is_proved |= proof.is_proved
        is_open = ~is_proved & (worst.scores > threshold)
        is_proved |= proof.prover.at(threshold).proves(among=is_open)
        curve.append(float(is_proved.mean()))
    return curve
