"""A model as one ONNX file: encoder, detector and threshold."""

from dataclasses import dataclass

import numpy as np
import onnx

from fortinids import __version__
from fortinids.detectors.trees.ensemble import TreeDetector
from fortinids.errors import InputError
from fortinids.internal.display import Displayed
from fortinids.io.outputs import PathLike, replacing
from fortinids.model.model import Model
from fortinids.model.onnx import metadata
from fortinids.model.onnx.export import detectors
from fortinids.model.onnx.export.encoding import encoded
from fortinids.model.onnx.export.graph import Graph
from fortinids.model.onnx.metadata import ALERT, ENCODED, SCORE

_TOLD = "detector", "defences", "false_alarms", "seed"


@dataclass(frozen=True, repr=False)
class Exported(Displayed):
    """What `export` wrote."""

    file: str
    bytes: int
    detector: str
    threshold: float
    inputs: dict[str, str]
    """The type of each input, by its name: "float32" or "string"."""
    outputs: list[str]


def write(model: Model, path: PathLike) -> Exported:
    """Write the graph of a model. The same model always gives the same bytes."""
    proto = _as_onnx(model)
    if proto.ByteSize() > onnx.checker.MAXIMUM_PROTOBUF:
        raise InputError("The model is over the 2 GiB that ONNX allows. Train a smaller one.")
    with replacing(path) as file:
        size = file.write(proto.SerializeToString())
    types = {onnx.TensorProto.STRING: "string", onnx.TensorProto.FLOAT: "float32"}
    inputs = {given.name: types[given.type.tensor_type.elem_type] for given in proto.graph.input}
    return Exported(str(path), size, model.detector.title, model.threshold, inputs, [SCORE, ALERT])


def _as_onnx(model: Model) -> onnx.ModelProto:
    graph, detector = Graph(), model.detector
    translation = detectors.translation_of(detector)
    x = graph.named(ENCODED, encoded(graph, model))
    score = _with_ties_kept(graph, translation(graph, detector, x), model)
    graph.output(SCORE, score, np.float64)
    is_alert = graph.op("Greater", score, np.float64(model.threshold))
    graph.output(ALERT, graph.cast(is_alert, np.int64), np.int64)

    proto = graph.as_model(detector.title)
    proto.producer_name, proto.producer_version = "fortinids", __version__
    description = metadata.Description(
        format_version=metadata.EXPORT_VERSION,
        graph=metadata.digest(proto.graph),
        inputs=model.schema,
        encoder=model.encoder,
        detector=detector.title,
        needs_labels=detector.needs_labels,
        link=detectors.link_of(detector),
        training={key: model.training[key] for key in _TOLD if key in model.training},
    )
    properties = {"threshold": repr(float(model.threshold)), "takes_missing": "true"}
    onnx.helper.set_model_props(
        proto, properties | {metadata.DESCRIPTION_KEY: description.model_dump_json()}
    )
    return proto


def _with_ties_kept(graph: Graph, score: str, model: Model) -> str:
    """The score, or the threshold itself where only rounding parts the two.

    A threshold is the score of a benign training flow, and a network may repeat that flow
    thousands of times. Rounded the other way, each of them would become an alert.
    """
    threshold, detector = np.float64(model.threshold), model.detector
    tie = metadata.TIE_OF_TREES if isinstance(detector, TreeDetector) else metadata.TIE
    rounds_log_odds = detector.needs_labels and detectors.link_of(detector) != "mean"
    scale = threshold * (1 - threshold) if rounds_log_odds else max(abs(threshold), 0.1)
    is_above = graph.op("Greater", score, threshold + tie * scale)
    return graph.op("Where", is_above, score, graph.op("Min", score, threshold))
