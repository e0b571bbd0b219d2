"""The inputs of an exported graph: the training file's columns, and what is derived from them."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np

from fortinids.flows.dialects import DIALECTS, Derived
from fortinids.flows.dialects.base import elapsed_seconds
from fortinids.flows.dialects.unsw import packet_rate
from fortinids.model.model import Model
from fortinids.model.onnx.export.graph import ML, Graph
from fortinids.model.onnx.export.times import microseconds
from fortinids.model.onnx.metadata import ALERT, SCORE

_HEXADECIMAL = {f"{n:{form}}": n for n in range(256) for form in ("x", "X", "02x", "02X")}


class Columns:
    """Gives each feature as a tensor of shape (rows, 1), and adds the inputs that it needs.

    Among numbers, NaN stands for an empty cell, and infinity for one that cannot be read.
    """

    def __init__(self, graph: Graph, model: Model) -> None:
        self._graph, self._derived = graph, _derived_features(model)

    def number(self, name: str) -> str:
        """A feature as float32."""
        return self._feature(name).single()

    def text(self, name: str) -> str:
        """A feature as a string."""
        return self._feature(name).text()

    def _feature(self, name: str) -> "_Expression":
        if name not in self._derived:
            return _Expression(self._graph, column=name)
        recipe, sources = self._derived[name]
        build: Callable[..., Any] = _RESTATED.get(recipe.build, recipe.build)
        built: _Expression = build(*(_Expression(self._graph, column=each) for each in sources))
        return built


def _derived_features(model: Model) -> dict[str, tuple[Derived, tuple[str, ...]]]:
    """The features that the training file lacked, each with its recipe and its sources' names."""
    schema, dialect = model.schema, DIALECTS[model.schema.dialect]
    if schema.derived is not None:
        recipes = {dialect.key(name): recipe for name, recipe in dialect.derived.items()}
        return {name: (recipes[dialect.key(name)], sources) for name, sources in schema.derived}
    # A version 1 file does not say, but it lists the columns that were no features themselves.
    left_out = {dialect.key(name): name for name in model.training.get("left_out", ())}
    return {
        name: (recipe, tuple(left_out[key] for key in recipe.sources))
        for name, recipe in dialect.derived.items()
        if left_out.keys() >= set(recipe.sources)
    }


class _Expression:
    """Stands in for a polars expression, so that a dialect's own recipe adds its operators.

    It is a `column` of the file, whose type its first use decides, or else a computed `value`.
    """

    def __init__(self, graph: Graph, value: str = "", *, column: str = "") -> None:
        self.graph, self._value = graph, value
        # An input cannot have the name of an output. The table of scores does the same.
        self._column = f"input {column}" if column in (SCORE, ALERT) else column

    def text(self) -> str:
        return self._value or self.graph.input(self._column, object)

    def double(self) -> str:
        return self._value or self.graph.cast(self.single(), np.float64)

    def single(self) -> str:
        if self._value:
            return self.graph.cast(self._value, np.float32)
        return self.graph.input(self._column, np.float32)

    def __add__(self, other: Self) -> Self:
        return self._then("Add", other.double())

    def __sub__(self, other: Self) -> Self:
        return self._then("Sub", other.double())

    def __floordiv__(self, divisor: int) -> Self:
        return self._then("Div", np.float64(divisor))._then("Floor")

    def __mod__(self, divisor: int) -> Self:
        return self._then("Mod", np.float64(divisor), fmod=1)

    def count_matches(self, letter: str, *, literal: bool) -> Self:
        graph = self.graph

        def count(text: str) -> str:
            _, pieces = graph.op_with_outputs(2, "StringSplit", text, delimiter=letter)
            between = graph.op("Sub", graph.cast(pieces, np.float64), np.float64(1))
            return graph.op("Max", between, np.float64(0))  # An empty text has no pieces at all.

        return type(self)(graph, graph.by_distinct_text(count, self.text()))

    def to_integer(self, *, base: int, strict: bool) -> Self:
        if base == 10:
            return self
        values = [float(value) for value in _HEXADECIMAL.values()]
        found = self._looked_up(_HEXADECIMAL, values_floats=values, default_float=np.nan)
        return type(self)(self.graph, self.graph.cast(found, np.float64))

    def replace(self, changes: Mapping[str, str]) -> Self:
        # The reader takes "6.0" for "6".
        spelt = {f"{old}{ending}": new for old, new in changes.items() for ending in ("", ".0")}
        changed = self._looked_up(spelt, values_strings=list(spelt.values()), default_string="")
        is_kept = self.graph.op("Equal", changed, np.array("", object))
        return type(self)(self.graph, self.graph.op("Where", is_kept, self.text(), changed))

    def _then(self, kind: str, *operands: Any, **attributes: Any) -> Self:
        return type(self)(self.graph, self.graph.op(kind, self.double(), *operands, **attributes))

    def _looked_up(self, keys: Any, **values: Any) -> str:
        text = self.text()
        return self.graph.op("LabelEncoder", text, domain=ML, keys_strings=list(keys), **values)

    @property
    def str(self) -> Self:
        """As in polars, the methods for text lie under this name."""
        return self


def _elapsed_seconds(start: _Expression, end: _Expression) -> _Expression:
    graph, op = start.graph, start.graph.op
    began, ended = (
        graph.by_distinct_text(lambda stamps: microseconds(graph, stamps), each.text())
        for each in (start, end)
    )
    seconds = op("Div", op("Sub", ended, began), np.float64(1e6))
    return _Expression(graph, op("Where", op("IsNaN", seconds), np.float64(np.inf), seconds))


def _packet_rate(sent: _Expression, received: _Expression, seconds: _Expression) -> _Expression:
    op, zero = sent.graph.op, np.float64(0)
    rate = op("Div", op("Sub", (sent + received).double(), np.float64(1)), seconds.double())
    return _Expression(sent.graph, op("Where", op("Greater", seconds.double(), zero), rate, zero))


_RESTATED: dict[Callable[..., Any], Callable[..., _Expression]] = {
    elapsed_seconds: _elapsed_seconds,
    packet_rate: _packet_rate,
}
"""The recipes that call functions of polars, for which `_Expression` cannot stand in."""
