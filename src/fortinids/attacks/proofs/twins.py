"""Attack flows that a disguise makes equal to a benign flow, so that no model can tell them."""

import numpy as np

from fortinids.attacks.moves import Moves
from fortinids.attacks.moves.base import Owner
from fortinids.attacks.proofs.steering import Regions, steered
from fortinids.internal.arrays import Indices, Mask, Matrix

_TOLERANCE = 0.01
"""On a log scale. Two flows of one program differ by more than this in their times."""
_MOST_COMPARED, _MOST_STEERED, _PASSES = 1000, 100, 2


def has_twin(moves: Moves, x: Matrix, benign: Matrix) -> Mask:
    """Which attack flows some disguise, in one piece, makes equal to one of the `benign` flows.

    Each that is marked has such a disguise, to within 1% in every column. Others may have one too.
    """
    found = np.zeros(len(x), bool)
    if not len(x) or not len(benign):
        return found
    distinct, copy_of = np.unique(x, axis=0, return_inverse=True)
    rows, twins = _candidates(moves, distinct, np.bincount(copy_of), benign)
    if not len(rows):
        return found
    x, regions = distinct[rows], Regions(*[twins.astype(np.float64)] * 2)
    amounts = np.zeros((len(x), len(moves.is_free)))
    for _ in range(_PASSES):
        amounts = steered(moves, x, regions, amounts)
    row, pieces = moves.pieces(x, amounts)
    is_equal = regions[row].gaps(pieces[:, None]).max(axis=(1, 2)) <= _TOLERANCE
    return np.isin(copy_of, rows[np.bincount(row, ~is_equal) == 0])


def _candidates(moves: Moves, x: Matrix, copies: Indices, benign: Matrix) -> tuple[Indices, Matrix]:
    """The rows that are nearest to a benign flow within their bounds, and those flows."""
    row, low, high = moves.bounds(x)
    whole = row.searchsorted(np.arange(len(x)))
    low, high = low[whole], high[whole]
    # A flow's twins share the columns that no move changes, so only those are compared with it.
    is_fixed = (low == high).all(axis=0)
    _, group = np.unique(np.vstack([x, benign])[:, is_fixed], axis=0, return_inverse=True)
    own, theirs = np.split(group, [len(x)])
    is_dear = np.array([each.owner is not Owner.SET for each in moves.owners])
    order, found = np.argsort(-copies, kind="stable"), []
    for at in order[np.isin(own[order], theirs)][:_MOST_COMPARED]:
        alike = benign[theirs == own[at]]
        inside = alike[((low[at] <= alike) & (alike <= high[at])).all(axis=1)]
        if len(inside):
            distances = np.abs(np.arcsinh(inside) - np.arcsinh(x[at])) @ is_dear
            found.append((distances.min(), at, inside[distances.argmin()]))
    nearest = sorted(found, key=lambda each: each[0])[:_MOST_STEERED]
    return np.array([each[1] for each in nearest]), np.array([each[2] for each in nearest])
