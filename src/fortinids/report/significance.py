"""Paired tests of whether two models differ, on the same splits and the same test flows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit

from fortinids.internal.arrays import Mask

LEVEL = 0.05

Tally = NDArray[np.int64]
"""Test flows counted by [is an attack, the first model is wrong, the second model is wrong]."""
_IS_ATTACK, _FIRST_IS_WRONG, _SECOND_IS_WRONG = np.indices((2, 2, 2)).astype(bool)

Terms = tuple[NDArray[Any], NDArray[Any]]
Measure = Callable[[Mask, Mask], Terms]
"""A ratio of two sums over the test flows: from `is_attack` and `is_wrong`, each flow's terms."""


def recall(is_attack: Mask, is_wrong: Mask) -> Terms:
    return is_attack & ~is_wrong, is_attack


def false_alarm_rate(is_attack: Mask, is_wrong: Mask) -> Terms:
    return ~is_attack & is_wrong, ~is_attack


def f1(is_attack: Mask, is_wrong: Mask) -> Terms:
    caught = 2 * (is_attack & ~is_wrong)
    return caught, caught + is_wrong


MEASURES: dict[str, Measure] = {"Recall": recall, "False alarms": false_alarm_rate, "F1": f1}


@dataclass(frozen=True)
class Difference:
    """By how much a second model's measure exceeds a first's, on one seed's test flows."""

    value: float
    variance: float
    """From the sampling of the test flows alone."""
    step: float
    """About how far one flow moves the measure."""

    @classmethod
    def of(cls, measure: Measure, tally: Tally) -> Self | None:
        """None if the measure is undefined on these flows."""
        ratios, influences = [], []
        for is_wrong in _FIRST_IS_WRONG, _SECOND_IS_WRONG:
            above, below = measure(_IS_ATTACK, is_wrong)
            if not (total := (tally * below).sum()):
                return None
            ratios.append((tally * above).sum() / total)
            influences.append((above - ratios[-1] * below) / total)  # The delta method.
        variance = (tally * np.square(influences[1] - influences[0])).sum()
        return cls(float(ratios[1] - ratios[0]), float(variance), float(1 / total))


@dataclass(frozen=True)
class PairedTest:
    """A mean difference, with its 95% confidence interval and its two-sided p-value."""

    mean: float
    interval: tuple[float, float]
    p: float


def paired_test(seeds: Sequence[Difference], test_to_training: float | None) -> PairedTest:
    """Test the differences of two or more seeds against zero.

    Seeds share most of their flows, so a plain paired t-test would find differences that are not
    there. Where each seed splits afresh, this is the corrected resampled t-test (Nadeau and
    Bengio, 2003). Where all share their test flows, the sampling error of those is added once to
    that of the seeds, with Satterthwaite's degrees of freedom.

    Args:
        seeds: The difference in each seed.
        test_to_training: The ratio of test to training flows, or None if the test flows are fixed.
    """
    values, count = np.array([seed.value for seed in seeds]), len(seeds)
    mean, spread = float(values.mean()), float(values.var(ddof=1))
    sampling = float(np.mean([seed.variance for seed in seeds]))
    if test_to_training is None:
        variance = spread / count + sampling
        freedom = (count - 1) * (variance * count / spread) ** 2 if spread else np.inf
    else:
        # A few seeds may agree by chance more closely than their sampling error allows.
        variance = max(spread, sampling) * (1 / count + test_to_training)
        freedom = count - 1
    # Counts of flows are whole numbers, so a difference of one flow is never significant.
    step = float(np.mean([seed.step for seed in seeds]))
    error = max(np.sqrt(variance), step / 2)
    p = 2 * stdtr(freedom, -max(abs(mean) - step, 0) / error)
    margin = float(stdtrit(freedom, 1 - LEVEL / 2) * error + step)
    return PairedTest(mean, (max(mean - margin, -1), min(mean + margin, 1)), float(p))


def holm(p_values: Sequence[float]) -> list[float]:
    """P-values that are adjusted for how many there are, by Holm's (1979) step-down method."""
    order = np.argsort(p_values)
    scaled = np.asarray(p_values)[order] * np.arange(len(order), 0, -1)
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum(np.maximum.accumulate(scaled), 1)
    return list(map(float, adjusted))
