"""From a JAX function to ONNX operators, so that each network is written only once."""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any

import jax
import numpy as np
from jax.extend.core import Jaxpr, JaxprEqn, Literal

from fortinids.errors import InputError
from fortinids.model.onnx.export.graph import Graph, Operand, integers

_ELEMENTWISE = {
    "abs": "Abs", "add": "Add", "add_any": "Add", "and": "And", "asinh": "Asinh", "div": "Div",
    "eq": "Equal", "exp": "Exp", "ge": "GreaterOrEqual", "gt": "Greater", "le": "LessOrEqual",
    "log": "Log", "logistic": "Sigmoid", "lt": "Less", "max": "Max", "min": "Min", "mul": "Mul",
    "neg": "Neg", "not": "Not", "or": "Or", "sign": "Sign", "sqrt": "Sqrt", "sub": "Sub",
    "tanh": "Tanh",
}  # fmt: skip
_REDUCTIONS = {"reduce_max": "ReduceMax", "reduce_min": "ReduceMin", "reduce_sum": "ReduceSum"}
_CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr"}
"""The primitives that call a function, each with the parameter that holds it."""
_WITHOUT_EFFECT = {"copy", "optimization_barrier", "stop_gradient"}
_ROWS = 1_000_003
"""Stands for the number of rows. It is a prime over any width, so its multiples can be told."""


def traced(graph: Graph, function: Callable[[Any], Any], x: str, columns: int) -> Operand:
    """Add the operators that work out `function(x)`.

    Args:
        graph: Gets the operators.
        function: Takes a float32 matrix, and gives a result for each row.
        x: A tensor of shape (rows, columns).
        columns: Its width.
    """
    matrix = jax.ShapeDtypeStruct((_ROWS, columns), np.float32)
    closed = jax.make_jaxpr(function)(matrix)
    return _Translator(graph, x).call(closed.jaxpr, closed.consts, [x])[0]


class _Translator:
    """Translates JAX's primitives. What does not depend on the rows is worked out at once."""

    def __init__(self, graph: Graph, x: str) -> None:
        self._graph, self._x = graph, x

    def call(
        self, jaxpr: Jaxpr, constants: Sequence[Any], arguments: Sequence[Operand]
    ) -> list[Operand]:
        values: dict[Any, Operand] = dict(zip(jaxpr.invars, arguments, strict=True))
        values |= zip(jaxpr.constvars, map(np.asarray, constants), strict=True)

        def read(atom: Any) -> Operand:
            return np.asarray(atom.val, _type_of(atom)) if type(atom) is Literal else values[atom]

        for equation in jaxpr.eqns:
            results = self._results(equation, [read(atom) for atom in equation.invars])
            values |= zip(equation.outvars, results, strict=True)
        return [read(atom) for atom in jaxpr.outvars]

    def _results(self, equation: JaxprEqn, operands: list[Operand]) -> list[Operand]:
        primitive = equation.primitive
        if primitive.name in _WITHOUT_EFFECT:
            return operands
        if primitive.name in _CALLS:
            closed = equation.params[_CALLS[primitive.name]]
            return self.call(closed.jaxpr, closed.consts, operands)
        if primitive.name == "cond":
            branches = (partial(self._branch, b, operands[1:]) for b in equation.params["branches"])
            return [self._graph.either(operands[0], *branches)]
        shape = _shape_of(equation.outvars[0])
        if -1 in shape or any(isinstance(operand, str) for operand in operands):
            return [self._operator(equation, operands, shape)]
        known = primitive.bind(*operands, **equation.params)
        return [np.asarray(value) for value in (known if primitive.multiple_results else [known])]

    def _branch(self, closed: Any, operands: list[Operand], inner: Graph) -> Operand:
        return _Translator(inner, self._x).call(closed.jaxpr, closed.consts, operands)[0]

    def _operator(self, equation: JaxprEqn, operands: list[Operand], shape: list[int]) -> str:
        """The result of one primitive, which has the given `shape`."""
        graph, op, params = self._graph, self._graph.op, equation.params
        first = operands[0]
        match equation.primitive.name:
            case name if name in _ELEMENTWISE:
                return op(_ELEMENTWISE[name], *operands)
            case name if name in _REDUCTIONS:
                return graph.reduce(_REDUCTIONS[name], first, *params["axes"])
            case "reduce_or":
                most = graph.reduce("ReduceMax", graph.cast(first, np.float32), *params["axes"])
                return graph.cast(most, bool)
            case "ne":
                return op("Not", op("Equal", *operands))
            case "is_finite":
                return op("Less", op("Abs", first), np.float32(np.inf))
            case "square":
                return op("Mul", first, first)
            case "log1p":
                return op("Log", op("Add", first, np.float32(1)))
            case "select_n" if (
                _type_of(equation.outvars[0]).kind == "b"
            ):  # Where takes no booleans.
                condition, if_false, if_true = operands
                condition = graph.cast(condition, bool)
                otherwise = op("And", op("Not", condition), if_false)
                return op("Or", op("And", condition, if_true), otherwise)
            case "select_n":
                condition, if_false, if_true = operands
                return op("Where", graph.cast(condition, bool), if_true, if_false)
            case "convert_element_type":
                return graph.cast(first, params["new_dtype"])
            case "reshape" | "squeeze":
                return graph.reshape(first, *shape)
            case "transpose":
                return op("Transpose", first, perm=params["permutation"])
            case "concatenate":
                return op("Concat", *operands, axis=params["dimension"])
            case "broadcast_in_dim":
                return self._broadcast(equation, first, shape)
            case "slice":
                return self._slice(equation, first, shape)
            case "pad":
                before, after, _ = zip(*params["padding_config"], strict=True)
                return op("Pad", first, integers(*before, *after), operands[1])
            case "dot_general":
                return graph.reshape(self._product(equation, operands), *shape)
        raise InputError(f"The detector uses {equation.primitive.name}, which has no ONNX form.")

    def _broadcast(self, equation: JaxprEqn, value: Operand, shape: list[int]) -> str:
        graph, aligned = self._graph, [1] * len(shape)
        axes, lengths = equation.params["broadcast_dimensions"], _shape_of(equation.invars[0])
        for axis, length in zip(axes, lengths, strict=True):
            aligned[axis] = length
        reshaped = graph.reshape(value, *aligned)
        if aligned == shape:
            return reshaped
        rows = graph.op("Shape", self._x, end=1)
        target = [rows if length == -1 else integers(length) for length in shape]
        return graph.op("Expand", reshaped, graph.op("Concat", *target, axis=0))

    def _slice(self, equation: JaxprEqn, value: Operand, shape: list[int]) -> str:
        params, axes = equation.params, [axis for axis, size in enumerate(shape) if size != -1]
        steps = params["strides"] or [1] * len(shape)
        starts, ends, steps = (
            integers(*(by_axis[axis] for axis in axes))
            for by_axis in (params["start_indices"], params["limit_indices"], steps)
        )
        return self._graph.op("Slice", value, starts, ends, integers(*axes), steps)

    def _product(self, equation: JaxprEqn, operands: list[Operand]) -> str:
        """A general product as one of matrices, of shape (batch..., left's others, right's)."""
        summed, batch = equation.params["dimension_numbers"]
        matrices = []
        for side, operand in enumerate(operands):
            shape = _shape_of(equation.invars[side])
            others = [a for a in range(len(shape)) if a not in (*summed[side], *batch[side])]
            groups = [others, summed[side]] if side == 0 else [summed[side], others]
            order = [*batch[side], *groups[0], *groups[1]]
            lengths = [shape[axis] for axis in batch[side]]
            lengths += [max(prod(shape[axis] for axis in group), -1) for group in groups]
            transposed = self._graph.op("Transpose", operand, perm=order)
            matrices.append(self._graph.reshape(transposed, *lengths))
        return self._graph.op("MatMul", *matrices)


def _shape_of(atom: Any) -> list[int]:
    """With -1 for a length that depends on the number of rows."""
    return [-1 if length and length % _ROWS == 0 else length for length in atom.aval.shape]


def _type_of(atom: Any) -> np.dtype[Any]:
    return np.dtype(atom.aval.dtype)  # type: ignore[no-any-return]
