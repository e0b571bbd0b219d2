"""A plain function as a model, and a user's preprocessing in front of any model."""

from collections.abc import Callable
from typing import Any

from fortinids.model.fitted.output import Output, Reading
from fortinids.model.fitted.predictor import Predictor
from fortinids.model.fitted.scikit import describe_inputs, steps_of
from fortinids.model.fitted.table import Form, Table, frame_forms


class FunctionPredictor(Predictor):
    """A function that returns probabilities, unless its user states otherwise."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        name = getattr(function, "__name__", type(function).__name__)
        self.function, self.title = function, "Your function" if name == "<lambda>" else name
        first, *others = frame_forms()
        self.forms = first, "array", *others

    def run(self, inputs: Any) -> Any:
        return self.function(inputs)

    def output(self, inputs: Any) -> Output:
        owner = getattr(self.function, "__self__", None)
        if owner is None:
            return Output("probability")
        # What an estimator's method returns differs between libraries, but for this one.
        classes = tuple(getattr(owner, "classes_", ()))
        return Output("probability" if self.title == "predict_proba" else None, classes)


class Preprocessed(Predictor):
    """A model behind a fitted transformer or a function, which decides what the inputs are."""

    def __init__(self, step: Any, model: Predictor) -> None:
        self.step, self.model, self.title = step, model, model.title
        self.takes_any_array = model.takes_any_array
        self.likely_columns = model.columns  # A step may only clean what the model takes.
        describe_inputs(self, step)

    def inputs(self, table: Table, form: Form) -> Any:
        return getattr(self.step, "transform", self.step)(table.in_form(form))

    def run(self, inputs: Any) -> Any:
        return self.model.run(inputs)

    def output(self, inputs: Any) -> Output:
        return self.model.output(inputs)

    def steps(self) -> list[Any]:
        return [*steps_of(self.step), *(self.model.steps() or [None])]

    def gradient_function(self, reading: Reading, inputs: Any) -> Callable[[Any], Any] | None:
        return self.model.gradient_function(reading, inputs)
