"""How much of the traffic is not benign, judged by a sample that is."""

from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

from fortinids.internal.arrays import Scores

_RISK = 0.001
"""The chance that an end of the range is wrong, if the scores are independent.

Those of cross-fitted trees are not, and their ranges are wrong in a few cases of a hundred.
"""
_LIMITS = 8


class Excess(NamedTuple):
    """A share of the traffic, and a range that holds the true share."""

    estimate: float
    low: float
    high: float


def excess_over(benign: Scores, traffic: Scores, risk: float = _RISK) -> Excess:
    """The share of the `traffic` that a fair sample of `benign` flows does not account for.

    Both are scores without ties, which are higher for attacks. Above any score, the traffic holds
    its attacks and the same share of its benign flows as the sample does. What is left over is the
    estimate of Storey (2002). The low end needs no assumption about the attacks. The high end
    assumes that they score above the median benign flow: those that no column tells from the most
    ordinary benign flows cannot be counted.
    """
    ranks = np.unique(np.geomspace(1, len(benign) // 2, _LIMITS).round().astype(int))
    above = len(traffic) - np.sort(traffic).searchsorted(np.sort(benign)[-ranks])
    share = above / len(traffic)
    # The traffic's benign flows, twice those under the median, are a sample too. That widens the
    # range as fewer trusted ones would.
    worth = 1 / (1 + len(benign) / (2 * (len(traffic) - above[-1] + 1)))

    def left_over(chance: float) -> Scores:
        # The share of all benign flows above the sample's k-th highest has a beta distribution.
        expected: Scores = betaincinv(worth * ranks, worth * (len(benign) + 1 - ranks), chance)
        return ((share - expected) / (1 - expected)).clip(0, 1)

    low = float(left_over(1 - risk / len(ranks)).max())
    # High limits miss attacks and low ones are noisy, so the estimate takes those between.
    estimate = max(float(left_over(0.5)[len(ranks) // 2 : -1].mean()), low)
    return Excess(estimate, low, max(float(left_over(risk)[-2:].max()), estimate))


def most_among(found: int, rows: int) -> float:
    """The highest share that a random sample of `rows` allows, if so many were `found` in it."""
    return float(betaincinv(found + 1, rows - found, 1 - _RISK))
