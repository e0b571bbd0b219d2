"""The model that a verb is given: one of ours or the user's own, in memory or in a file."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

from fortinids.errors import InputError
from fortinids.flows import Sources, strings
from fortinids.io.model_files import holds_onnx, is_model_file
from fortinids.io.outputs import PathLike
from fortinids.model.arrays import check_arrays
from fortinids.model.fitted import Fitted, Predictor
from fortinids.model.model import Model
from fortinids.model.onnx import load_onnx


class _Estimator(Protocol):
    @property
    def fit(self) -> Any: ...


class _Booster(Protocol):
    @property
    def predict(self) -> Any: ...


AnyModel = Model | PathLike | Fitted | _Estimator | _Booster | Callable[..., Any]
"""A model of ours, a fitted one of the user's, or the file of either."""


def as_model(
    model: AnyModel, flows: Sources, columns: Sequence[str] = (), *, for_moves: bool = True
) -> Model:
    """A `Model` that scores as the given one does. Nothing is fitted, and nothing is changed.

    Args:
        model: See `AnyModel`.
        flows: Flows that it is to score. Only a user's model needs them, to find its columns.
        columns: Short for `Fitted(model, columns=columns)`.
        for_moves: Let a user's model read every measurement of the flows, and not only those that
            it takes, since the moves are worked out from them all.
    """
    given = model if isinstance(model, Fitted) else Fitted(model)
    if names := strings(columns):
        given = replace(given, columns=names)
    if given.file is not None and holds_onnx(given.file):
        return load_onnx(given.file, given, flows, for_moves=for_moves)
    if is_ours(given):
        ours = given.model if isinstance(given.model, Model) else Model.load(given.model)
        if given.stated:
            raise InputError(
                "A FortiNIDS model knows its columns, its output and its threshold. Leave out "
                f"{' and '.join(given.stated)}, which describe a model that was fitted elsewhere."
            )
        check_arrays(ours.training, flows)
        return ours
    from fortinids.model.fitted.adopting import adopt
    from fortinids.model.fitted.recognising import predictor_for, predictor_in

    if given.output_name is not None:
        raise InputError("Only an ONNX model has named outputs. Leave out output_name.")
    if given.file is None:
        return adopt(predictor_for(given.model), given, flows, for_moves=for_moves)
    predictor = predictor_in(given.file)
    return adopt(predictor, given, flows, for_moves=for_moves).identified_by(given.file)


def is_ours(model: AnyModel) -> bool:
    """Whether a model needs no adapter: it is a `Model`, or is meant to be the file of one."""
    held = model.model if isinstance(model, Fitted) else model
    if not isinstance(held, str | os.PathLike):
        return isinstance(held, Model)
    return is_model_file(held) or not Path(held).is_file()


def is_fitted(thing: object) -> bool:
    """Whether an object is a model that can score, rather than a detector yet to be trained."""
    if isinstance(thing, Model | Fitted | Predictor):
        return True
    if isinstance(thing, type):
        return False
    if hasattr(thing, "fit"):
        from fortinids.model.fitted.recognising import has_learnt

        return has_learnt(thing)
    return callable(thing) or hasattr(thing, "predict")
