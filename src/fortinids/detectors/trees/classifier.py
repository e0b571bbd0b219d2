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

    Hardening gives it guards: further trees, whose totals are the log odds of a disguised attack.
    Its score is then the highest of them all, so a guard can add alerts and never remove one.
    """

    @property
    def guards(self) -> tuple[Ensemble, ...]:
        return getattr(self, "guards_", ())

    def guarded(self, guards: tuple[Ensemble, ...]) -> Self:
        """A copy with these guards."""
        twin = copy.copy(self)
        twin.guards_ = guards
        return twin

    def as_trees(self) -> TreeScorer:
        """The trees, and the link from their total to the score."""
        guards = tuple(TreeScorer(guard, probability) for guard in self.guards)
        return TreeScorer(self.ensemble_, self._link, guards=guards)

    def learn(self, x: Matrix, y: Mask) -> Self:
        vars(self).pop("guards_", None)
        return super().learn(x, y)

    def _link(self, total: Scores) -> Scores:
        return probability(total)

    def _suspicion(self, x: Matrix) -> Scores:
        totals = Ensemble.totals([self.ensemble_, *self.guards], x)
        own = self._link(totals[:, 0])
        return np.maximum(own, probability(totals[:, 1:].max(axis=1))) if self.guards else own

    def _arrays(self) -> Arrays:
        return super()._arrays() | {
            f"guard-{number}/{name}": array
            for number, guard in enumerate(self.guards)
            for name, array in vars(guard).items()
        }

    def _restore(self, arrays: Arrays, columns: int) -> None:
        super()._restore(arrays, columns)
        guards: list[Ensemble] = []
        while found := under(f"guard-{len(guards)}/", arrays):
            guards.append(Ensemble.restore(found, columns))
        self.guards_ = tuple(guards)
