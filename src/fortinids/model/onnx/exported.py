"""A file from `export`, as a model again: our encoder, and the rest of the graph as detector."""

import json
from dataclasses import dataclass

import numpy as np
import onnx

from fortinids.detectors import Detector
from fortinids.detectors.base import probability
from fortinids.detectors.trees.ensemble import Ensemble
from fortinids.detectors.trees.scorer import TreeScorer
from fortinids.errors import InputError
from fortinids.flows.dialects import DIALECTS
from fortinids.internal.arrays import Arrays, Mask, Matrix, Scores
from fortinids.io.outputs import PathLike
from fortinids.model.model import Model
from fortinids.model.onnx import metadata
from fortinids.model.onnx.metadata import DESCRIPTION_KEY, ENCODED, EXPORT_VERSION, SCORE
from fortinids.model.onnx.runtime import Session
from fortinids.model.onnx.structure import Structure, attributes

_ROUNDING = 4 * metadata.TIE_OF_TREES
"""A graph rounds its total, and takes a score just over the threshold for a tie."""


@dataclass(kw_only=True, eq=False, repr=False)
class ExportedDetector(Detector):
    """One of our detectors, which ONNX Runtime runs."""

    kind = "Exported detector"
    needs_labels = True

    name: str
    session: Session
    link: str | None

    @property
    def title(self) -> str:
        return f"{self.name} in ONNX"

    def get_params(self, deep: bool = True) -> dict[str, object]:
        return {}

    def as_trees(self) -> TreeScorer | None:
        """The graph's trees, if it is a classifier made of them. Further sets are its guards."""
        if self.link is None:
            return None
        nodes = [n for n in self.session.model().graph.node if n.op_type == "TreeEnsembleRegressor"]
        own, *others = (_ensemble(node, self.n_features_in_) for node in nodes)
        guards = tuple(TreeScorer(trees, probability, _ROUNDING) for trees in others)
        if self.link == "probability":
            return TreeScorer(own, probability, _ROUNDING, guards)
        count = len(own.roots)
        return TreeScorer(own, lambda votes: votes / count, _ROUNDING * count, guards)

    def _suspicion(self, x: Matrix) -> Scores:
        return self.session.run({ENCODED: x})[0] if len(x) else np.zeros(0)

    def _fit(self, x: Matrix, y: Mask) -> None:
        raise InputError("An exported model cannot be trained. Train a new one.")

    def _arrays(self) -> Arrays:
        raise InputError("An exported model stays in its ONNX file.")

    def _restore(self, arrays: Arrays, columns: int) -> None:
        raise ValueError("an exported model has no arrays")


def exported_model(
    path: PathLike, graph: Structure, threshold: float | None = None
) -> Model | None:
    """The model that `export` wrote. None for another's graph, or one that a tool has changed."""
    if DESCRIPTION_KEY not in graph.metadata:
        return None
    stored = json.loads(graph.metadata[DESCRIPTION_KEY])
    if stored["format_version"] != EXPORT_VERSION:
        raise InputError(f"{path} was exported by a later release. Upgrade FortiNIDS.")
    description = metadata.Description.model_validate(stored)
    if description.graph != metadata.digest(graph.model.graph):
        return None
    if description.inputs.dialect not in DIALECTS:
        raise ValueError(f"there is no format {description.inputs.dialect!r}")
    encoder = description.encoder
    threshold = (
        metadata.Stated.of(path, graph.metadata).threshold if threshold is None else threshold
    )
    if threshold is None:
        return None
    shape = [None, len(encoder.sources)]
    rows = onnx.helper.make_tensor_value_info(ENCODED, onnx.TensorProto.FLOAT, shape)
    session = Session(graph.part([rows], [SCORE]))
    detector = ExportedDetector(name=description.detector, session=session, link=description.link)
    vars(detector).update(needs_labels=description.needs_labels, n_features_in_=shape[1])
    detector.name_columns(encoder.names)
    return Model.of(description.inputs, encoder, detector, threshold, description.training)


def _ensemble(node: onnx.NodeProto, columns: int) -> Ensemble:
    """The trees again, from the operator that `export` made of them."""
    fields = {name: np.asarray(value) for name, value in attributes(node).items()}
    roots, is_leaf = np.flatnonzero(fields["nodes_nodeids"] == 0), fields["nodes_modes"] == "LEAF"
    within = np.column_stack([fields["nodes_truenodeids"], fields["nodes_falsenodeids"]])
    value = np.zeros(len(is_leaf))
    value[is_leaf] = fields["target_weights_as_tensor"]
    trees = Ensemble(
        roots.astype(np.uint32),
        fields["nodes_featureids"].astype(np.uint32),
        fields["nodes_values_as_tensor"].astype(np.float32),
        ((within + roots[fields["nodes_treeids"], None]) * ~is_leaf[:, None]).astype(np.uint32),
        value,
    )
    trees.check(columns)
    return trees
