"""XGBoost, LightGBM and CatBoost: their own classes of model, and what those know of columns."""

import itertools
import json
from typing import Any

import numpy as np

from fortinids.model.fitted.output import Output, OutputKind
from fortinids.model.fitted.predictor import UNRECORDED, Predictor, comes_from
from fortinids.model.fitted.table import Form, frame_forms

_XGBOOST_OUTPUTS: dict[str, OutputKind] = {
    "binary:logistic": "probability",
    "reg:logistic": "probability",
    "multi:softprob": "probability",
    "binary:logitraw": "logit",
    "binary:hinge": "label",
    "multi:softmax": "label",
}
_LIGHTGBM_PROBABILITIES = ("binary", "cross_entropy", "multiclass")


class BoosterPredictor(Predictor):
    """A model of one of the three libraries, asked in that library's own way."""

    def __init__(self, booster: Any, title: str) -> None:
        self.booster, self.title = booster, title
        describe_booster(self, booster, is_first=True)
        self.forms = named_forms(self, booster) if self.columns else ("array",)

    def steps(self) -> list[Any]:
        return [self.booster]


class XGBoostPredictor(BoosterPredictor):
    def __init__(self, booster: Any) -> None:
        super().__init__(booster, "XGBoost")

    def run(self, inputs: Any) -> Any:
        return self.booster.inplace_predict(inputs)

    def output(self, inputs: Any) -> Output:
        learner = json.loads(self.booster.save_config())["learner"]
        classes = range(max(int(learner["learner_model_param"]["num_class"]), 2))
        return Output(_XGBOOST_OUTPUTS.get(learner["objective"]["name"]), tuple(classes))


class LightGBMPredictor(BoosterPredictor):
    def __init__(self, booster: Any) -> None:
        super().__init__(booster, "LightGBM")

    def run(self, inputs: Any) -> Any:
        return self.booster.predict(inputs)

    def output(self, inputs: Any) -> Output:
        objective = self.booster.dump_model(num_iteration=1).get("objective", "").partition(" ")[0]
        return Output("probability" if objective in _LIGHTGBM_PROBABILITIES else None)


class CatBoostPredictor(BoosterPredictor):
    def __init__(self, booster: Any) -> None:
        super().__init__(booster, "CatBoost")
        self._classes = tuple(booster.classes_)

    def run(self, inputs: Any) -> Any:
        kind = "Probability" if self._classes else "RawFormulaVal"
        return self.booster.predict(inputs, prediction_type=kind)

    def output(self, inputs: Any) -> Output:
        kind: OutputKind | None = "probability" if self._classes else None
        return Output(kind, self._classes, cut=catboost_cut(self.booster))


def named_forms(predictor: Predictor, model: Any) -> tuple[Form, ...]:
    """The forms in which to offer flows to a model that names its columns.

    XGBoost takes longer to check a frame than to score it, and its trees need one only for
    categories.
    """
    takes_array = comes_from(model, "xgboost") and not predictor.categorical
    return ("array", *frame_forms()) if takes_array else frame_forms()


def catboost_cut(model: Any) -> float | None:
    """The threshold that a user has set on a CatBoost model of two classes."""
    stored = model.get_metadata().get("binclass_probability_threshold")
    return float(stored) if stored else None


def booster_of(model: Any) -> Any:
    """The library's own model inside an estimator of XGBoost or LightGBM."""
    if comes_from(model, "xgboost") and hasattr(model, "get_booster"):
        return model.get_booster()
    return getattr(model, "booster_", model)


def describe_booster(predictor: Predictor, model: Any, *, is_first: bool) -> None:
    """Tell a predictor of the inputs of a booster. If steps come first, names may pass through."""
    booster = booster_of(model)
    categorical: dict[int, Any] = {}
    if comes_from(model, "xgboost"):
        names, width = booster.feature_names or [], booster.num_features()
        categorical = xgboost_categories(booster) if names else {}
    elif comes_from(model, "lightgbm"):
        names, width = booster.feature_name(), booster.num_feature()
        names = [] if names == [f"Column_{at}" for at in range(width)] else names
        categorical = _lightgbm_categories(booster)
    elif comes_from(model, "catboost"):
        names, width = model.feature_names_, len(model.feature_names_)
        names = [] if names == list(map(str, range(width))) else names
    else:
        return
    keys: list[str | int] = [name.rpartition("__")[2] for name in names]
    if is_first:
        predictor.columns, predictor.width, keys = tuple(names), width, list(range(width))
    if not keys:
        return
    predictor.categorical = {keys[at]: dtype for at, dtype in categorical.items()}
    is_text = {
        keys[at]: dtype.categories.dtype.kind not in "biuf"
        for at, dtype in categorical.items()
        if getattr(dtype, "categories", None) is not None
    }
    if is_first and comes_from(model, "catboost"):  # It hashes a category's text, and 6 as "6".
        is_text = {at: at in model.get_cat_feature_indices() for at in range(width)}
    predictor.is_text = {**is_text, **predictor.is_text}


def xgboost_categories(booster: Any) -> dict[int, Any]:
    """The pandas dtype of each categorical input. XGBoost has recorded them since version 3.1."""
    places = [at for at, kind in enumerate(booster.feature_types or ()) if kind == "c"]
    if not places:
        return {}
    import pandas

    trees = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
    recorded = trees.get("gbtree", trees)["model"].get("cats", {}).get("enc")
    if not recorded:
        return dict.fromkeys(places, UNRECORDED)
    return {at: pandas.CategoricalDtype(_recorded_values(recorded[at])) for at in places}


def _recorded_values(record: dict[str, Any]) -> list[Any] | None:
    """None for texts beyond ASCII, which XGBoost garbles and then recognises in its own way."""
    if "offsets" not in record:
        return list(record["values"])
    text = np.array(record["values"], np.int8).tobytes()
    ends = itertools.pairwise(record["offsets"])
    return [text[start:end].decode() for start, end in ends] if text.isascii() else None


def _lightgbm_categories(booster: Any) -> dict[int, Any]:
    if not booster.pandas_categorical:
        return {}
    import pandas

    listed = booster.params.get("categorical_column", booster.params.get("categorical_feature", ()))
    places = sorted(at for at in listed if isinstance(at, int))
    if len(places) != len(booster.pandas_categorical):  # It does not record where ordered ones are.
        return {}
    return dict(zip(places, map(pandas.CategoricalDtype, booster.pandas_categorical), strict=True))
