"""Sending rows down trees with NumPy, for a process too short to be worth loading the kernel."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

import numpy as np

from fortinids.internal.arrays import Matrix, Scores

if TYPE_CHECKING:
    from fortinids.detectors.trees.ensemble import Ensemble

_WALKS = 8_000_000
"""Rows times trees. So many take NumPy about as long as it takes to load Numba."""
_WALKS_PER_NODE = 40
"""What each node costs, however few rows reach it."""

_walks_left = ContextVar("walks_left", default=0)


@contextmanager
def delaying_the_kernel() -> Iterator[None]:
    """Within this, trees are walked with NumPy until the job turns out to be a long one."""
    token = _walks_left.set(_WALKS)
    try:
        yield
    finally:
        _walks_left.reset(token)


def walked_totals(ensembles: Sequence["Ensemble"], x: Matrix) -> Scores | None:
    """`Ensemble.totals`, to the last bit. None if the kernel is the better choice."""
    if (left := _walks_left.get()) <= 0:
        return None
    left -= sum(len(x) * len(e.roots) + _WALKS_PER_NODE * len(e.value) for e in ensembles)
    _walks_left.set(left)
    if left <= 0:
        return None
    columns = np.ascontiguousarray(x.T)
    return np.array([_total(ensemble, columns) for ensemble in ensembles]).T


def _total(trees: "Ensemble", columns: Matrix) -> Scores:
    sums, every = np.zeros(columns.shape[1]), np.arange(columns.shape[1])
    children, feature = trees.children.tolist(), trees.feature.tolist()
    for root in trees.roots.tolist():
        pending = [(root, every)]
        while pending:
            node, rows = pending.pop()
            first, second = children[node]
            if first == 0:
                sums[rows] += trees.value[node]
            elif len(rows):
                above = columns[feature[node]].take(rows) > trees.threshold[node]
                pending += (first, rows.compress(~above)), (second, rows.compress(above))
    return sums
