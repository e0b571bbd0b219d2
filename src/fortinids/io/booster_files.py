"""Telling the files of XGBoost, LightGBM and CatBoost by what they hold."""

from pathlib import Path

from fortinids.io.outputs import PathLike

_HEAD_BYTES = 64


def library_of(path: PathLike) -> str | None:
    """The package whose `save_model` wrote a file, if one did."""
    try:
        if not Path(path).is_file():  # Opening a pipe would consume it.
            return None
        with Path(path).open("rb") as file:
            head = file.read(_HEAD_BYTES)
    except OSError:
        return None
    if head.split()[:1] == [b"tree"] and b"version=" in head:
        return "lightgbm"
    if head.lstrip().startswith(b"{") and b"learner" in head:
        return "xgboost"
    return "catboost" if head.startswith(b"CBM1") else None
