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

    def boosted(self, trees: Ensemble, normal: Matrix) -> Self:
        """A copy that adds the total of `trees` to its score, scaled by that of `normal` rows."""
        middle, high = np.quantile(self.suspicion(normal), [0.5, 0.99])
        twin = copy.copy(self)
        twin.boost_ = trees, np.array([middle, max(high - middle, 1e-9)])
        return twin

    def suspicion(self, X: ArrayLike) -> Scores:
        x = self._rows(X)
        scores = self._suspicion(x)
        if not hasattr(self, "boost_"):
            return scores
        trees, (middle, spread) = self.boost_
        boosted: Scores = np.arcsinh((scores - middle) / spread) + trees.total(x)
        return boosted

    def arrays(self) -> Arrays:
        if not hasattr(self, "boost_"):
            return super().arrays()
        trees, scale = self.boost_
        added = {f"boost/{name}": array for name, array in vars(trees).items()}
        return super().arrays() | added | {"boost scale": scale}

    def restore(self, arrays: Arrays, columns: int) -> Self:
        if "boost scale" in arrays:
            self.boost_ = Ensemble(**under("boost/", arrays)), arrays["boost scale"].reshape(2)
            self.boost_[0].check(columns)
        return super().restore(arrays, columns)

    def decision_function(self, X: ArrayLike) -> Scores:
        return self.suspicion(X)

    def _fit(self, x: Matrix, y: Mask) -> None:
        vars(self).pop("boost_", None)  # It was scaled to the scores of an earlier fit.
        self._fit_normal(x[~y] if y.any() else x)

    @abstractmethod
    def _fit_normal(self, x: Matrix) -> None: ...

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type=None, target_tags=TargetTags(required=False))
