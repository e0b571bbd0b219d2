"""Which of a graph's outputs to read, and what it means."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import onnx
from numpy.typing import NDArray

from fortinids.errors import InputError, listing
from fortinids.model.fitted import Output
from fortinids.model.fitted.output import stating
from fortinids.model.onnx.reading import endings
from fortinids.model.onnx.reading.endings import CLASSIFIERS, COMPARISONS, PICKING, Decision
from fortinids.model.onnx.structure import Structure

_ROUNDING = 1e-3


@dataclass(frozen=True)
class Meaning:
    """The tensors to ask a graph for, and how to read them."""

    tensors: tuple[str, ...]
    """The values, and then the graph's own label if the `way` needs it."""
    output: Output
    way: Literal["plain", "signed by label", "checked by label", "dense layer"] = "plain"
    is_doubtful: bool = False
    """Whether its labels may mark outliers or clusters, so that no usual benign class is safe."""
    own_verdict: str | None = None
    """An output with the graph's own verdict, if its threshold cannot be made out."""

    def values(self, results: list[NDArray[Any]]) -> NDArray[Any]:
        """From the `tensors`, each with a row for each flow, to what the `output` describes."""
        if self.way != "signed by label":
            return results[0]
        # Operators and runtimes differ in which of two opposite margins comes first.
        margins, labels = results
        size = (
            np.abs(margins[:, -1:] - margins[:, :1]) / 2 if margins.shape[1] > 1 else abs(margins)
        )
        is_second = labels.astype(str) == str(self.output.classes[1])
        return np.where(is_second, np.maximum(size, np.finfo(size.dtype).tiny), -size)

    def output_for(self, results: list[NDArray[Any]]) -> Output:
        """The `output`, with a kind if these results show that the label goes by the values."""
        if self.way != "checked by label":
            return self.output
        values, labels = results
        columns = np.hstack([-values, values]) if values.shape[1] == 1 else values
        is_chosen = labels.astype(str) == np.array(self.output.classes).astype(str)
        if is_chosen.shape != columns.shape or (is_chosen.sum(axis=1) != 1).any():
            return self.output
        if (columns[is_chosen] < columns.max(axis=1) - _ROUNDING).any():
            return self.output
        add_up = (columns >= 0).all() and np.allclose(columns.sum(axis=1), 1, atol=_ROUNDING)
        return replace(self.output, kind="probability" if add_up else "margin")


def meaning_of(title: str, graph: Structure, name: str | None, *, as_label: bool) -> Meaning:
    """Choose among a graph's outputs.

    Args:
        title: For messages.
        graph: The model.
        name: The output to read, if the user names one.
        as_label: Whether the user asks for the model's labels.
    """
    outputs = [output for output in graph.model.graph.output if graph.varies(output.name)]
    labels = [output.name for output in outputs if _is_label(graph, output)]
    values = [output for output in outputs if output.name not in labels]
    if name is not None:
        if name not in (names := [output.name for output in outputs]):
            raise InputError(f"{title} has no output {name!r}. Name one of {listing(names)}.")
        values = [output for output in values if output.name == name]
        labels = labels if values else [name]
    label = labels[0] if len(labels) == 1 else None
    if label and (as_label or not values):
        return _of_label(graph, label)
    for output in values if label else ():
        if decision := endings.decision_of(graph, str(label), output):
            return _of_decision(graph, output.name, decision)
    classes = endings.classes_of(graph, label) if label else ()
    tensor = _only_one(graph, [output.name for output in values], len(classes))
    if tensor is None:
        if not outputs:
            raise InputError(f"No output of {title} depends on its inputs. Export it again.")
        raise InputError(
            f"{title} has the outputs {listing(output.name for output in outputs)}. Name the one "
            f"that tells attacks from benign flows with {stating('output_name')}."
        )
    meaning = _of_values(graph, tensor, label, classes)
    if label and not meaning.output.classes and endings.has_own_rule(graph, label):
        return replace(meaning, own_verdict=label)
    return meaning


def _is_label(graph: Structure, output: onnx.ValueInfoProto) -> bool:
    if graph.maker(output.name).op_type in {*COMPARISONS, "ArgMax"}:
        return True
    element = output.type.tensor_type.elem_type  # A list of dictionaries has none.
    return bool(element) and onnx.helper.tensor_dtype_to_np_dtype(element).kind in "biuO"


def _only_one(graph: Structure, names: list[str], classes: int) -> str | None:
    """The tensor that tells all that some outputs do, if there is one."""
    makers = [graph.maker(name) for name in names]
    sources = {graph.origin(node.input[0]) if node.input else "" for node in makers}
    is_by_class = len(names) == classes > 1 and {node.op_type for node in makers} <= PICKING
    if is_by_class and len(sources) == 1:
        return sources.pop()
    # Such as logits beside their probabilities.
    pairs = zip(names, makers, strict=True)
    before = {graph.origin(n.input[0]) for name, n in pairs if endings.kind_of(graph, name)}
    last = {graph.origin(name): name for name in names if graph.origin(name) not in before}
    return last.popitem()[1] if len(last) == 1 else None


def _of_values(
    graph: Structure, tensor: str, label: str | None, classes: tuple[Any, ...]
) -> Meaning:
    while (node := graph.node(tensor)).op_type in ("Identity", "ZipMap"):
        # Making a dictionary for each row takes longer than most models do.
        tensor, classes = node.input[0], endings.listed_classes(node) or classes
    node = graph.maker(tensor)
    if node.op_type in PICKING and graph.maker(node.input[0]).op_type in CLASSIFIERS:
        tensor, node = node.input[0], graph.maker(node.input[0])
    kind = endings.kind_of(graph, tensor)
    if node.op_type in CLASSIFIERS:
        own, own_classes = node.output[0], endings.listed_classes(node)
        if not label or graph.origin(label) == own:
            if kind is None and len(own_classes) == 2:
                return Meaning((tensor, own), Output("margin", own_classes), "signed by label")
            if kind is None and node.op_type == "SVMClassifier":  # It has one for each pair.
                return _of_label(graph, own)
            return Meaning((tensor,), Output(kind or "margin", own_classes))
    if label and classes:
        return Meaning((tensor, label), Output(None, classes), "checked by label")
    # Among scikit-learn's models, it is the regressors that end so.
    if not kind and endings.ends_in_dense_layer(graph, tensor) and not graph.is_scikit_learn:
        return Meaning((tensor,), Output("logit", classes), "dense layer")
    return Meaning((tensor,), Output(kind, classes))


def _of_decision(graph: Structure, tensor: str, decision: Decision) -> Meaning:
    _, cut, below, equal, above = decision
    if (below, above) == (-1, 1) and graph.is_scikit_learn:  # Its outliers have the label -1.
        return Meaning((tensor,), Output("normality", threshold=cut))
    if equal in (below, above) and equal not in (0, -1):  # An alert is strictly beyond a threshold.
        cut = float(np.nextafter(cut, -np.inf if equal == above else np.inf))
    kind = endings.kind_of(graph, tensor) or "margin"
    output = Output(kind, (below, above), cut=cut)
    return Meaning((tensor,), output, is_doubtful={below, above} == {-1, 1})


def _of_label(graph: Structure, label: str) -> Meaning:
    classes, node = endings.classes_of(graph, label), graph.maker(label)
    if classes or node.op_type in COMPARISONS - {"Sign"}:
        return Meaning((label,), Output("label", classes))
    # Otherwise it may as well number clusters, or mark outliers.
    is_class = node.op_type == "ArgMax" and not graph.is_scikit_learn
    return Meaning((label,), Output("label"), is_doubtful=not is_class)
