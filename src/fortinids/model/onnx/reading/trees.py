"""A graph's tree ensemble and the operators before it, in the form that proofs take."""

import graphlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx

from fortinids.detectors.trees.scorer import NoTrees
from fortinids.internal.arrays import Scores
from fortinids.model.fitted.output import Reading
from fortinids.model.fitted.trees.forest import Forest, Fork, Nodes, Split, below, link_through
from fortinids.model.fitted.trees.lineage import Origin
from fortinids.model.onnx.reading.batches import Batches
from fortinids.model.onnx.reading.inputs import Inputs
from fortinids.model.onnx.reading.lineage import traced
from fortinids.model.onnx.structure import Structure, attributes

_ENSEMBLES = "TreeEnsembleClassifier", "TreeEnsembleRegressor"


def steps_in(graph: Structure, tensor: str, inputs: Inputs) -> list[Any]:
    """The operators before the trees that give a tensor, and those trees. Empty without any."""
    node = graph.maker(tensor)
    while node.op_type == "Mul" and graph.is_constant(node.input[1], 1):
        node = graph.maker(node.input[0])  # As LightGBM's converter ends.
    if node.op_type not in _ENSEMBLES:
        return []
    return [Preparation(graph, node.input[0], inputs), TreeOperator(node)]


class Preparation:
    """All that a graph does before its trees."""

    def __init__(self, graph: Structure, tensor: str, inputs: Inputs) -> None:
        self._graph, self._tensor, self._inputs = graph, tensor, inputs
        self._batches = Batches(graph.part(graph.inputs, [tensor]), inputs.each)

    def transform(self, given: Any) -> Any:
        return self._batches.run(self._inputs.tensors(given))[0]

    def origins_after(self, origins: list[Origin]) -> list[Origin]:
        parts = zip(self._inputs.each, self._inputs.slices, strict=True)
        return list(traced(self._graph, self._tensor, {i.name: origins[at] for i, at in parts}))


class TreeOperator:
    """One of the `_ENSEMBLES`."""

    def __init__(self, node: onnx.NodeProto) -> None:
        self._fields = {
            name.removesuffix("_as_tensor").replace("class_", "target_"): value
            for name, value in attributes(node).items()
        }

    def as_forest(self, reading: Reading) -> Forest:
        fields = self._fields
        transform, aggregate = (
            fields.get("post_transform", "NONE"),
            fields.get("aggregate_function"),
        )
        outputs = sorted(set(fields["target_ids"]))
        is_vote = transform == "NONE" and reading.kind == "probability" and len(outputs) > 1
        if len(outputs) > 2 and not is_vote:
            raise NoTrees("it boosts trees for each of several classes. Fit it on two classes")
        if transform not in ("NONE", "LOGISTIC") or aggregate not in (None, "SUM", "AVERAGE"):
            raise NoTrees(f"it joins its trees by {aggregate or transform}")
        counted = np.flatnonzero(reading.signs > 0) if is_vote else outputs[-1:]
        trees = list(self._trees(set(counted)))
        if aggregate == "AVERAGE":
            trees = [[n if isinstance(n, Fork) else n / len(trees) for n in t] for t in trees]
        if len(bases := fields.get("base_values", ())):
            trees.append([float(np.take(bases, list(counted), mode="clip").sum())])
        link = link_through(reading, _logistic if transform == "LOGISTIC" else np.asarray)
        if is_vote:
            link = _share
        elif transform == "NONE" and reading.kind == "probability":
            link = link_through(reading, _share)
        return Forest(trees, link, np.float32, rounded=np.asarray)

    def _trees(self, counted: set[int]) -> Iterator[Nodes]:
        """With the sum of the `counted` outputs in each leaf."""
        leaves: dict[tuple[int, int], float] = defaultdict(float)
        for tree, node, output, weight in self._rows("target", "treeids nodeids ids weights"):
            leaves[tree, node] += weight * (output in counted)
        tracks = self._fields.get("nodes_missing_value_tracks_true")
        names = "treeids nodeids modes featureids values truenodeids falsenodeids"
        by_tree: dict[int, dict[Any, Any]] = defaultdict(dict)
        for at, (tree, node, mode, *test) in enumerate(self._rows("nodes", names)):
            if mode == "LEAF":
                by_tree[tree][node] = float(leaves[tree, node])
            else:
                by_tree[tree] |= _forks(node, mode, bool(tracks and tracks[at]), test)
        return map(_in_order, by_tree.values())

    def _rows(self, prefix: str, names: str) -> Iterator[Sequence[Any]]:
        return zip(*(self._fields[f"{prefix}_{name}"] for name in names.split()), strict=True)


def _forks(node: int, mode: str, missing_is_true: bool, test: list[Any]) -> dict[Any, Any]:
    """A node as splits, each with the names of its left and right child."""
    feature, value, if_true, if_false = test
    at, before = float(value), below(float(value))
    if mode in ("BRANCH_LEQ", "BRANCH_LT"):
        split = Split(feature, at if mode == "BRANCH_LEQ" else before, not missing_is_true)
        return {node: (split, if_true, if_false)}
    if mode in ("BRANCH_GT", "BRANCH_GTE"):
        split = Split(feature, at if mode == "BRANCH_GT" else before, missing_is_true)
        return {node: (split, if_false, if_true)}
    if mode != "BRANCH_EQ":
        raise NoTrees(f"its trees have nodes of the kind {mode}")
    return {
        node: (Split(feature, before, missing_is_true), if_false, (node, "upper end")),
        (node, "upper end"): (Split(feature, at), if_true, if_false),
    }


def _in_order(nodes: dict[Any, Any]) -> Nodes:
    """With each node before its children, which several nodes may share."""
    children = {name: node[1:] if isinstance(node, tuple) else () for name, node in nodes.items()}
    order = list(graphlib.TopologicalSorter(children).static_order())[::-1]
    if order[0] != next(iter(nodes)):
        raise NoTrees("one of its trees has several roots")
    place = {name: at for at, name in enumerate(order)}
    return [
        Fork(node[0], place[node[1]], place[node[2]]) if isinstance(node, tuple) else node
        for node in map(nodes.__getitem__, order)
    ]


def _logistic(totals: Scores) -> Any:
    """As ONNX Runtime rounds it."""
    larger = 1 / (1 + np.exp(-np.abs(totals).astype(np.float32)))
    return np.where(totals < 0, 1 - larger, larger).astype(np.float64)


def _share(totals: Scores) -> Scores:
    return totals.clip(0, 1)
