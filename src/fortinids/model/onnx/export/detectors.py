"""Each built-in detector as ONNX operators: from encoded rows to float64 scores."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import numpy as np
from onnx import numpy_helper

from fortinids.detectors import DETECTORS, Detector
from fortinids.detectors.trees.ensemble import Ensemble
from fortinids.errors import InputError
from fortinids.model.onnx.export import neighbours
from fortinids.model.onnx.export.graph import ML, Graph, integers
from fortinids.model.onnx.exported import ExportedDetector

Translation = Callable[[Graph, Any, str], str]


def translation_of(detector: Detector) -> Translation:
    """What adds the operators that work out `detector.suspicion(x)`."""
    if isinstance(detector, ExportedDetector):
        raise InputError("This model is ONNX already. Copy the file that it came from.")
    plain = _TRANSLATIONS.get(DETECTORS.name_of(type(detector)))
    if plain is None:
        raise InputError(
            f"Only the built-in detectors can be exported, and {detector.title} is not one. "
            "Use the converter of its own library, such as skl2onnx or torch.onnx."
        )
    return partial(_defended, plain)


def link_of(detector: Detector) -> Literal["probability", "mean"] | None:
    """What leads from the total of a classifier's trees to its score."""
    plain = _TRANSLATIONS[DETECTORS.name_of(type(detector))]
    return "probability" if plain is _boosted_trees else "mean" if plain is _random_forest else None


def _defended(plain: Translation, graph: Graph, detector: Any, x: str) -> str:
    """A detector's own score, with all that defences have put around it."""
    op = graph.op
    if hasattr(detector, "hidden_"):
        x = op("Where", detector.hidden_, np.float32(0), x)
    score = plain(graph, detector, x)
    if hasattr(detector, "boost_"):
        trees, (middle, spread) = detector.boost_
        scaled = op("Div", op("Sub", score, middle), spread)
        score = op("Add", _arcsinh(graph, scaled), _total(graph, trees, x))
    if hasattr(detector, "known_attacks_"):
        score = op("Max", score, _total(graph, detector.known_attacks_, x))
    for guard in getattr(detector, "guards", ()):
        score = op("Max", score, _probability(graph, _total(graph, guard, x)))
    return score


def _boosted_trees(graph: Graph, detector: Any, x: str) -> str:
    return _probability(graph, _total(graph, detector.ensemble_, x))


def _random_forest(graph: Graph, detector: Any, x: str) -> str:
    trees = detector.ensemble_
    return graph.op("Div", _total(graph, trees, x), np.float64(len(trees.roots)))


def _isolation_forest(graph: Graph, detector: Any, x: str) -> str:
    op, limits = graph.op, detector.limits_.astype(np.float64)
    excess = graph.reduce("ReduceMax", op("Sub", op("Abs", graph.cast(x, np.float64)), limits), 1)
    isolation = op("Pow", np.float64(0.5), _total(graph, detector.ensemble_, x))
    return op("Where", op("Greater", excess, np.float64(0)), np.float64(1), isolation)


def _network(graph: Graph, detector: Any, x: str) -> str:
    from fortinids.model.onnx.export.tracing import traced  # Trees need not wait for JAX.

    def of_block(inner: Graph, block: str) -> str:
        scores = traced(inner, detector.scorer_, block, detector.n_features_in_)
        return inner.cast(scores, np.float64)

    return graph.in_blocks(of_block, x)


def _perceptron(graph: Graph, detector: Any, x: str) -> str:
    return _probability(graph, _network(graph, detector, x))


_TRANSLATIONS: dict[str, Translation] = {
    "lightgbm": _boosted_trees,
    "gradient-boosting": _boosted_trees,
    "random-forest": _random_forest,
    "isolation-forest": _isolation_forest,
    "neighbours": neighbours.nearest,
    "robust-neighbours": neighbours.robust,
    "mlp": _perceptron,
} | dict.fromkeys(["dae", "duad", "dsebm", "dagmm", "alad", "neutralad"], _network)


def _total(graph: Graph, trees: Ensemble, x: str) -> str:
    """`trees.total(x)`. The operator adds in the type of its input, so that is float64."""
    nodes = np.arange(len(trees.value))
    roots = trees.roots.astype(np.int64)
    tree = np.searchsorted(roots, nodes, "right") - 1
    is_leaf = trees.children[:, 0] == 0
    # The operator numbers each tree's nodes from 0.
    within = nodes - roots[tree]
    children = np.where(is_leaf[:, None], 0, within[trees.children])
    total = graph.op(
        "TreeEnsembleRegressor",
        graph.cast(x, np.float64),
        domain=ML,
        n_targets=1,
        nodes_treeids=tree.tolist(),
        nodes_nodeids=within.tolist(),
        nodes_modes=np.where(is_leaf, "LEAF", "BRANCH_LEQ").tolist(),
        nodes_featureids=trees.feature.tolist(),
        nodes_values_as_tensor=numpy_helper.from_array(trees.threshold.astype(np.float64)),
        nodes_truenodeids=children[:, 0].tolist(),
        nodes_falsenodeids=children[:, 1].tolist(),
        target_treeids=tree[is_leaf].tolist(),
        target_nodeids=within[is_leaf].tolist(),
        target_ids=[0] * int(is_leaf.sum()),
        target_weights_as_tensor=numpy_helper.from_array(trees.value[is_leaf]),
    )
    return graph.cast(graph.op("Squeeze", total, integers(1)), np.float64)


def _probability(graph: Graph, log_odds: str) -> str:
    """Spelt out, since a runtime's own Sigmoid may lose the order of scores near 0."""
    odds_against = graph.op("Exp", graph.op("Neg", log_odds))
    return graph.op("Reciprocal", graph.op("Add", odds_against, np.float64(1)))


def _arcsinh(graph: Graph, value: str) -> str:
    """Spelt out, since ONNX Runtime has Asinh only for float32."""
    op = graph.op
    hypotenuse = op("Sqrt", op("Add", op("Mul", value, value), np.float64(1)))
    return op("Mul", op("Sign", value), op("Log", op("Add", op("Abs", value), hypotenuse)))
