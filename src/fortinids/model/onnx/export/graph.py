"""An ONNX graph in the making."""

import copy
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike, NDArray
from onnx import helper, numpy_helper

from fortinids.errors import InputError

ROWS = "rows"
"""The name of the one dimension whose length the caller chooses."""
ML = "ai.onnx.ml"

Operand = str | NDArray[Any] | np.generic
"""A tensor of the graph by its name, or a constant."""
Branch = Callable[["Graph"], Operand]

# Opset 20 is the first with regular expressions. ONNX Runtime has had it since 1.17.
_OPSETS, _IR_VERSION = {"": 20, ML: 3}, 9
_BLOCK_ROWS = 256


class Graph:
    """Collects inputs, operators and outputs. A tensor is known by its name."""

    def __init__(self) -> None:
        self.inputs: dict[str, onnx.ValueInfoProto] = {}
        self._outputs: list[onnx.ValueInfoProto] = []
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[tuple[object, ...], onnx.TensorProto] = {}
        self._numbers = itertools.count()

    def input(self, name: str, dtype: DTypeLike) -> str:
        """An input of shape (rows, 1)."""
        wanted = helper.make_tensor_value_info(name, element_type(dtype), [ROWS, 1])
        if self.inputs.setdefault(name, wanted) != wanted:
            raise InputError(
                f"The model reads {name!r} both as a number and as text, and an ONNX input has "
                "one type. Train it without --keep for that column."
            )
        return name

    def output(self, name: str, value: str, dtype: DTypeLike) -> None:
        """An output of shape (rows,)."""
        self._outputs.append(helper.make_tensor_value_info(name, element_type(dtype), [ROWS]))
        self.named(name, value)

    def named(self, name: str, value: str) -> str:
        """The same tensor, under a name by which a reader can find it."""
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        return name

    def op(self, kind: str, *operands: Operand, **attributes: Any) -> str:
        """Add an operator, and give its output."""
        return self.op_with_outputs(1, kind, *operands, **attributes)[0]

    def op_with_outputs(
        self, count: int, kind: str, *operands: Operand, **attributes: Any
    ) -> list[str]:
        """Add an operator that has several outputs."""
        outputs = [self._new_name(kind) for _ in range(count)]
        inputs = [self._name_of(operand) for operand in operands]
        self._nodes.append(helper.make_node(kind, inputs, outputs, **attributes))
        return outputs

    def cast(self, value: Operand, dtype: DTypeLike) -> str:
        return self.op("Cast", value, to=element_type(dtype))

    def reshape(self, value: Operand, *shape: int) -> str:
        return self.op("Reshape", value, integers(*shape))

    def reduce(self, kind: str, value: Operand, *axes: int) -> str:
        """Such as ReduceSum. The `axes` are dropped."""
        return self.op(kind, value, integers(*axes), keepdims=0)

    def column(self, matrix: Operand, at: int) -> str:
        """One column, of shape (rows, 1)."""
        return self.op("Gather", matrix, integers(at), axis=1)

    def by_distinct_text(self, function: Callable[[str], str], text: str) -> str:
        """`function(text)`, worked out once for each distinct value, since text is slow."""
        # The extra value spares the operators for text an empty input, which not all of them take.
        values = self.op("Concat", text, np.array([[""]], object), axis=0)
        distinct, _, places = self.op_with_outputs(3, "Unique", values)
        results = function(self.reshape(distinct, -1, 1))
        return self.op("Gather", results, self.op("Slice", places, integers(0), integers(-1)))

    def in_blocks(self, function: Callable[["Graph", str], str], x: str) -> str:
        """`function(graph, x)` for a block of rows at a time, which bounds the working memory.

        `x` is a float32 matrix, and the result is float64, of shape (rows,).
        """
        op, one = self.op, integers(1)

        def divided_up(number: Operand, divisor: Operand) -> str:
            return op("Add", op("Div", op("Sub", number, one), divisor), one)

        rows, width = op("Shape", x, end=1), op("Shape", x, start=1)
        count = divided_up(op("Max", rows, one), integers(_BLOCK_ROWS))
        size = divided_up(op("Max", rows, one), count)
        short = op("Sub", op("Mul", count, size), rows)
        padded = op("Pad", x, op("Concat", integers(0, 0), short, integers(0), axis=0))
        blocks = op("Reshape", padded, op("Concat", count, size, width, axis=0))

        block = self._new_name("block")
        body = self._subgraph(lambda inner: function(inner, block), np.float64)
        body.input.append(helper.make_tensor_value_info(block, onnx.TensorProto.FLOAT, [None] * 2))
        results = op("Scan", blocks, body=body, num_scan_inputs=1)
        return op("Slice", self.reshape(results, -1), integers(0), rows)

    def either(self, condition: Operand, if_false: Branch, if_true: Branch) -> str:
        """The float32 vector that one of two branches gives. The other does not run."""
        otherwise, then = (self._subgraph(each, np.float32) for each in (if_false, if_true))
        return self.op("If", self.cast(condition, bool), then_branch=then, else_branch=otherwise)

    def as_model(self, name: str) -> onnx.ModelProto:
        inputs, constants = list(self.inputs.values()), list(self._constants.values())
        return helper.make_model(
            helper.make_graph(self._nodes, name, inputs, self._outputs, constants),
            opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
            ir_version=_IR_VERSION,
        )

    def _subgraph(self, function: Branch, dtype: DTypeLike) -> onnx.GraphProto:
        inner = copy.copy(self)  # It shares the constants, and the numbering of names.
        inner._nodes = []
        result = inner.op("Identity", function(inner))
        output = helper.make_tensor_value_info(result, element_type(dtype), [None])
        return helper.make_graph(inner._nodes, self._new_name("graph"), [], [output])

    def _new_name(self, kind: str) -> str:
        # No feature's name starts with "fortinids", so this cannot clash with an input's.
        return f"fortinids/{next(self._numbers)}/{kind}"

    def _name_of(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        array = np.asarray(operand)
        content = tuple(array.flat) if array.dtype == object else array.tobytes()
        key = array.dtype, array.shape, content
        if key not in self._constants:
            name = f"fortinids/constant/{len(self._constants)}"
            self._constants[key] = numpy_helper.from_array(array, name)
        return self._constants[key].name


def integers(*values: int) -> NDArray[np.int64]:
    return np.array(values, np.int64)


def element_type(dtype: DTypeLike) -> int:
    """ONNX's number for a type. Text has the type `object`."""
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
