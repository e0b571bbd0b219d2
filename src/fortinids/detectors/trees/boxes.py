"""Boosting on boxes: trees that are fitted to the lowest score anywhere in a box.

Each column is given to LightGBM twice. The score may only rise with the first copy, and only fall
with the second. A flow has its value in both. A box has its low end in the first and its high end
in the second, and so scores no higher than any flow inside it. One ordinary fit therefore raises
the worst case of every box, with no search for it. The trees then read both copies from the one
column.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fortinids.detectors.trees.ensemble import Ensemble
from fortinids.detectors.trees.lightgbm import grow
from fortinids.internal.arrays import Indices, Mask, Matrix, Scores

_ROWS_PER_BIN, _FEWEST_BINS, _MOST_BINS = 64, 63, 255


@dataclass(frozen=True)
class BoxTable:
    """Benign flows and then boxes of attacks, as one table with both copies of each column."""

    x: Matrix
    y: Mask
    source: Indices
    """For each column of `x`, the column of the flows."""
    direction: Indices
    """1 if the score may only rise with it, -1 if only fall, and 0 if no box has any width."""

    @classmethod
    def of(cls, benign: Matrix, low: Matrix, high: Matrix) -> Self | None:
        """The table, or None if no column could tell a box from the benign flows."""
        least, most = benign.min(axis=0), benign.max(axis=0)
        is_wide = (low < high).any(axis=0)
        # An end that is beyond every benign flow in every box can tell nothing apart.
        copies = ~is_wide, is_wide & (low > least).any(axis=0), is_wide & (high < most).any(axis=0)
        fixed, rising, falling = map(np.flatnonzero, copies)
        source = np.concatenate([fixed, rising, falling])
        if not len(source):
            return None
        ends = low[:, fixed], np.maximum(low, least)[:, rising], np.minimum(high, most)[:, falling]
        x = np.vstack([benign[:, source], np.hstack(ends)])
        direction = np.repeat([0, 1, -1], [len(fixed), len(rising), len(falling)])
        return cls(x, np.arange(len(x)) >= len(benign), source, direction)

    def fit(self, weights: Scores, trees: int, settings: dict[str, Any]) -> Ensemble:
        """Trees on the table's columns. Rows of weight 0 are left out."""
        used = weights > 0
        # On few rows, the search through the bins is most of the work, and fewer prove as much.
        # But trees on plain flows stand in for the classifier, and must be as sharp.
        bins = int(np.clip(used.sum() // _ROWS_PER_BIN, _FEWEST_BINS, _MOST_BINS))
        bins = bins if self.direction.any() else _MOST_BINS
        settings = settings | {"monotone_constraints": self.direction.tolist(), "max_bin": bins}
        return grow(self.x[used], self.y[used], weights[used], trees, settings)

    def on_flows(self, trees: Ensemble) -> Ensemble:
        """The same trees, on the flows' own columns."""
        return replace(trees, feature=self.source[trees.feature].astype(np.uint32))
