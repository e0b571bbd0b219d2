"""Opening an ONNX file, and running a part of its graph. No code but the runtime's is run."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import onnx
import onnx.inliner
from numpy.typing import NDArray
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from fortinids.errors import FortiNIDSError, InputError
from fortinids.internal.cores import cores
from fortinids.io.outputs import PathLike

_MOST_BYTES = onnx.checker.MAXIMUM_PROTOBUF


def read(path: PathLike) -> onnx.ModelProto:
    """The model in a file, with the weights that it keeps in files beside it."""
    if not Path(path).is_file():
        raise InputError(f"{path}: there is no such model file. Check its name.")
    _check_size(path, size := Path(path).stat().st_size)
    model = onnx.load_model_from_string(Path(path).read_bytes())
    if not model.graph.output:
        raise ValueError("it has no graph")
    for tensor in filter(uses_external_data, _tensors_in(model)):
        stored = ExternalDataInfo(tensor)
        file, start = _file_beside(path, stored.location), stored.offset or 0
        rest = file.stat().st_size - start
        length = rest if stored.length is None else stored.length
        if not 0 <= length <= rest:
            raise InputError(f"{file} is too short for the weights of {path}. Copy both again.")
        _check_size(path, size := size + length)
        with file.open("rb") as weights:
            weights.seek(start)
            tensor.raw_data = weights.read(length)
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")
    return onnx.inliner.inline_local_functions(model) if model.functions else model


@contextmanager
def reading(path: PathLike) -> Iterator[None]:
    """Turn whatever a damaged file provokes into one message."""
    try:
        yield
    except (FortiNIDSError, MemoryError):
        raise
    except Exception as error:  # The exceptions of protobuf and the runtime share no base class.
        cause = " ".join(str(error).rpartition(" : ")[2].split())[:200]
        raise InputError(
            f"{path} cannot be read as ONNX ({cause}). Copy it again, or export it again with the "
            "standard operators."
        ) from None


class Session:
    """A graph that is ready to run. It can be pickled, and then starts again when first used."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self._content = model.SerializeToString()
        self._runtime  # noqa: B018  A fault in the graph should show now.

    def __getstate__(self) -> dict[str, bytes]:
        return {"_content": self._content}

    def run(self, feed: Mapping[str, NDArray[Any]]) -> Sequence[NDArray[Any]]:
        """Each of the graph's outputs."""
        return self._runtime.run(None, feed)  # type: ignore[no-any-return]

    def model(self) -> onnx.ModelProto:
        return onnx.load_model_from_string(self._content)

    @cached_property
    def _runtime(self) -> Any:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # Its errors reach us as exceptions.
        options.intra_op_num_threads = cores()
        # Threads that spin while they wait are ruinous on a busy machine.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        return onnxruntime.InferenceSession(
            self._content, options, ["CPUExecutionProvider"], enable_fallback=False
        )


def _file_beside(path: PathLike, location: str) -> Path:
    """A file of weights. A model from a stranger must not make us read any other file."""
    folder = Path(path).parent.resolve()
    file = (folder / location).resolve()
    if not file.is_relative_to(folder):
        raise InputError(
            f"{path} asks for weights from {location!r}, which lies outside its folder. If you "
            "trust it, save it as one file: in PyTorch, export it with external_data=False."
        )
    if not file.is_file():
        raise InputError(
            f"{path} keeps its weights in {location!r}, which is not beside it. Copy that file "
            "into the same folder, under that name."
        )
    return file


def _tensors_in(message: Any) -> Iterator[onnx.TensorProto]:
    """Every tensor, be it in an attribute, a branch, a function or a sparse tensor."""
    if isinstance(message, onnx.TensorProto):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type:
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from _tensors_in(part)


def _check_size(path: PathLike, size: int) -> None:
    if size > _MOST_BYTES:
        raise InputError(
            f"{path} is over the limit of 2 GiB with its weights. Use a smaller model."
        )
