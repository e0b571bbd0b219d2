"""The base classes of detectors.

The conventions are scikit-learn's, so a detector works in a `Pipeline` or a grid search. They are
spelt out here rather than inherited, because importing scikit-learn takes longer than most scoring.
"""

import copy
import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fortinids.detectors.thresholds import EVEN_ODDS
from fortinids.errors import InputError, TrainingError, choices
from fortinids.internal.arrays import Arrays, Mask, Matrix, Scores
from fortinids.internal.registry import validated
from fortinids.internal.settings import Seed


@dataclasses.dataclass(kw_only=True, eq=False)
class Detector(ABC):
    """A scorer of encoded flows, with the threshold above which a score is an alert.

    Fields are options. What `fit` learns is held in attributes that end in an underscore.
    """

    kind: ClassVar[str]
    needs_labels: ClassVar[bool]
    differentiable: ClassVar[bool] = False
    if TYPE_CHECKING:  # It is learnt, so it must not become a field.
        threshold_: float = dataclasses.field(init=False)

    random_state: Seed = 0

    @property
    def title(self) -> str:
        return self.kind

    def suspicion(self, X: ArrayLike) -> Scores:
        """A score for each row, which depends on no other row. Higher is more suspicious."""
        if not self.__sklearn_is_fitted__():
            raise InputError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        x = as_matrix(X)
        if x.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {x.shape[1]} columns, but the detector was fitted on {self.n_features_in_}."
            )
        return self._suspicion(x)

    def predict(self, X: ArrayLike) -> NDArray[np.int64]:
        """For each row, 1 if its score is above `threshold_`, and otherwise 0."""
        scores = self.suspicion(X)
        if not hasattr(self, "threshold_"):
            raise InputError(f"This {type(self).__name__} has no threshold. Call calibrate first.")
        return (scores > self.threshold_).astype(np.int64)

    def with_threshold(self, threshold: float) -> Self:
        """A copy that alerts on scores above `threshold`."""
        twin = copy.copy(self)
        twin.threshold_ = threshold
        return twin

    def name_columns(self, names: Sequence[str]) -> Self:
        """Set `feature_names_in_`, the name of each column. No names unset it."""
        vars(self).pop("feature_names_in_", None)
        if len(names):
            self.feature_names_in_ = np.array(names, object)
        return self

    def importance(self, x: Matrix) -> Scores | None:
        """How much each column counts, in shares that sum to 1. `x` holds typical rows."""
        return None

    def training_curve(self) -> list[float]:
        """The training loss after each epoch or boosting round, if the detector has any."""
        return list(getattr(self, "losses_", ()))

    def restore(self, arrays: Arrays, columns: int) -> Self:
        """Load the result of `arrays`. A `KeyError` or `ValueError` means that they do not fit."""
        self._restore(arrays, columns)
        self.n_features_in_: int = columns
        return self

    def learn(self, x: Matrix, y: Mask) -> Self:
        """Fit on checked arrays. Without labels, `y` marks the rows known not to be normal."""
        self._fit(x, y)
        self.n_features_in_ = x.shape[1]
        return self

    @abstractmethod
    def _fit(self, x: Matrix, y: Mask) -> None: ...

    def arrays(self) -> Arrays:
        """All that scoring needs, as plain arrays."""
        return self._arrays()

    def _arrays(self) -> Arrays:
        raise InputError(f"{self.title} cannot be saved. Define _arrays and _restore in it.")

    def _restore(self, arrays: Arrays, columns: int) -> None:
        raise ValueError(f"{self.title} has no arrays")

    @abstractmethod
    def _suspicion(self, x: Matrix) -> Scores: ...

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def set_params(self, **params: Any) -> Self:
        for key, value in params.items():
            if key not in (known := self.get_params()):
                raise InputError(f"{self.title} has no option {key!r}. {choices(key, known)}")
            setattr(self, key, value)
        return self

    def _check_options(self) -> None:
        validated(type(self), self.get_params(), type(self).__name__)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_features_in_")


@dataclasses.dataclass(kw_only=True, eq=False)
class Classifier(Detector):
    """A detector that learns from labels. Its suspicion is the probability of an attack."""

    needs_labels = True
    classes_: ClassVar[NDArray[np.int64]] = np.array([0, 1])

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from rows `X` and labels `y`, in which 1 or True is an attack."""
        self._check_options()
        x, labels = as_matrix(X), np.asarray(y)
        if labels.shape != (len(x),) or not np.isin(labels, self.classes_).all():
            raise InputError("y needs one label for each row of X: 0 for benign, 1 for attack.")
        return self.learn(x, labels.astype(bool))

    def learn(self, x: Matrix, y: Mask) -> Self:
        if y.all() or not y.any():
            raise TrainingError("The training rows are all of one class; a classifier needs both.")
        self.threshold_ = EVEN_ODDS
        return super().learn(x, y)

    def restore(self, arrays: Arrays, columns: int) -> Self:
        self.threshold_ = EVEN_ODDS
        return super().restore(arrays, columns)

    def predict_proba(self, X: ArrayLike) -> Scores:
        """The probabilities of benign and attack, of shape (rows, 2)."""
        attack = self.suspicion(X)
        return np.column_stack([1 - attack, attack])

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """Accuracy, as scikit-learn expects. For a score per row, see `suspicion`."""
        return float(np.mean(self.predict(X) == np.asarray(y)))

    def hardened(
        self, x: Matrix, y: Mask, low: Matrix, high: Matrix, rng: np.random.Generator
    ) -> Self:
        """A copy that has trained further, on the worst it can find between `low` and `high`.

        Only a `differentiable` classifier can do this.
        """
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, Tags, TargetTags

        return Tags(
            estimator_type="classifier",
            target_tags=TargetTags(required=True),
            classifier_tags=ClassifierTags(multi_class=False),
        )


def as_matrix(X: ArrayLike) -> Matrix:
    x = np.ascontiguousarray(X, dtype=np.float32)
    if x.ndim != 2 or not np.isfinite(x).all():
        raise InputError("X must be a matrix of finite numbers. Encode and impute it first.")
    return x


def probability(log_odds: Scores) -> Scores:
    odds_against: Scores = np.exp(-np.clip(log_odds, -700, 700))
    return 1 / (1 + odds_against)


def shares(weights: ArrayLike) -> Scores:
    values = np.asarray(weights, dtype=np.float64)
    return values / (values.sum() or 1)
