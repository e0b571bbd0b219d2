"""How much of the traffic is not benign, judged by a sample that is."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fortinids.features.rows import Rows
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
        expected = _beta_quantile(worth * ranks, worth * (len(benign) + 1 - ranks), chance)
        return np.asarray((share - expected) / (1 - expected)).clip(0, 1)

    low = float(left_over(1 - risk / len(ranks)).max())
    # High limits miss attacks and low ones are noisy, so the estimate takes those between.
    estimate = max(float(left_over(0.5)[len(ranks) // 2 : -1].mean()), low)
    return Excess(estimate, low, max(float(left_over(risk)[-2:].max()), estimate))


def with_review(estimate: float, ends: tuple[float, float], rows: Rows) -> tuple[float, float]:
    """The range, with its high end from the attacks that a reviewer found among the `rows`.

    That end is closer, and counts attacks that no column shows. But trusted files often leave
    attacks out, so it is ignored if it falls short of the `estimate`.
    """
    found, reviewed = int((rows.sampled & rows.y).sum()), int(rows.sampled.sum())
    high = float(_beta_quantile(found + 1, reviewed - found, 1 - _RISK))
    return (ends[0], high) if found and high >= estimate else ends


def _beta_quantile(a: ArrayLike, b: ArrayLike, chance: float) -> Scores:
    from scipy.special import betaincinv

    return np.asarray(betaincinv(a, b, chance))
