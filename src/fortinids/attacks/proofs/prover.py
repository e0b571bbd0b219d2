"""The prover: does any point of a box of encoded flows score at or under a threshold?"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fortinids.detectors.trees.ensemble import Ensemble
from fortinids.detectors.trees.scorer import NoTrees, TreeScorer
from fortinids.internal.arrays import Indices, Mask, Matrix, Scores
from fortinids.internal.cores import in_threads

DEFAULT_STEPS = 2000
_BOXES_PER_THREAD = 512
_LINK_ERROR = 1e-12
"""Far more than the relative error of a link in float64, whose rounding need not be monotone."""
_LARGEST_TOTAL = 1e30


@dataclass(frozen=True)
class Searched:
    """What the prover found in each box. One that is neither safe nor unsafe is undecided."""

    is_safe: Mask
    """Every point of the box scores over the threshold."""
    is_unsafe: Mask
    """It has a region that scores no higher, from `low` to `high`."""
    low: Scores
    high: Scores


class Prover:
    """A search of boxes for points that a sum of trees scores low."""

    def __init__(self, scorer: TreeScorer) -> None:
        from fortinids.attacks.proofs.kernel import Nodes, summarise

        self._parts = [*scorer.guards, scorer]
        trees = Ensemble.weighted([(part.ensemble, 1) for part in self._parts])
        roots, feature, threshold, children, value = vars(trees).values()
        part_ends = np.cumsum([len(part.ensemble.roots) for part in self._parts])
        if not np.isfinite(value).all() or np.isnan(threshold).any():
            raise NoTrees("The trees hold values that are not numbers. Train the model again.")
        summary = summarise(children, value)
        self._row_type, exact = threshold.dtype, threshold.astype(np.float64)
        self._nodes = Nodes(roots, feature, exact, children, *summary, part_ends)

    def search(
        self,
        low: Matrix,
        high: Matrix,
        threshold: float,
        flow: Indices | None = None,
        steps: int = DEFAULT_STEPS,
    ) -> Searched:
        """Decide each box, from a row of `low` to the same row of `high`, both included.

        Args:
            low: The low ends. An end that is not a number is no limit.
            high: The high ends.
            threshold: A safe box scores over this everywhere.
            flow: Which flow each box is of. After an unsafe box, the flow's next may be skipped.
            steps: How many parts of one box to look at before giving up. No clock is read.
        """
        from fortinids.attacks.proofs.kernel import SAFE, UNSAFE, search_boxes

        if low.shape != high.shape or self._nodes.feature.max() >= low.shape[1]:
            raise ValueError("The boxes do not have the columns of the trees.")
        # Trees read rows in their thresholds' type. Rounding is monotone, so it loses no row.
        with np.errstate(over="ignore"):
            rounded = [np.asarray(e, self._row_type) for e in (low, high)]
        lows, highs = (np.array(ends, np.float64, order="C") for ends in rounded)
        lows[np.isnan(lows)], highs[np.isnan(highs)] = -np.inf, np.inf
        if (lows > highs).any():
            raise ValueError("A box ends before it begins.")
        flow = np.arange(len(low)) if flow is None else np.array(flow, np.int64)
        limits = np.array([_highest_total(p.link, threshold) + p.tolerance for p in self._parts])
        outcome = np.empty(len(low), np.int8)

        def search_some(some: slice) -> None:
            search_boxes(
                self._nodes, flow[some], lows[some], highs[some], limits, steps, outcome[some]
            )

        in_threads(search_some, len(low), _BOXES_PER_THREAD)
        return Searched(outcome == SAFE, outcome == UNSAFE, lows, highs)


def _highest_total(link: Callable[[Scores], Scores], threshold: float) -> float:
    """A total such that every higher one scores over the threshold, and barely more than needed."""
    threshold += _LINK_ERROR * abs(threshold)
    under, over = -_LARGEST_TOTAL, _LARGEST_TOTAL
    with np.errstate(over="ignore"):
        if not link(np.array([over]))[0] > threshold:
            return np.inf
        for _ in range(20):
            totals = np.linspace(under, over, 257)
            is_over = link(totals) > threshold
            if is_over.all():
                return -np.inf
            last_under = np.flatnonzero(~is_over)[-1]
            under, over = totals[last_under : last_under + 2]
    return float(over)
