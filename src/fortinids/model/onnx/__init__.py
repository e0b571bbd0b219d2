"""ONNX in both directions: other people's models come in, and ours go out.

The libraries are optional, so each function here asks for them before it imports the rest.
"""

from typing import TYPE_CHECKING

from fortinids.errors import InputError
from fortinids.internal.extras import require
from fortinids.io.outputs import PathLike

if TYPE_CHECKING:
    from fortinids.flows import Sources
    from fortinids.model.fitted import Fitted
    from fortinids.model.model import Model
    from fortinids.model.onnx.export.file import Exported
    from fortinids.model.onnx.structure import Structure


def check_can_export() -> None:
    require("onnx", "onnx", "Writing an ONNX file")


def save_onnx(model: "Model", path: PathLike) -> "Exported":
    """Write a model's encoder, detector and threshold as one graph."""
    check_can_export()
    from fortinids.model.onnx.export.file import write

    return write(model, path)


def load_export(path: PathLike) -> "Model":
    """The model in a file that `export` wrote."""
    graph = _graph_in(path)
    from fortinids.model.onnx.exported import exported_model
    from fortinids.model.onnx.runtime import reading

    with reading(path):
        if model := exported_model(path, graph):
            return model.identified_by(path)
    raise InputError(
        f"{path} is no unchanged export of FortiNIDS, so it needs flows to find its columns in. "
        "Give the file itself as the model to `score`, `evaluate` or `attack`."
    )


def load_onnx(path: PathLike, given: "Fitted", flows: "Sources", *, for_moves: bool) -> "Model":
    """The model in any ONNX file, with what the user has `given` about it, ready for the flows."""
    graph = _graph_in(path)
    from fortinids.model.fitted.adopting import adopt
    from fortinids.model.onnx.exported import exported_model
    from fortinids.model.onnx.reading.predictor import OnnxPredictor
    from fortinids.model.onnx.runtime import reading

    with reading(path):
        is_as_exported = given.stated in ([], ["threshold"])
        if is_as_exported and (model := exported_model(path, graph, given.threshold)):
            return model.identified_by(path)
        predictor = OnnxPredictor(path, graph, given)
    model = adopt(predictor, given, flows, for_moves=for_moves)
    # Files that differ only in the weights beside them are different models.
    return model.identified_by(graph.model.SerializeToString())


def _graph_in(path: PathLike) -> "Structure":
    for module in "onnx", "onnxruntime":
        require(module, "onnx", f"{path} is an ONNX model, and running it")
    from fortinids.model.onnx.runtime import read, reading
    from fortinids.model.onnx.structure import Structure

    with reading(path):
        return Structure(read(path))
