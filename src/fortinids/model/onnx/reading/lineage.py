"""Which column of the flows each value in a graph comes from, as far as a proof can follow it."""

import math

import numpy as np
import onnx

from fortinids.detectors.trees.scorer import NoTrees
from fortinids.model.fitted.trees.lineage import Origin
from fortinids.model.onnx.structure import FLOATS, VALUE_KEEPING, Structure, attributes

_MONOTONE = {"Binarizer", "Clip", "Neg", "Relu", "Scaler"}
_WITH_CONSTANT = {"Add", "Div", "Max", "Min", "Mul", "Sub"}


def traced(graph: Structure, tensor: str, known: dict[str, list[Origin]]) -> list[Origin]:
    """The origin of each column of a tensor, from those `known` for the graph's inputs."""
    if tensor not in known:
        known[tensor] = _after(graph, graph.node(tensor), known)
    return known[tensor]


def _after(graph: Structure, node: onnx.NodeProto, known: dict[str, list[Origin]]) -> list[Origin]:
    kind, settings = node.op_type, attributes(node)
    varying = [name for name in node.input if name and graph.varies(name)]
    if kind == "Concat" and len(varying) == len(node.input) and settings["axis"]:
        return [origin for part in varying for origin in traced(graph, part, known)]
    if len(varying) != 1 or (kind == "Div" and varying[0] != node.input[0]):
        raise _unknown(kind)
    # Only an encoder may take a cast to whole numbers, which overflows at their ends.
    source = graph.origin(varying[0]) if kind.endswith("Encoder") else varying[0]
    origins = traced(graph, source, known)
    if kind == "CastLike" or (kind == "Cast" and settings["to"] not in FLOATS):
        raise _unknown(kind)
    if kind in VALUE_KEEPING:
        return origins
    if kind == "Imputer" and math.isnan(settings.get("replaced_value_float", 0)):
        return origins
    if kind in _MONOTONE | _WITH_CONSTANT:
        return [origin._replace(is_unchanged=False) for origin in origins]
    if kind == "ArrayFeatureExtractor" or (kind == "Gather" and settings.get("axis")):
        if (places := graph.constant(node.input[1])) is not None:
            return [origins[at] for at in places]
    elif kind == "OneHotEncoder":
        values = settings.get("cats_int64s") or settings["cats_strings"]
        return [_coded(origin, values) for origin in origins for _ in values]
    elif kind == "LabelEncoder":
        keys = [key for listed in attributes(node, "keys").values() for key in listed]
        return [_coded(origin, keys) for origin in origins]
    raise _unknown(kind)


def _coded(origin: Origin, values: list[object]) -> Origin:
    if origin.points is not None:
        return origin._replace(is_unchanged=False)
    numbers = [float(v) for v in values if isinstance(v, int | float | np.number)]
    if not origin.is_unchanged or len(numbers) < len(values):
        raise NoTrees(f"it changes {origin.source!r} before it encodes it. Encode it first")
    # On its way a number may be rounded to float32, and cut to a whole one.
    near = [n + step for n in filter(math.isfinite, numbers) for step in (-1, 0, 1)]
    whole = np.array(near, np.float32)
    halfway = [(np.nextafter(whole, end).astype(float) + whole) / 2 for end in (-np.inf, np.inf)]
    return origin._replace(points=tuple(np.unique([whole, *halfway]).tolist()), is_unchanged=False)


def _unknown(operator: str) -> NoTrees:
    return NoTrees(
        f"its operator {operator or 'Constant'} may mix columns or change the order of their "
        "values. Proofs pass through scalers, imputers, encoders of categories and selectors"
    )
