"""Where a score becomes an alert. An alert is a score strictly above the threshold."""

import math

import numpy as np

from fortinids.arrays import Scores

EVEN_ODDS = 0.5


def rows_for_budget(false_alarms: float) -> int:
    """The fewest held-out benign rows that can vouch for this rate of false alarms."""
    return math.ceil(round(1 / false_alarms, 9)) - 1


def within_budget(benign_scores: Scores, false_alarms: float) -> float:
    """The split-conformal threshold (Vovk et al., 2005) from benign rows unused in training.

    New benign rows of the same kind exceed it at a rate of at most `false_alarms`, on average.
    """
    rank = math.ceil(round((len(benign_scores) + 1) * (1 - false_alarms), 9))
    return float(np.sort(benign_scores)[rank - 1])
