"""Which column of the flows each input of a model comes from, and in what manner.

Only this is read from a pipeline's structure. The values themselves come from running it.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fortinids.detectors.trees.scorer import NoTrees
from fortinids.model.fitted.predictor import comes_from
from fortinids.model.fitted.scikit import parts_of, steps_of
from fortinids.model.fitted.table import Column

_MONOTONE = (
    "StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler", "QuantileTransformer",
    "PowerTransformer", "Binarizer",
)  # fmt: skip
_ENCODERS = ("OneHotEncoder", "OrdinalEncoder", "TargetEncoder")
_KEEPING_FUNCTIONS = (None, np.nan_to_num, np.asarray, np.array)
# Each with the value above which it is defined.
_RISING_FUNCTIONS = {
    np.log1p: -1, np.log: 0, np.log2: 0, np.log10: 0, np.sqrt: math.nextafter(0, -1),
    np.arcsinh: -math.inf, np.cbrt: -math.inf, np.tanh: -math.inf,
}  # fmt: skip


class Origin(NamedTuple):
    """How a value follows from one column. Without `points`, it keeps or reverses their order."""

    source: str
    points: tuple[float, ...] | None = None
    """The only numbers that make a difference: all others give one and the same value."""
    is_unchanged: bool = True
    """Whether a finite number is still itself."""
    floor: float = -math.inf
    """Nothing is known of numbers up to this."""
    texts: tuple[str, ...] | None = None
    """For a column of text, the only ones that make a difference, if those are known."""


def origins_of(columns: Sequence[Column], steps: Sequence[Any]) -> list[Origin]:
    """The origin of each output of `steps`, which run one after another on the `columns`."""
    origins = [_origin_in(column) for column in columns]
    if steps and hasattr(steps[0], "transformers_") and hasattr(steps[0], "feature_names_in_"):
        by_name = {column.name: origin for column, origin in zip(columns, origins, strict=True)}
        origins = [by_name.get(name, Origin(name)) for name in steps[0].feature_names_in_]
    return _through(steps, origins)


def _origin_in(column: Column) -> Origin:
    if column.dummy_for is not None:
        return Origin(column.source, (), texts=(column.dummy_for,))
    if (categories := getattr(column.categorical, "categories", None)) is None:
        return Origin(column.source, () if column.is_text else None)
    return Origin(column.source, _finite(categories), texts=_texts(categories))


def _through(steps: Sequence[Any], origins: list[Origin]) -> list[Origin]:
    for step in steps:
        origins = _after(step, origins)
    return origins


def _after(step: Any, origins: list[Origin]) -> list[Origin]:
    if comes_from(step, "fortinids"):  # A part of an ONNX graph.
        return list(step.origins_after(origins))
    name = type(step).__name__ if type(step).__module__.startswith("sklearn.") else ""
    if name == "ColumnTransformer":
        parts = ((steps_of(part), [origins[at] for at in given]) for part, given in parts_of(step))
        return [origin for part in parts for origin in _through(*part)]
    if name in _MONOTONE or (name == "KBinsDiscretizer" and step.encode == "ordinal"):
        return [origin._replace(is_unchanged=False) for origin in origins]
    if name in _ENCODERS:
        return _encoded(step, origins)
    if name == "SimpleImputer" and _is_no_value(step.missing_values):
        # It drops a column that had no value in the fit, and NaN differs from itself.
        kept = (step.statistics_ == step.statistics_) | step.keep_empty_features
        marked = step.indicator_.features_ if step.add_indicator else ()
        marks = [_mark_of(origins[at]) for at in marked]
        return [origins[at] for at in np.flatnonzero(kept)] + marks
    if name == "FunctionTransformer":
        return _after_function(step, origins)
    if comes_from(step, "sklearn") and hasattr(step, "get_support"):
        return [origins[at] for at in step.get_support(indices=True)]
    raise _unknown(getattr(step, "__name__", type(step).__name__))


def _after_function(step: Any, origins: list[Origin]) -> list[Origin]:
    from sklearn.utils import check_array

    function = step.func
    if function in _KEEPING_FUNCTIONS or getattr(function, "func", None) is check_array:
        return origins
    floor = _RISING_FUNCTIONS.get(function)
    if floor is None or (math.isfinite(floor) and not all(o.is_unchanged for o in origins)):
        raise _unknown(getattr(function, "__name__", "FunctionTransformer"))
    return [o._replace(is_unchanged=False, floor=max(floor, o.floor)) for o in origins]


def _encoded(encoder: Any, origins: list[Origin]) -> list[Origin]:
    widths = getattr(encoder, "_n_features_outs", [1] * len(origins))  # Of a one-hot encoder.
    if getattr(encoder, "target_type_", None) == "multiclass":
        widths = [len(encoder.classes_)] * len(origins)
    encoded = []
    for origin, categories, width in zip(origins, encoder.categories_, widths, strict=True):
        if origin.points is None and not origin.is_unchanged:
            raise NoTrees(f"it scales {origin.source!r} before it encodes it. Encode it first")
        points = _finite(categories) if origin.points is None else origin.points
        texts = _texts(categories) if origin.texts is None else origin.texts
        encoded += [origin._replace(points=points, is_unchanged=False, texts=texts)] * width
    return encoded


def _mark_of(origin: Origin) -> Origin:
    """Whether a value is missing, which any is that a pandas category does not list."""
    return origin._replace(points=origin.points or (), is_unchanged=False, texts=origin.texts or ())


def _is_no_value(marker: Any) -> bool:
    return not (_finite([marker]) or _texts([marker]))


def _texts(values: Any) -> tuple[str, ...]:
    return tuple(value for value in values if isinstance(value, str))


def _finite(values: Any) -> tuple[float, ...]:
    numbers = (v for v in values if isinstance(v, int | float | np.number | np.bool_))
    return tuple(float(number) for number in numbers if math.isfinite(number))


def _unknown(step: str) -> NoTrees:
    return NoTrees(
        f"its step {step} may mix columns or change the order of their values. Proofs pass through "
        "scikit-learn's scalers, SimpleImputer, encoders of categories and selectors of features"
    )
