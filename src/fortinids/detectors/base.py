"""The base classes of detectors.

The conventions are scikit-learn's, so a detector works in a `Pipeline` or a grid search. They are
spelt out here rather than inherited, because importing scikit-learn takes longer than most scoring.
"""

import copy
import dataclasses
import logging
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fortinids.detectors.thresholds import EVEN_ODDS
from fortinids.errors import InputError, TrainingError, choices, listing
from fortinids.internal.arrays import Arrays, Mask, Matrix, Scores
from fortinids.internal.registry import validated
from fortinids.internal.settings import Seed

log = logging.getLogger(__name__)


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
        return self._suspicion(self._rows(X))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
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

    def _training_rows(self, X: ArrayLike) -> Matrix:
        """Check the options and the rows for `fit`, and note the names of a frame's columns."""
        from fortinids.detectors.validation import checked_matrix

        validated(type(self), self.get_params(), type(self).__name__)
        x = checked_matrix(X, fewest_rows=2)
        self.name_columns(_names_in(X))
        return x

    def _rows(self, X: ArrayLike) -> Matrix:
        """Checked rows to score. A frame's columns are put in the order of the fit."""
        title = type(self).__name__
        if not self.__sklearn_is_fitted__():
            from fortinids.detectors.validation import NotFitted

            raise NotFitted(f"This {title} is not fitted yet. Call fit first.")
        if names := _names_in(X):
            known = list(getattr(self, "feature_names_in_", ()))
            if not known:
                log.warning("%s was fitted on an array, so it takes columns by their order.", title)
            elif lacking := [name for name in known if name not in names]:
                raise InputError(f"X lacks {listing(lacking)}, on which {title} was fitted.")
            elif known != names:
                X = X[known]  # type: ignore[index, call-overload]
        x = as_matrix(X)
        if x.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {x.shape[1]} features, but {title} is expecting {self.n_features_in_} "
                f"features as input. Give it the columns that it was fitted on."
            )
        return x

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_features_in_")


@dataclasses.dataclass(kw_only=True, eq=False)
class Classifier(Detector):
    """A detector that learns from labels. Its suspicion is the probability of an attack."""

    needs_labels = True
    # Without annotations, these are no fields. Only `fit` can meet other classes.
    classes_ = np.array([0, 1])
    attack_class_ = 1

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from rows `X` and labels `y` of two classes, such as 0 for benign and 1."""
        from fortinids.detectors.validation import two_classes

        x = self._training_rows(X)
        self.classes_, self.attack_class_, is_attack = two_classes(y, len(x))
        return self.learn(x, is_attack)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """For each row, the class of attacks if its score is above `threshold_`, or the other."""
        is_second = super().predict(X) == self.attack_class_
        return np.where(is_second, self.classes_[1:], self.classes_[:1])

    def learn(self, x: Matrix, y: Mask) -> Self:
        if y.all() or not y.any():
            raise TrainingError("The training rows are all of one class; a classifier needs both.")
        self.threshold_ = EVEN_ODDS
        return super().learn(x, y)

    def restore(self, arrays: Arrays, columns: int) -> Self:
        self.threshold_ = EVEN_ODDS
        return super().restore(arrays, columns)

    def predict_proba(self, X: ArrayLike) -> Scores:
        """The probability of each of the `classes_`, of shape (rows, 2)."""
        attack = self.suspicion(X)
        return np.column_stack([1 - attack, attack] if self.attack_class_ else [attack, 1 - attack])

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
    if isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "biuf":
        x = np.ascontiguousarray(X, dtype=np.float32)
        if np.isfinite(x).all():
            return x
    from fortinids.detectors.validation import checked_matrix

    return checked_matrix(X, fewest_rows=0)


def _names_in(X: ArrayLike) -> list[str]:
    """Those of a frame's columns. pandas numbers the columns that have none."""
    names = list(getattr(X, "columns", ()))
    return names if all(isinstance(name, str) for name in names) else []


def probability(log_odds: Scores) -> Scores:
    odds_against: Scores = np.exp(-np.clip(log_odds, -700, 700))
    return 1 / (1 + odds_against)


def shares(weights: ArrayLike) -> Scores:
    values = np.asarray(weights, dtype=np.float64)
    return values / (values.sum() or 1)
