"""Telling a model file from a file of flows."""

import zipfile
from pathlib import Path

from fortinids.io.outputs import PathLike


def is_onnx(path: PathLike) -> bool:
    """Whether a file's name says that it is ONNX."""
    return Path(path).suffix.lower() == ".onnx"


def holds_onnx(path: PathLike) -> bool:
    """Whether a file is to be read as ONNX. Release 0.1.0 saved its own format under any name."""
    return is_onnx(path) and not is_model_file(path)


def is_model_file(path: PathLike) -> bool:
    """Whether a file is meant to be a FortiNIDS model: by its name, or else by what it holds."""
    if Path(path).suffix.lower() == ".fnids":
        return True
    try:
        if not Path(path).is_file():  # Opening a pipe would consume it.
            return False
        with zipfile.ZipFile(path) as archive:
            return "arrays.safetensors" in archive.namelist()
    except (zipfile.BadZipFile, OSError):
        return False
