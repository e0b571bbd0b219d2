"""Flows that come as scikit-learn's `X` and `y`. An array's columns go by their positions."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from fortinids.errors import InputError
from fortinids.flows import Sources
from fortinids.flows.dialects.base import LABEL_KEYS, plain
from fortinids.io.frames import as_frame
from fortinids.io.sources import is_in_memory

LABEL = "label"
WIDTH = "array_columns"
"""The key, among the facts of a training, of how many columns its arrays had."""


def widths_in(flows: Sources) -> list[int]:
    """How many columns each array among some flows has."""
    sources = flows if isinstance(flows, list | tuple) else [flows]
    return [each.shape[1] for each in sources if isinstance(each, np.ndarray) and each.ndim == 2]


def check_arrays(training: Mapping[str, Any], flows: Sources) -> None:
    """Refuse an array whose positions cannot mean what they meant in training."""
    for width in widths_in(flows):
        if width != training.get(WIDTH, width):
            raise InputError(
                f"The array has {width} columns, and the model was trained on one with "
                f"{training[WIDTH]}. Give the same columns, in the same order."
            )


def labelled(X: Any, y: Any) -> pl.DataFrame:
    """One table of the rows of an array or a data frame, and their labels in the same order."""
    if not is_in_memory(X):
        raise InputError(
            "y goes with an array or a data frame. For a file, name its column of labels with "
            "label=, and give any other file as a path."
        )
    table, labels = as_frame(X).lazy().collect(), np.asarray(y)
    if labels.shape not in {(table.height,), (table.height, 1)}:
        raise InputError(
            f"y has the shape {labels.shape}, and there are {table.height:,} flows. Give one "
            "label for each."
        )
    if taken := [name for name in table.columns if plain(name) in LABEL_KEYS]:
        raise InputError(
            f"The flows have labels in the column {taken[0]!r} already. Drop that, or leave out y."
        )
    texts = [
        None if v is None or str(v) in ("nan", "<NA>") else str(v) for v in labels.ravel().tolist()
    ]
    return table.with_columns(pl.Series(LABEL, texts, pl.String))
