"""Telling a model file from a file of flows."""

import zipfile
from pathlib import Path

from fortinids.io.outputs import PathLike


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
