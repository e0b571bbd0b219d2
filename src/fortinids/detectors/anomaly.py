"""Detectors that learn what normal traffic is like, and need no labels."""

import dataclasses
from abc import abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fortinids.arrays import Mask, Matrix, Scores
from fortinids.detectors.base import Detector, as_matrix
from fortinids.evaluation.thresholds import USUAL_BUDGET, calibration_rows, within_budget


@dataclasses.dataclass(kw_only=True, eq=False)
class AnomalyDetector(Detector):
    """As in PyOD, `decision_function` is higher for stranger rows, and `predict` flags with 1."""

    needs_labels = False

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Learn from normal rows, and ignore `y`. Some rows are held out to set the threshold."""
        self._check_options()
        x = as_matrix(X)
        held_out = calibration_rows(len(x), USUAL_BUDGET, np.random.default_rng(self.random_state))
        return self.learn(x[~held_out], held_out[~held_out]).calibrate(x[held_out])

    def calibrate(self, X: ArrayLike, false_alarms: float = USUAL_BUDGET) -> Self:
        """Set the threshold of `predict`, from normal rows that `fit` has not seen."""
        self.threshold_ = within_budget(self.suspicion(X), false_alarms)
        return self

    def decision_function(self, X: ArrayLike) -> Scores:
        return self.suspicion(X)

    def predict(self, X: ArrayLike) -> NDArray[np.int64]:
        return (self.suspicion(X) > self.threshold_).astype(np.int64)

    def _fit(self, x: Matrix, y: Mask) -> None:
        self._fit_normal(x[~y] if y.any() else x)

    @abstractmethod
    def _fit_normal(self, x: Matrix) -> None: ...

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type=None, target_tags=TargetTags(required=False))
