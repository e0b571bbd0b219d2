"""Calibration: which rows set the threshold, and the papers' rules for tuning it instead."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fortinids.defences import Defence, Defender
from fortinids.detectors import DETECTORS
from fortinids.detectors.thresholds import calibration_rows, fewest_calibration_rows
from fortinids.evaluation.metrics import counts_by_threshold
from fortinids.internal.arrays import Mask, Scores

_LEFT_TO_DEFEND = 50
_HARMLESS_POISON = 0.2
"""Poison up to this share of the false-alarm rate hardly moves the threshold."""


def trusted_rows_needed(rate: float) -> int:
    """How many randomly drawn, trusted benign rows serve both this rate and the defences."""
    return fewest_calibration_rows(rate) + _LEFT_TO_DEFEND


def lowest_rate_for(trusted_rows: int) -> float:
    """The lowest false-alarm rate that so many of them serve."""
    return 1 / max(trusted_rows - _LEFT_TO_DEFEND + 1, 1)


def hold_out(defender: Defender, defences: Sequence[Defence], rate: float) -> Mask:
    """Choose the benign rows that no defence will see, and that will set the threshold.

    They are a random sample, since a defence would drop the very rows that cause false alarms.
    But poison among them would move the threshold. So they are trusted rows if there are enough,
    unless a classifier's labels prove to be sound: the many untrusted rows are then more precise.
    With too few trusted rows, `check_threshold` says whether the untrusted ones would do.
    """
    rows, rng = defender.rows, defender.context.rng("calibration")
    trusted, needed = rows.sampled & ~rows.y, fewest_calibration_rows(rate)
    count = int(trusted.sum())
    are_enough = count >= trusted_rows_needed(rate)
    # One short of a multiple of 1 / rate uses all of the rate, with the fewest rows.
    about_half = max((count // 2 + 1) // (needed + 1), 1) * (needed + 1) - 1
    if are_enough and not DETECTORS.find(defender.detector.name).needs_labels:
        return _sample(trusted, about_half, rng)

    pool = ~rows.y & ~rows.trusted
    pool = pool if pool.sum() >= 2 * needed else ~rows.y
    untrusted = pool.copy()
    untrusted[pool] = calibration_rows(int(pool.sum()), rate, rng)
    others = replace(defender, rows=rows[~untrusted])
    if are_enough and _wrong_labels(others, defences) > _HARMLESS_POISON * rate:
        return _sample(trusted, about_half, rng)
    return untrusted


def best_f1(is_attack: Mask, scores: Scores) -> float:
    """The threshold with the best F1, which only a user with labelled attacks could find."""
    values, caught, false = counts_by_threshold(is_attack, scores)
    return float(np.nextafter(values[np.argmax(caught / (caught + false + caught[-1]))], -np.inf))


def best_f1_near_prevalence(is_attack: Mask, scores: Scores) -> float:
    """The rule of Nkashama et al. (2022): the best of 100 percentiles near the benign share."""
    benign = 100 * (1 - is_attack.mean())
    tried = np.percentile(scores, np.linspace(max(benign - 5, 0), min(benign + 5, 100), 100))
    alerts = scores >= tried[:, None]
    f1 = (alerts & is_attack).sum(axis=1) / (alerts.sum(axis=1) + is_attack.sum())
    return float(np.nextafter(tried[f1.argmax()], -np.inf))


def _wrong_labels(defender: Defender, defences: Sequence[Defence]) -> float:
    """How many rows the sanitisers take for poison, as a share of those labelled benign."""
    rows = defender.rows
    plan = defender.plan(rows)
    for sanitiser in (defence for defence in defences if defence.runs_first):
        plan = sanitiser.defend(plan, defender)
    kept = plan.rows.recorded
    unchanged = kept.y == rows.y[rows.origin.searchsorted(kept.origin)]
    return float((len(rows) - unchanged.sum()) / (~rows.y).sum())


def _sample(among: Mask, count: int, rng: np.random.Generator) -> Mask:
    chosen = np.zeros(len(among), bool)
    chosen[rng.permutation(np.flatnonzero(among))[:count]] = True
    return chosen
