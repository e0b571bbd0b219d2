"""What computes each tensor of an ONNX graph."""

import graphlib
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

VALUE_KEEPING = {
    "Cast", "CastLike", "Dropout", "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze",
    "ZipMap",
}  # fmt: skip
FLOATS = onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE, onnx.TensorProto.FLOAT16


class Structure:
    """A model's graph, for looking backwards from its outputs. A tensor is known by its name."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.model, graph = model, model.graph
        self._stored = {tensor.name: tensor for tensor in graph.initializer}
        self._makers = {name: node for node in graph.node for name in node.output if name}
        self._sources = {name: set(_inputs_of(node)) for name, node in self._makers.items()}
        graphlib.TopologicalSorter(self._sources).prepare()  # No walk may go round in a circle.
        self.inputs = [given for given in graph.input if given.name not in self._stored]
        self.is_scikit_learn: bool = model.producer_name == "skl2onnx"
        self.metadata = {entry.key: entry.value for entry in model.metadata_props}

    def node(self, tensor: str) -> onnx.NodeProto:
        """The operator that gives a tensor. For an input or a weight, one without a type."""
        return self._makers.get(tensor) or onnx.NodeProto()

    def origin(self, tensor: str) -> str:
        """The tensor before any operators that only changed its shape or type."""
        while (node := self.node(tensor)).op_type in VALUE_KEEPING:
            tensor = node.input[0]
        return tensor

    def maker(self, tensor: str) -> onnx.NodeProto:
        """The last operator that changed the values of a tensor."""
        return self.node(self.origin(tensor))

    def constant(self, tensor: str) -> NDArray[Any] | None:
        """The values of a weight, in one dimension. None for a tensor that is computed."""
        origin = self.origin(tensor)
        if origin in self._stored:
            return numpy_helper.to_array(self._stored[origin]).ravel()
        if (node := self.node(origin)).op_type == "Constant":
            return np.ravel(*attributes(node).values())
        return None

    def is_constant(self, tensor: str, value: float) -> bool:
        values = self.constant(tensor)
        return values is not None and values.tolist() == [value]

    def upstream(self, tensors: Collection[str], until: Collection[str] = ()) -> set[str]:
        """The `tensors`, and all that they are computed from, back to those in `until`."""
        found, open_ends = set(tensors), list(tensors)
        while open_ends:
            if (tensor := open_ends.pop()) not in until:
                open_ends += (new := self._sources.get(tensor, set()) - found)
                found |= new
        return found

    def nodes_for(self, tensors: Collection[str], until: Collection[str] = ()) -> list[Any]:
        """The operators that compute the `tensors`, in the graph's order."""
        needed = self.upstream(tensors, until).difference(until)
        return [node for node in self.model.graph.node if needed.intersection(node.output)]

    def varies(self, tensor: str) -> bool:
        """Whether a tensor depends on the inputs."""
        return not self.upstream([tensor]).isdisjoint(given.name for given in self.inputs)

    def part(
        self, inputs: Sequence[onnx.ValueInfoProto], outputs: Sequence[str]
    ) -> onnx.ModelProto:
        """A model that computes only the `outputs`, from the `inputs`."""
        until, whole = [given.name for given in inputs], self.model
        needed = self.upstream(outputs, until)
        graph = helper.make_graph(
            self.nodes_for(outputs, until),
            "part",
            inputs,
            list(map(helper.make_empty_tensor_value_info, outputs)),
            [tensor for name, tensor in self._stored.items() if name in needed],
            sparse_initializer=whole.graph.sparse_initializer,
        )
        # Before version 4, each weight had to be listed as an input too.
        version = max(whole.ir_version, 4)
        return helper.make_model(graph, opset_imports=whole.opset_import, ir_version=version)


def attributes(node: onnx.NodeProto, *prefixes: str) -> dict[str, Any]:
    """An operator's attributes, or those with one of the `prefixes`, as text, numbers or arrays."""

    def plain(value: Any) -> Any:
        if isinstance(value, onnx.TensorProto):
            return numpy_helper.to_array(value)
        if isinstance(value, list) and value and isinstance(value[0], bytes):
            return [text.decode() for text in value]
        return value.decode() if isinstance(value, bytes) else value

    chosen = (each for each in node.attribute if each.name.startswith(prefixes or ""))
    return {each.name: plain(helper.get_attribute_value(each)) for each in chosen}


def _inputs_of(node: onnx.NodeProto) -> Iterator[str]:
    """With those that its branches or its loop's body take from the graph around them."""
    yield from filter(None, node.input)
    for body in (each.g for each in node.attribute if each.HasField("g")):
        own = {name for inner in body.node for name in inner.output}
        own |= {each.name for each in (*body.input, *body.initializer)}
        used = [name for inner in body.node for name in _inputs_of(inner)]
        yield from {*used, *(output.name for output in body.output)} - own
