"""Training flows that come as scikit-learn's `X` and `y`."""

from typing import Any

import numpy as np
import polars as pl

from fortinids.errors import InputError
from fortinids.flows.dialects.base import LABEL_KEYS, plain
from fortinids.io.frames import as_frame
from fortinids.io.sources import is_in_memory

LABEL = "label"


def labelled(X: Any, y: Any) -> pl.DataFrame:
    """One table of the rows of an array or a data frame, and their labels in the same order."""
    if not is_in_memory(X):
        raise InputError(
            "y goes with an array or a data frame. For a file, name its column of labels with "
            "label=, and give the model's file as a path."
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
