"""Adapters that make a user's scikit-learn-style estimator a detector."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cloudpickle
import numpy as np

from fortinids.detectors.anomaly import AnomalyDetector
from fortinids.detectors.base import Classifier, Detector, probability
from fortinids.detectors.named_columns import NamedColumns
from fortinids.errors import InputError, TrainingError
from fortinids.internal.arrays import Arrays, Mask, Matrix, Scores
from fortinids.internal.registry import source_digest


class HashableEstimator:
    """An unfitted estimator that can be hashed, and so be part of a trial."""

    def __init__(self, estimator: Any, columns: Sequence[str] = ()) -> None:
        from sklearn.base import clone

        self.estimator = clone(estimator, safe=False)
        self.columns = tuple(map(str, columns))
        content = cloudpickle.dumps((self.estimator, self.columns))
        content += source_digest(type(estimator)).encode()
        self._digest = hashlib.sha256(content).hexdigest()

    def __str__(self) -> str:
        described = " ".join(repr(self.estimator).split())
        if " at 0x" not in described:
            return described
        held = getattr(self.estimator, "__dict__", {}).items()
        options = [f"{k}={v!r}" for k, v in held if isinstance(v, str | int | float)]
        return f"{self.name}({', '.join(options)})"

    def __repr__(self) -> str:
        return self._digest

    def __hash__(self) -> int:
        return hash(self._digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, HashableEstimator) and self._digest == other._digest

    @property
    def name(self) -> str:
        steps = getattr(self.estimator, "steps", None)
        return type(steps[-1][1] if steps else self.estimator).__name__

    def seeded(self, seed: int) -> Any:
        from sklearn.base import clone

        estimator = clone(self.estimator, safe=False)
        options = estimator.get_params() if hasattr(estimator, "get_params") else {}
        if unseeded := [k for k, v in options.items() if k.endswith("random_state") and v is None]:
            estimator.set_params(**dict.fromkeys(unseeded, seed))
        return estimator


@dataclass(kw_only=True, eq=False)
class Adapter(Detector):
    kind = "Your estimator"

    estimator: Any

    @property
    def title(self) -> str:
        return str(self.estimator.name)

    def _fit_estimator(self, x: Matrix, *labels: Any) -> None:
        self.fitted_ = self.estimator.seeded(self.random_state)
        encoded = getattr(self, "feature_names_in_", ())
        self.named_ = NamedColumns.of(self.fitted_, self.estimator.columns, encoded)
        try:
            self.fitted_.fit(self._inputs(x), *labels)
            self._suspicion(x[:2])  # Some find out only now that they had too few rows.
        except (ValueError, ArithmeticError) as error:
            raise TrainingError(f"{self.title} could not be fitted: {error}") from error

    def _inputs(self, x: Matrix) -> Any:
        return self.named_.frame(x) if self.named_ else x

    def _arrays(self) -> Arrays:
        raise InputError(f"{self.title} cannot be saved without pickle. Use it from Python.")

    def _restore(self, arrays: Arrays, columns: int) -> None:
        raise ValueError("a user's estimator has no arrays")


@dataclass(kw_only=True, eq=False)
class ClassifierAdapter(Adapter, Classifier):
    def _fit(self, x: Matrix, y: Mask) -> None:
        self._fit_estimator(x, y.astype(int))

    def _suspicion(self, x: Matrix) -> Scores:
        if not len(x):
            return np.zeros(0)
        x = self._inputs(x)
        if hasattr(self.fitted_, "predict_proba"):
            return np.asarray(self.fitted_.predict_proba(x), np.float64)[:, 1]
        if hasattr(self.fitted_, "decision_function"):
            return probability(np.asarray(self.fitted_.decision_function(x), np.float64))
        return np.asarray(self.fitted_.predict(x), np.float64)


@dataclass(kw_only=True, eq=False)
class AnomalyAdapter(Adapter, AnomalyDetector):
    def _fit_normal(self, x: Matrix) -> None:
        self._fit_estimator(x)

    def _suspicion(self, x: Matrix) -> Scores:
        if not len(x):
            return np.zeros(0)
        x = self._inputs(x)
        # In scikit-learn a high score is normal. In PyOD, which has no score_samples, it is odd.
        if hasattr(self.fitted_, "score_samples"):
            return -np.asarray(self.fitted_.score_samples(x), np.float64)
        return np.asarray(self.fitted_.decision_function(x), np.float64)


def adapt(estimator: Any, columns: Sequence[str] = ()) -> Adapter:
    """An unfitted detector for an estimator: a classifier or an anomaly detector, as it fits.

    It learns from these `columns`, or else those of an earlier fit, or else all.
    """
    if isinstance(estimator, type) or not hasattr(estimator, "fit"):
        raise InputError(f"{estimator!r} is no detector. Give a name, or an estimator with `fit`.")
    last = estimator.steps[-1][1] if hasattr(estimator, "steps") else estimator
    hashable = HashableEstimator(estimator, columns or getattr(estimator, "feature_names_in_", ()))
    is_pyod = hasattr(last, "contamination") and hasattr(last, "decision_function")
    if is_pyod or hasattr(last, "score_samples") or isinstance(last, AnomalyDetector):
        return AnomalyAdapter(estimator=hashable)
    if not any(hasattr(last, way) for way in ("predict_proba", "decision_function", "predict")):
        remedy = "Set novelty=True." if hasattr(last, "novelty") else "Give it a `predict`."
        raise InputError(f"{type(last).__name__} cannot score new rows. {remedy}")
    return ClassifierAdapter(estimator=hashable)
