"""The base class of adapters: how one kind of model is asked, and what it knows of itself."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fortinids.model.fitted.output import Output, Reading
from fortinids.model.fitted.table import Form, Table

UNRECORDED = "unrecorded"
"""Stands for the dtype of a category whose values a model has numbered, and not kept."""


class Predictor(ABC):
    """A fitted model of some library. cloudpickle must be able to copy it."""

    title: str
    """What messages and reports call it."""
    columns: tuple[str, ...] = ()
    """The names of its inputs in order, if it knows them."""
    likely_columns: tuple[str, ...] = ()
    """Failing those, the names to use if the flows have them all."""
    width: int | None = None
    """How many inputs it has, if it knows."""
    is_text: Mapping[str | int, bool] = {}
    """For the inputs whose type it knows, by name or position: whether they are text."""
    encoded: Mapping[str | int, Sequence[Any]] = {}
    """The inputs that an encoder of categories takes, each with the values that it has learnt."""
    categorical: Mapping[str | int, Any] = {}
    """The inputs that must be categories of pandas, each with its dtype."""
    forms: tuple[Form, ...] = ("array",)
    """The forms in which it may take a table. The first that works is used."""
    takes_any_array = False
    """Whether an array of the same numbers serves as well as any frame or tensor."""

    def inputs(self, table: Table, form: Form) -> Any:
        """What `run` takes for a table. A user's `preprocess` takes the place of this."""
        return table.in_form(form)

    @abstractmethod
    def run(self, inputs: Any) -> Any:
        """The model's output: an array with a value or a row of values for each flow."""

    @abstractmethod
    def output(self, inputs: Any) -> Output:
        """What the model itself says of its output. It may be run on the `inputs` to find out."""

    def steps(self) -> list[Any]:
        """The transformers that a row passes through and then the model, if they are known."""
        return []

    def gradient_function(self, reading: Reading, inputs: Any) -> Callable[[Any], Any] | None:
        """What `Fitted.gradient` would be, if the model has a gradient at these `inputs`."""
        return None


def as_array(values: Any) -> NDArray[Any]:
    """An array from a frame, a sparse matrix or a tensor on any device."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = values.float() if values.element_size() == 2 else values  # NumPy has no bfloat16.
    return np.asarray(values.toarray() if hasattr(values, "toarray") else values)


def comes_from(model: object, library: str) -> bool:
    """Whether a model's class, or a base of it, is a library's. The library is not imported."""
    return any(kind.__module__.partition(".")[0] == library for kind in type(model).__mro__)
