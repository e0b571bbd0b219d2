"""Rows that had the same few values written into them, as a crude backdoor does."""

import numpy as np

from fortinids.features.rows import Rows
from fortinids.internal.arrays import Mask, Matrix

_FEWEST_CARRIERS, _FEWEST_COLUMNS = 20, 3
_SHARED = 0.9
_LIKE_CHANCE = 2.2
"""The most that the squared z-scores of a random sample's means come to, on average."""
_SAMPLE_ROWS, _TYPICAL_ROWS, _MOST_VALUES = 128, 2048, 40  # These only limit the time.


def stamped_rows(rows: Rows, rng: np.random.Generator) -> Mask:
    """Benign rows that share the exact values of an attack in a few columns, and nothing else.

    Flows that agree in several unusual values are of one kind, and stand out in other columns too.
    Rows that a trigger was stamped on are, in their other columns, like benign traffic at large.
    """
    benign, stamped = rng.permutation(np.flatnonzero(~rows.y)), np.zeros(len(rows), bool)
    if len(benign) < 10 * _FEWEST_CARRIERS:
        return stamped
    x, attacks = rows.x[benign], rows.x[rows.y]
    typical = x[:_TYPICAL_ROWS]
    mean, std = np.arcsinh(typical).mean(axis=0), np.arcsinh(typical).std(axis=0)
    usual = np.sort(typical, axis=0)[len(typical) // 2]
    varied = (typical == usual).mean(axis=0) < _SHARED
    for column, values in enumerate(np.ascontiguousarray(x.T)):
        for value in _repeated(values, attacks[:, column]):
            sample = x[np.flatnonzero(values == value)[:_SAMPLE_ROWS]]
            shared = (sample == sample[0]).sum(axis=0) >= _SHARED * len(sample)
            trigger, others = shared & (sample[0] != usual), ~shared & varied
            marks = sample[0, trigger]
            is_one_kind = 3 * np.count_nonzero(others) <= np.count_nonzero(varied)
            if is_one_kind or len({*marks.tolist()} - {0}) < _FEWEST_COLUMNS:
                continue
            offsets = (np.arcsinh(sample[:, others]).mean(axis=0) - mean[others]) / std[others]
            # The cap, at three standard deviations, keeps one wild column from deciding.
            if np.minimum(len(sample) * np.square(offsets), 9).mean() < _LIKE_CHANCE:
                carriers = benign[(x[:, trigger] == marks).all(axis=1)]
                is_from_attack = (attacks[:, trigger] == marks).all(axis=1).any()
                stamped[carriers] |= is_from_attack and not rows.trusted[carriers].any()
    return stamped


def _repeated(benign: Matrix, attacks: Matrix) -> Matrix:
    """Values that many benign rows have, though not most, and some attack too."""
    values, counts = np.unique(benign, return_counts=True)
    fit = (counts >= _FEWEST_CARRIERS) & (counts < len(benign) / 2)
    if fit.any():
        fit[fit] = np.isin(values[fit], np.unique(attacks), assume_unique=True)
    return np.asarray(values[fit][np.argsort(-counts[fit], kind="stable")[:_MOST_VALUES]])
