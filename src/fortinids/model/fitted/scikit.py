"""Estimators and pipelines in scikit-learn's style, which the boosters and PyOD share."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fortinids.detectors import AnomalyDetector
from fortinids.errors import InputError
from fortinids.model.fitted.boosters import catboost_cut, describe_booster, named_forms
from fortinids.model.fitted.output import Output
from fortinids.model.fitted.predictor import Predictor, comes_from
from fortinids.model.fitted.table import frame_forms


class EstimatorPredictor(Predictor):
    """A classifier or an outlier detector, asked through the most telling method that it has."""

    def __init__(self, estimator: Any) -> None:
        self.estimator, last = estimator, steps_of(estimator)[-1]
        self.title = type(last).__name__
        self.method, self._output = _method_of(estimator, last)
        describe_inputs(self, estimator)

    def run(self, inputs: Any) -> Any:
        return getattr(self.estimator, self.method)(inputs)

    def output(self, inputs: Any) -> Output:
        return self._output

    def steps(self) -> list[Any]:
        return steps_of(self.estimator)


def steps_of(estimator: Any) -> list[Any]:
    """What a row passes through, out of any pipelines and searches. Samplers only act in a fit."""
    if type(estimator).__name__ == "FrozenEstimator":
        return steps_of(estimator.estimator)
    if hasattr(estimator, "best_estimator_"):
        return steps_of(estimator.best_estimator_)
    if not isinstance(getattr(estimator, "steps", None), list):
        return [estimator]
    acting = [step for _, step in estimator.steps if not isinstance(step, str | None)]
    return [part for step in acting if not hasattr(step, "fit_resample") for part in steps_of(step)]


def parts_of(transformer: Any) -> Iterator[tuple[Any, list[int]]]:
    """The parts of a ColumnTransformer that give columns, each with the positions that it takes."""
    names = list(getattr(transformer, "feature_names_in_", ()))
    for _, part, chosen in transformer.transformers_:
        if isinstance(chosen, slice) and str in (type(chosen.start), type(chosen.stop)):
            last = names.index(chosen.stop) + 1 if chosen.stop else None  # Names include the end.
            chosen = slice(names.index(chosen.start) if chosen.start else None, last)
        elif not isinstance(chosen, slice):
            listed = [chosen] if np.isscalar(chosen) else list(chosen)
            chosen = [names.index(it) if isinstance(it, str) else it for it in listed]
        positions = np.arange(transformer.n_features_in_)[chosen].tolist()
        if positions and not (isinstance(part, str) and part == "drop"):
            yield part, positions


def describe_inputs(predictor: Predictor, estimator: Any) -> None:
    """Tell a predictor what an estimator, a transformer or a function knows of its inputs."""
    steps = steps_of(estimator) or [estimator]
    first, frames = steps[0], frame_forms()
    names = tuple(map(str, getattr(first, "feature_names_in_", ())))
    predictor.columns, predictor.width = names, getattr(first, "n_features_in_", None) or None
    predictor.encoded = {names[at] if names else at: known for at, known in _encoded_inputs(steps)}
    predictor.is_text = {
        key: any(isinstance(value, str) for value in known)
        for key, known in predictor.encoded.items()
    }
    if names and hasattr(first, "transformers_"):  # It does not ask for those that it drops.
        used = {at for _, positions in parts_of(first) for at in positions}
        predictor.columns = tuple(names[at] for at in sorted(used))
    describe_booster(predictor, steps[-1], is_first=len(steps) == 1)
    if predictor.columns:
        predictor.forms = named_forms(predictor, first)
    else:
        predictor.forms = ("array",) if predictor.width else (frames[0], "array", *frames[1:])


def _encoded_inputs(steps: list[Any]) -> Iterator[tuple[int, list[Any]]]:
    """Each input that an encoder of categories takes, with those categories."""
    first = next((step for step in steps if type(step).__name__ != "SimpleImputer"), None)
    if hasattr(first, "transformers_"):
        for part, positions in parts_of(first):
            yield from ((positions[at], known) for at, known in _encoded_inputs(steps_of(part)))
    elif isinstance(categories := getattr(first, "categories_", None), list):
        # An imputer before it may have added columns that mark what was missing.
        yield from enumerate(map(list, categories[: getattr(steps[0], "n_features_in_", 0)]))


def _method_of(estimator: Any, last: Any) -> tuple[str, Output]:
    """The method to call, and what its result means."""
    if comes_from(last, "pyod") or isinstance(last, AnomalyDetector):
        return "decision_function", Output("score", threshold=float(last.threshold_))
    known = getattr(estimator, "classes_", None)
    classes = () if known is None else tuple(known)
    if not classes and hasattr(estimator, "score_samples"):
        offset = getattr(last, "offset_", None)  # Densities have none.
        threshold = None if offset is None else float(np.ravel(offset)[0])
        return "score_samples", Output("normality", threshold=threshold)
    if comes_from(last, "sklearn") and hasattr(last, "response_method"):
        return _thresholded(last, classes)
    if hasattr(estimator, "predict_proba"):
        cut = catboost_cut(last) if comes_from(last, "catboost") else None
        return "predict_proba", Output("probability", classes, cut=cut)
    if hasattr(estimator, "decision_function"):
        is_pairwise = len(classes) > 2 and getattr(last, "decision_function_shape", "") == "ovo"
        if not is_pairwise:
            return "decision_function", Output("margin" if classes else None, classes)
    if hasattr(estimator, "predict"):
        return "predict", Output("label" if classes else None, classes)
    remedy = "Fit it with novelty=True" if hasattr(last, "novelty") else "Give a function that does"
    raise InputError(f"{type(last).__name__} cannot score new rows. {remedy}.")


def _thresholded(classifier: Any, classes: tuple[Any, ...]) -> tuple[str, Output]:
    """One of scikit-learn's classifiers with a tuned threshold. A score that equals it counts."""
    threshold = getattr(classifier, "best_threshold_", getattr(classifier, "threshold", "auto"))
    is_for_second = getattr(classifier, "pos_label", None) in (None, classes[1])
    by_margin = classifier.response_method == "decision_function"
    if by_margin or not is_for_second or not hasattr(classifier, "predict_proba"):
        return "predict", Output("label", classes)
    cut = None if threshold == "auto" else float(np.nextafter(float(threshold), 0))
    return "predict_proba", Output("probability", classes, cut=cut)
