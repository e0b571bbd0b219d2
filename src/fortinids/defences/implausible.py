"""Rows that were not recorded as they stand, whatever their labels say."""

import numpy as np

from fortinids.arrays import Mask, Matrix
from fortinids.rows import Rows

_FEWEST_TRUSTED, _FEWEST_COUNTS = 20, 4
_FEWEST_STAMPED, _LOOKED_AT, _MOST_CANDIDATES = 10, 32, 40
_SHARED, _UNUSUAL, _TRIGGER_COLUMNS, _AS_VARIED = 0.9, 0.5, 3, 0.6


def impossible_rows(rows: Rows) -> Mask:
    """Those with fractions in most of the columns that hold counts in every trusted row."""
    known = rows.x[rows.trusted]
    if len(known) < _FEWEST_TRUSTED:
        return np.zeros(len(rows), bool)
    counts = (
        (known == np.rint(known)).all(axis=0)
        & (known.max(axis=0) > 1)
        & (known.max(axis=0) < 2**22)
    )
    values = rows.x[:, counts]
    broken: Mask = (values != np.rint(values)).sum(axis=1) > max(
        counts.sum() / 2, _FEWEST_COUNTS - 1
    )
    return broken


def stamped_rows(rows: Rows, among: Mask, rng: np.random.Generator) -> Mask:
    """Benign rows that share the exact values of an attack in a few columns, and nothing else.

    Flows that agree in several unusual values are of one kind, and alike in other ways too. Rows
    that a trigger was stamped on are as varied, in their other columns, as benign traffic at large.
    """
    benign = np.flatnonzero(among & ~rows.y)
    stamped = np.zeros(len(rows), bool)
    if len(benign) < 10 * _FEWEST_STAMPED:
        return stamped
    columns = np.ascontiguousarray(rows.x[benign].T)
    typical = columns[:, rng.integers(len(benign), size=512)]
    usual_variety = _variety(typical[:, :256])
    attacks = rows.x[rows.y & among]
    for column, values in enumerate(columns):
        for value in _candidates(values, attacks[:, column]):
            members = np.flatnonzero(values == value)
            sample = columns[:, members[rng.integers(len(members), size=_LOOKED_AT)]]
            centre = np.sort(sample, axis=1)[:, _LOOKED_AT // 2, None]
            shared = (sample == centre).mean(axis=1) >= _SHARED
            trigger = shared & ((typical == centre).mean(axis=1) < _UNUSUAL)
            if trigger.sum() < _TRIGGER_COLUMNS:
                continue
            if _variety(sample)[~trigger].sum() > _AS_VARIED * usual_variety[~trigger].sum() > 0:
                carriers = benign[(columns[trigger] == centre[trigger]).all(axis=0)]
                is_borrowed = (attacks[:, trigger] == centre[trigger].T).all(axis=1).any()
                stamped[carriers] |= is_borrowed and not rows.trusted[carriers].any()
    return stamped


def _candidates(benign: Matrix, attacks: Matrix) -> Matrix:
    """Values that many benign rows have, though not most, and some attack too."""
    values, counts = np.unique(benign, return_counts=True)
    fit = (counts >= _FEWEST_STAMPED) & (counts < _UNUSUAL * len(benign))
    fit[fit] = np.isin(values[fit], attacks)
    commonest: Matrix = values[fit][np.argsort(-counts[fit], kind="stable")[:_MOST_CANDIDATES]]
    return commonest


def _variety(columns: Matrix) -> Matrix:
    """For each column, how far apart two rows lie, on a log scale, up to 1."""
    gaps: Matrix = np.abs(np.diff(np.arcsinh(columns), axis=1)).clip(0, 1).mean(axis=1)
    return gaps
