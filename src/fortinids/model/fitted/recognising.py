"""Which adapter an object or a file needs."""

import importlib.util
import os
import zipfile
from pathlib import Path
from typing import Any

from fortinids.errors import InputError
from fortinids.io.booster_files import library_of
from fortinids.io.outputs import PathLike
from fortinids.model.fitted.boosters import CatBoostPredictor, LightGBMPredictor, XGBoostPredictor
from fortinids.model.fitted.function import FunctionPredictor
from fortinids.model.fitted.predictor import Predictor, comes_from
from fortinids.model.fitted.scikit import EstimatorPredictor, steps_of

_WAYS_TO_SCORE = ("predict_proba", "decision_function", "score_samples", "predict")
_PICKLE_SUFFIXES = (".pkl", ".pickle", ".joblib", ".sav", ".pt", ".pth", ".ckpt")


def predictor_for(model: Any) -> Predictor:
    """The adapter of a model that is in memory."""
    name = type(model).__name__
    if isinstance(model, Predictor):
        return model
    if isinstance(model, type):
        raise InputError(f"{model.__name__} is a class. Give a fitted instance of it.")
    if hasattr(model, "get_params") and not has_learnt(model):
        raise InputError(
            f"This {name} is not fitted. Fit it first, or let FortiNIDS do so: give it to `train` "
            "as the detector."
        )
    if comes_from(model, "torch") and hasattr(model, "parameters"):
        from fortinids.model.fitted.pytorch import TorchPredictor

        return TorchPredictor(model)
    if comes_from(model, "xgboost") and hasattr(model, "inplace_predict"):
        return XGBoostPredictor(model)
    if comes_from(model, "lightgbm") and hasattr(model, "dump_model"):
        return LightGBMPredictor(model)
    if comes_from(model, "catboost") and name == "CatBoost":
        return CatBoostPredictor(model)
    if hasattr(model, "fit") or any(hasattr(model, way) for way in _WAYS_TO_SCORE):
        return EstimatorPredictor(model)
    if callable(model):
        return FunctionPredictor(model)
    raise InputError(
        f"A {name} is no model. Give a model's file, a fitted estimator, a PyTorch module, or a "
        "function from a table of flows to the probability of an attack."
    )


def has_learnt(estimator: Any) -> bool:
    """Whether something with a `fit` shows that it has been fitted."""
    last = (steps_of(estimator) or [estimator])[-1]
    if comes_from(last, "pyod"):  # Its constructors set attributes that look learnt.
        return hasattr(last, "threshold_")
    for asking in "__sklearn_is_fitted__", "is_fitted":
        if callable(ask := getattr(last, asking, None)):
            return bool(ask())
    return any(name.endswith("_") and name[0] != "_" for name in getattr(last, "__dict__", ()))


def predictor_in(path: PathLike) -> Predictor:
    """The adapter of a booster's own file, which is known by its content. A pickle is refused."""
    library = library_of(path)
    if library is None and _is_pickle(path):
        raise InputError(
            f"{path} is a pickle, and opening one runs whatever code it holds. If you trust it, "
            "load it in Python, and give the model itself to FortiNIDS' functions. For the command "
            "line, export it to ONNX, or use the save_model of XGBoost, LightGBM or CatBoost."
        )
    if library is None:
        raise InputError(
            f"{path} is not a FortiNIDS model, nor one of XGBoost, LightGBM or CatBoost. Give a "
            "file from `train` or from those libraries' save_model, or one that ends in .onnx."
        )
    if importlib.util.find_spec(library) is None:
        raise InputError(f"{path} is a model of {library}, which it needs: pip install {library}")
    try:
        predictor = {"lightgbm": _lightgbm, "xgboost": _xgboost, "catboost": _catboost}[library](
            path
        )
    except Exception as error:  # Each library has exceptions of its own.
        cause = str(error).partition("\n")[0][:120]
        raise InputError(f"{library} cannot read {path} ({cause}). Save it again.") from None
    predictor.title = Path(path).name
    return predictor


def _is_pickle(path: PathLike) -> bool:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return any(name.endswith(".pkl") for name in archive.namelist())
    with Path(path).open("rb") as file:
        return file.read(1) == b"\x80" or Path(path).suffix.lower() in _PICKLE_SUFFIXES


def _lightgbm(path: PathLike) -> Predictor:
    import lightgbm

    text = Path(path).read_text("utf-8")
    if "\nend of trees" not in text:  # Its parser would end the process.
        raise ValueError("it is cut short")
    return LightGBMPredictor(lightgbm.Booster(model_str=text))


def _xgboost(path: PathLike) -> Predictor:
    import xgboost

    content = bytearray(Path(path).read_bytes())  # A path would make it go by the suffix.
    booster = xgboost.Booster(model_file=content)
    if not (saved_by := booster.attr("scikit_learn")):
        return XGBoostPredictor(booster)
    # Unlike a Booster, an estimator predicts with the trees up to its best iteration.
    estimator = xgboost.XGBClassifier() if "classifier" in saved_by else xgboost.XGBRegressor()
    estimator.load_model(content)
    return EstimatorPredictor(estimator)


def _catboost(path: PathLike) -> Predictor:
    import catboost

    return CatBoostPredictor(catboost.CatBoost().load_model(os.fspath(path)))
