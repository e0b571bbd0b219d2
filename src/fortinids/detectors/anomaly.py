"""Detectors that learn what normal traffic is like, and need no labels."""

import copy
import dataclasses
import logging
from abc import abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fortinids.detectors.base import Detector
from fortinids.detectors.thresholds import (
    DEFAULT_FALSE_ALARMS,
    calibration_rows,
    conformal_threshold,
)
from fortinids.detectors.trees.ensemble import Ensemble
from fortinids.internal.arrays import Arrays, Mask, Matrix, Scores, under
from fortinids.internal.text import percent

log = logging.getLogger(__name__)


@dataclasses.dataclass(kw_only=True, eq=False)
class AnomalyDetector(Detector):
    """A detector that needs no labels. As in PyOD, a higher `decision_function` is stranger."""

    needs_labels = False

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Learn from normal rows, and ignore `y`. Some rows are held out to set the threshold."""
        x = self._training_rows(X)
        rate = max(DEFAULT_FALSE_ALARMS, 1 / (len(x) // 2 + 1))
        if rate > DEFAULT_FALSE_ALARMS:
            log.warning(
                "%d rows are too few for 1%% of false alarms. Expect %s.", len(x), percent(rate)
            )
        held_out = calibration_rows(len(x), rate, np.random.default_rng(self.random_state))
        return self.learn(x[~held_out], held_out[~held_out]).calibrate(x[held_out], rate)

    def calibrate(self, X: ArrayLike, false_alarms: float = DEFAULT_FALSE_ALARMS) -> Self:
        """Set the threshold of `predict`, from normal rows that `fit` has not seen."""
        self.threshold_ = conformal_threshold(self.suspicion(X), false_alarms)
        return self

    def ignoring(self, hidden: Mask) -> Self:
        """A copy that takes the `hidden` columns for 0, as they must have been in its training."""
        twin = copy.copy(self)
        twin.hidden_ = hidden
        return twin

    def knowing(self, attacks: Ensemble) -> Self:
        """A copy that scores a row no lower than the total of some trees, which know `attacks`."""
        twin = copy.copy(self)
        twin.known_attacks_ = attacks
        return twin

    def suspicion(self, X: ArrayLike) -> Scores:
        x = self._rows(X)
        if hasattr(self, "hidden_"):
            x = x * ~self.hidden_
        scores = self._suspicion(x)
        if hasattr(self, "boost_"):  # Only files of format 1 have these trees.
            trees, (middle, spread) = self.boost_
            scores = np.arcsinh((scores - middle) / spread) + trees.total(x)
        if hasattr(self, "known_attacks_"):
            scores = np.maximum(scores, self.known_attacks_.total(x))
        return scores

    def arrays(self) -> Arrays:
        arrays = dict(super().arrays())
        if hasattr(self, "hidden_"):
            arrays["hidden columns"] = self.hidden_
        if hasattr(self, "boost_"):
            arrays |= _stored("boost/", self.boost_[0]) | {"boost scale": self.boost_[1]}
        if hasattr(self, "known_attacks_"):
            arrays |= _stored("known attacks/", self.known_attacks_)
        return arrays

    def restore(self, arrays: Arrays, columns: int) -> Self:
        if "hidden columns" in arrays:
            self.hidden_ = arrays["hidden columns"].astype(bool).reshape(columns)
        if "boost scale" in arrays:
            self.boost_ = _trees("boost/", arrays, columns), arrays["boost scale"].reshape(2)
        if under("known attacks/", arrays):
            self.known_attacks_ = _trees("known attacks/", arrays, columns)
        return super().restore(arrays, columns)

    def decision_function(self, X: ArrayLike) -> Scores:
        return self.suspicion(X)

    def _fit(self, x: Matrix, y: Mask) -> None:
        for of_earlier_fit in "hidden_", "boost_", "known_attacks_":
            vars(self).pop(of_earlier_fit, None)
        self._fit_normal(x[~y] if y.any() else x)

    @abstractmethod
    def _fit_normal(self, x: Matrix) -> None: ...

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type=None, target_tags=TargetTags(required=False))


def _stored(prefix: str, trees: Ensemble) -> Arrays:
    return {prefix + name: array for name, array in vars(trees).items()}


def _trees(prefix: str, arrays: Arrays, columns: int) -> Ensemble:
    trees = Ensemble(**under(prefix, arrays))
    trees.check(columns)
    return trees
