"""scikit-learn's checks of the arguments of `fit` and `predict`, raised as our errors.

Importing it takes longer than most scoring, so only `fit` and faulty input come here.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from fortinids.errors import InputError
from fortinids.flows.cells import as_word
from fortinids.flows.dialects.base import BENIGN_WORDS
from fortinids.internal.arrays import Mask, Matrix


class NotFitted(InputError, NotFittedError):  # type: ignore[misc]
    """A detector that was asked to score before it had learnt."""


def checked_matrix(X: ArrayLike, fewest_rows: int) -> Matrix:
    with _explained("X must be a matrix of finite numbers: encode and impute it first"):
        x: Matrix = check_array(X, dtype=np.float32, order="C", ensure_min_samples=fewest_rows)
    return x


def two_classes(y: ArrayLike | None, rows: int) -> tuple[NDArray[Any], int, Mask]:
    """The sorted classes, the position of the attacks' among them, and which rows are attacks.

    As in scikit-learn, the second class is the positive one, unless it has a word for benign.
    """
    with _explained("y needs one label for each row of X: 0 for benign, 1 for attack"):
        if y is None:
            raise ValueError("fit requires y to be passed, but the target y is None")
        labels = check_array(column_or_1d(y, warn=True), dtype=None, ensure_2d=False)
        check_classification_targets(labels)
        if len(labels) != rows:
            raise ValueError(f"It has {len(labels):,} labels for {rows:,} rows")
        if len(classes := np.unique(labels)) == 1:
            raise ValueError("It has only one class")
        if len(classes) > 2:
            raise ValueError("Only binary classification is supported.")
    attack = 0 if re.fullmatch(BENIGN_WORDS, as_word(str(classes[1])) or "") else 1
    return classes, attack, labels == classes[attack]


@contextmanager
def _explained(rule: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        cause = re.sub(r"(?s):\narray=.*?\n(?=Reshape)", ". ", str(error)).partition("\n")[0]
        raise InputError(f"{rule}. {cause}") from None
