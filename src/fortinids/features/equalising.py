"""Histogram equalisation: a scale on which two values are far apart if many rows lie between."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from fortinids.features.scaling import Scaler
from fortinids.internal.arrays import Indices, Matrix

STEPS = 64
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Equaliser:
    """A scale for each column: the mean of a value's rank and its place in the logarithmic range.

    The range alone hides the difference between two crowded values, such as packets of 60 and 74
    bytes. The rank alone cannot tell the largest value seen from one far beyond it. Both run from
    0 to 1, so no column outweighs another.
    """

    scaler: Scaler
    ranks: Matrix
    """For each column, the ranks at the ends of `STEPS` equal parts of its range."""

    @classmethod
    def fit(cls, x: Matrix, sample: Matrix) -> Self:
        """Learn the ranges from the rows `x`, and the ranks from a `sample` of them."""
        scaler, ends = Scaler.fit(x, "log-min-max"), np.linspace(0, 1, STEPS + 1)
        ranks = [
            column.searchsorted(ends - _ROUNDING) + column.searchsorted(ends + _ROUNDING)
            for column in np.sort(scaler(sample).T)
        ]
        return cls(scaler, (np.array(ranks) / (2 * len(sample))).astype(np.float32))

    def __call__(self, x: Matrix) -> Matrix:
        # Most columns of encoded flows hold 0 and 1, and those need working out only once.
        is_one = x == 1
        one, zero = self._of_one_and_zero
        points: Matrix = np.where(is_one, one, zero)
        others = np.flatnonzero((is_one != (x != 0)).any(axis=0))
        points[:, others] = self._of_cells(x.T[others], others[:, None]).T
        return points

    @cached_property
    def _of_one_and_zero(self) -> Matrix:
        return self._of_cells(np.array([[1], [0]], np.float32), np.arange(len(self.ranks)))

    def _of_cells(self, values: Matrix, columns: Indices) -> Matrix:
        place = Scaler(self.scaler.centre[columns], self.scaler.spread[columns], log=True)(values)
        within = place.clip(0, 1)
        steps = within * STEPS
        whole = np.minimum(np.floor(steps), STEPS - 1)
        at = columns * (STEPS + 1) + whole.astype(np.intp)
        below, above = self.ranks.take(at), self.ranks.take(at + 1)
        rank = below + (steps - whole) * (above - below)
        scaled: Matrix = place + (rank - within) / 2  # Past the range, the place counts in full.
        return scaled
