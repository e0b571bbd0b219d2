"""The base class of the classifiers that are made of trees, and so can be proved."""

import copy
from dataclasses import dataclass
from typing import Self

import numpy as np

from fortinids.detectors.base import Classifier, probability
from fortinids.detectors.trees.ensemble import Ensemble, TreeDetector
from fortinids.detectors.trees.scorer import TreeScorer
from fortinids.internal.arrays import Arrays, Mask, Matrix, Scores, under


@dataclass(kw_only=True, eq=False)
class TreeClassifier(TreeDetector, Classifier):
    """A classifier whose score rises with the total of its trees.

    Hardening gives it a guard: further trees, whose total is the log odds of a disguised attack.
    Its score is then the higher of the two, so the guard can add alerts and never remove one.
    """

    @property
    def guard(self) -> Ensemble | None:
        return getattr(self, "guard_", None)

    def guarded(self, guard: Ensemble) -> Self:
        """A copy with this guard."""
        twin = copy.copy(self)
        twin.guard_ = guard
        return twin

    def as_trees(self) -> TreeScorer:
        """The trees, and the link from their total to the score."""
        guard = TreeScorer(self.guard, probability) if self.guard else None
        return TreeScorer(self.ensemble_, self._link, guard=guard)

    def learn(self, x: Matrix, y: Mask) -> Self:
        vars(self).pop("guard_", None)
        return super().learn(x, y)

    def _link(self, total: Scores) -> Scores:
        return probability(total)

    def _suspicion(self, x: Matrix) -> Scores:
        if self.guard is None:
            return self._link(self.ensemble_.total(x))
        own, guard = Ensemble.totals([self.ensemble_, self.guard], x).T
        return np.maximum(self._link(own), probability(guard))

    def _arrays(self) -> Arrays:
        guard = vars(self.guard) if self.guard else {}
        return super()._arrays() | {f"guard/{name}": array for name, array in guard.items()}

    def _restore(self, arrays: Arrays, columns: int) -> None:
        super()._restore(arrays, columns)
        if guard := under("guard/", arrays):
            self.guard_ = Ensemble.restore(guard, columns)
