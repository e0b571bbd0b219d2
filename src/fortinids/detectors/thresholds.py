"""Thresholds that keep a false-alarm rate. An alert is a score strictly above the threshold."""

import math

import numpy as np

from fortinids.errors import InputError, TooFewRows
from fortinids.internal.arrays import Mask, Scores

EVEN_ODDS = 0.5
DEFAULT_FALSE_ALARMS = 0.01

_CALIBRATION_SHARE, _AMPLE_CALIBRATION_ROWS = 0.2, 20_000


def fewest_calibration_rows(false_alarms: float) -> int:
    """The fewest held-out benign rows that can set a threshold for this rate."""
    return math.ceil(round(1 / false_alarms, 9)) - 1


def check_benign_rows(source: str, benign_rows: int, false_alarms: float) -> None:
    """Refuse too few rows for both training and calibration. `source` is for the message."""
    if benign_rows < (least := 2 * fewest_calibration_rows(false_alarms)):
        raise TooFewRows(
            f"{source} is too small: it has {benign_rows:,} normal rows, and a false-alarm rate "
            f"of {false_alarms:g} needs at least {least:,}. Add flows, or raise --false-alarms "
            "(in a study, the key false_alarms)."
        )


def calibration_rows(benign_rows: int, false_alarms: float, rng: np.random.Generator) -> Mask:
    """Which benign rows to keep out of the fit, and to set the threshold on."""
    check_benign_rows("The training set", benign_rows, false_alarms)
    needed = fewest_calibration_rows(false_alarms)
    count = min(round(_CALIBRATION_SHARE * benign_rows), max(_AMPLE_CALIBRATION_ROWS, 20 * needed))
    return rng.permutation(benign_rows) < max(count, needed)


def conformal_threshold(benign_scores: Scores, false_alarms: float) -> float:
    """The split-conformal threshold (Vovk et al., 2005) from benign rows unused in training.

    New benign rows of the same kind exceed it at a rate of at most `false_alarms`, on average.
    """
    rank = math.ceil(round((len(benign_scores) + 1) * (1 - false_alarms), 9))
    if not 0 < rank <= len(benign_scores):
        raise InputError(
            f"{len(benign_scores):,} rows cannot set a false-alarm rate of {false_alarms:g}. "
            "Give more rows, or a higher rate below 1."
        )
    return float(np.sort(benign_scores)[rank - 1])
