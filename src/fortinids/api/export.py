"""Writing a model for another runtime."""

import os
from typing import TYPE_CHECKING

from fortinids.errors import InputError
from fortinids.flows.overwriting import check_output
from fortinids.io.model_files import holds_onnx, is_onnx
from fortinids.io.outputs import PathLike
from fortinids.model import Model
from fortinids.model.onnx import save_onnx

if TYPE_CHECKING:
    from fortinids.model.onnx.export.file import Exported


def export(model: Model | PathLike, output: PathLike) -> "Exported":
    """Write a model's encoder, detector and threshold as one ONNX file.

    The graph has an input of shape (rows, 1) for each column that the model needs, under its name
    in the training file: float32 with NaN for an empty cell, or else a string. Its outputs,
    `score` and `alert`, are those of `fortinids.score`.

    Args:
        model: A model with a built-in detector, or its file.
        output: The file to write, whose name ends in .onnx.

    Returns:
        The `inputs` with their types, the `outputs`, the `threshold` and the size in `bytes`.

    Example:
        >>> import fortinids
        >>> model = fortinids.train(fortinids.simulate(500, dialect="zeek"), defences="none")
        >>> inputs = fortinids.export(model, "model.onnx").inputs
        >>> inputs["duration"], inputs["proto"]
        ('float32', 'string')
    """
    if not is_onnx(output):
        raise InputError(f"{output}: `export` writes ONNX. Give a name that ends in .onnx.")
    check_output(output, model)
    if isinstance(model, str | os.PathLike):
        if holds_onnx(model):
            raise InputError(f"{model} is ONNX already. Give a .fnids file, from `train`.")
        model = Model.load(model)
    if not isinstance(model, Model):
        raise InputError(
            f"Only FortiNIDS's own models can be exported, and a {type(model).__name__} is not "
            "one. Use the converter of its own library, such as skl2onnx or torch.onnx."
        )
    return save_onnx(model, output)
