"""What the last operators before an output say about it. Names say nothing."""

from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper

from fortinids.model.fitted import OutputKind
from fortinids.model.onnx.runtime import Session
from fortinids.model.onnx.structure import FLOATS, Structure, attributes

CLASSIFIERS = {"LinearClassifier", "SVMClassifier", "TreeEnsembleClassifier"}
COMPARISONS = {"Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Sign"}
PICKING = {"ArrayFeatureExtractor", "Gather", "Slice"}

# The newer operator for trees has numbers for SOFTMAX and LOGISTIC.
_TO_PROBABILITIES = ("LOGISTIC", "SOFTMAX", 1, 2)


class Decision(NamedTuple):
    """A label that comes from comparing one tensor with a threshold."""

    tensor: str
    threshold: float
    below: Any
    equal: Any
    above: Any
    """The labels on each side of the threshold, and on it."""


def kind_of(graph: Structure, tensor: str) -> OutputKind | None:
    """The kind of an output, if the operator that ends it leaves no doubt."""
    node = graph.maker(tensor)
    if _are_probabilities(graph, tensor) or _side(graph, tensor) > 0:
        return "probability"
    is_logarithm = node.op_type == "Log" and graph.maker(node.input[0]).op_type == "Softmax"
    # The softmax of log-probabilities gives the probabilities again.
    return "logit" if is_logarithm or node.op_type == "LogSoftmax" else None


def ends_in_dense_layer(graph: Structure, tensor: str) -> bool:
    node = graph.maker(tensor)
    if node.op_type == "Add":  # The bias.
        varying = list(filter(graph.varies, node.input))
        return len(varying) == 1 and graph.maker(varying[0]).op_type in ("Gemm", "MatMul")
    return node.op_type in ("Gemm", "MatMul") and not all(map(graph.varies, node.input[:2]))


def classes_of(graph: Structure, label: str) -> tuple[Any, ...]:
    """The classes that a label is chosen from, in the order of the columns that choose it."""
    node = graph.maker(label)
    if node.op_type in CLASSIFIERS:
        return listed_classes(node)
    is_lookup = node.op_type in PICKING and graph.maker(node.input[1]).op_type == "ArgMax"
    table = graph.constant(node.input[0]) if is_lookup else None
    return () if table is None else tuple(table.tolist())


def listed_classes(node: onnx.NodeProto) -> tuple[Any, ...]:
    """Those of a classifier, or of the operator that makes a dictionary for each row."""
    return tuple(name for names in attributes(node, "classlabels").values() for name in names)


def gives_probabilities(classifier: onnx.NodeProto) -> bool:
    """Whether one of the `CLASSIFIERS` gives probabilities, rather than margins."""
    found = attributes(classifier, "post_transform", "prob_a", "class_weights", "base_values")
    if found.pop("post_transform", None) in _TO_PROBABILITIES or found.pop("prob_a", None):
        return True
    # The leaves of a forest hold shares of its vote.
    return bool(found) and all(np.min(weights, initial=0) >= 0 for weights in found.values())


def decision_of(graph: Structure, label: str, values: onnx.ValueInfoProto) -> Decision | None:
    """How a label follows from an output of `values`, if by a threshold and by nothing else."""
    tensor, element = graph.origin(values.name), values.type.tensor_type.elem_type
    comparing = [node for node in graph.nodes_for([label], [tensor]) if node.op_type in COMPARISONS]
    if len(comparing) != 1 or element not in FLOATS:
        return None
    operands = [graph.origin(name) for name in comparing[0].input]
    others = [graph.constant(name) for name in operands if name != tensor] or [np.zeros(1)]
    is_all = graph.upstream([label], [tensor]).isdisjoint(given.name for given in graph.inputs)
    if not is_all or tensor not in operands or others[0] is None or others[0].size != 1:
        return None
    dtype = helper.tensor_dtype_to_np_dtype(element)
    threshold = others[0].astype(dtype).reshape(1, 1)
    sides = np.nextafter(threshold, -np.inf), threshold, np.nextafter(threshold, np.inf)
    try:
        part = graph.part([helper.make_tensor_value_info(tensor, element, None)], [label])
        session = Session(part)
        labels = [session.run({tensor: side.astype(dtype)})[0].item() for side in sides]
    except Exception:  # These operators take more than one value, or another type.
        return None
    return Decision(tensor, threshold.item(), *labels) if labels[0] != labels[2] else None


def has_own_rule(graph: Structure, label: str) -> bool:
    """Whether a label comes from any comparison but that with even odds."""
    node = graph.maker(label)
    if node.op_type in ("Greater", "GreaterOrEqual"):
        even_odds = 0.5 if kind_of(graph, node.input[0]) == "probability" else 0
        return not graph.is_constant(node.input[1], even_odds)
    return node.op_type not in ("ArgMax", "Round")


def _are_probabilities(graph: Structure, tensor: str) -> bool:
    """Whether a tensor holds the probability of each class."""
    node = graph.maker(tensor)
    if node.op_type == "Concat":
        return [_side(graph, part) for part in node.input] == [-1, 1]
    if node.op_type == "Normalizer":
        return _are_probabilities(graph, node.input[0])
    return node.op_type == "Softmax" or (node.op_type in CLASSIFIERS and gives_probabilities(node))


def _side(graph: Structure, tensor: str) -> int:
    """1 for the probability of the second of two classes, -1 for the first's, and 0 for neither."""
    node = graph.maker(tensor)
    transform = attributes(node, "post_transform").get("post_transform")
    if node.op_type == "Sigmoid" or transform in _TO_PROBABILITIES:
        return 1
    if node.op_type == "Clip":
        return _side(graph, node.input[0])
    if node.op_type == "Sub" and graph.is_constant(node.input[0], 1):
        return -_side(graph, node.input[1])
    if (
        node.op_type in PICKING
        and node.input[1:]
        and graph.maker(node.input[0]).op_type == "Softmax"
    ):
        first = graph.constant(node.input[1])
        return 0 if first is None else {0: -1, 1: 1, -1: 1}.get(int(first[-1]), 0)
    return 0
