"""Flows as a matrix of finite numbers, from which each cell can be recovered exactly."""

import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import PrivateAttr

from fortinids.features.encoder import Encoder
from fortinids.internal.arrays import Mask, Matrix, Scores
from fortinids.model.fitted.table import as_series

STATES = np.array([0, np.nan, np.inf, -np.inf])
"""What a 0 in a column of numbers stands for, by the value in its column of states."""
DASH = "-"
_CODES = 2**24 - 1  # So that float32 holds them all.


class Vocabulary:
    """A number for each text that has been met, and 0 for none.

    The number is a hash, so that it does not depend on which flows came before.
    """

    def __init__(self) -> None:
        self.texts: dict[int, Any] = {0: np.nan}

    def code(self, text: str) -> int:
        code = zlib.crc32(text.encode()) % _CODES + 1
        while self.texts.setdefault(code, text) != text:
            code = code % _CODES + 1
        return code

    @property
    def unset(self) -> int:
        """The code of a field without a value: a dash if the flows write one, as Zeek does."""
        return next((code for code, text in self.texts.items() if text == DASH), 0)

    def encode(self, column: pl.Series) -> NDArray[np.float64]:
        codes = {text: self.code(text) for text in column.drop_nulls().unique().sort()}
        return column.replace_strict(codes, default=0, return_dtype=pl.Float64).to_numpy()

    def decode(self, codes: NDArray[Any]) -> NDArray[np.object_]:
        distinct, places = np.unique(codes, return_inverse=True)
        return np.array([self.texts[int(code)] for code in distinct], object)[places]


class VerbatimEncoder(Encoder):
    """The encoder of a model that does its own encoding, and must get the flows as they were.

    Attacks need finite numbers. So the matrix, in float64, has the numbers with 0 for any that is
    missing or infinite, then a code for each category, and then the `STATES` of the numbers that
    the model `reads`. A move that makes such a 0 into another number has given the cell a value.
    """

    reads: tuple[str, ...]
    _vocabularies: dict[str, Vocabulary] = PrivateAttr(default_factory=dict)

    @property
    def sources(self) -> list[str]:
        return [*self.numbers, *self.categories, *self.reads]

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.numbers, *self.categories, *(f"{name} (state)" for name in self.reads))

    @property
    def is_perturbable(self) -> Mask:
        is_read = np.isin(self.sources, self.reads)
        return is_read & (np.arange(len(is_read)) < len(self.numbers))

    @property
    def texts_met(self) -> int:
        return sum(len(self.vocabulary(name).texts) for name in self.categories)

    def vocabulary(self, name: str) -> Vocabulary:
        return self._vocabularies.setdefault(name, Vocabulary())

    def position(self, name: str) -> int:
        return self.sources.index(name)

    def state_position(self, name: str) -> int:
        return len(self.numbers) + len(self.categories) + self.reads.index(name)

    def check(self, features: pl.DataFrame) -> None:
        """Flows that were read for another model have lost digits, and their spelling."""
        if pl.Float32 in features.dtypes:
            raise TypeError("These flows were not read with the model's own schema.")

    def transform(self, features: pl.DataFrame) -> Matrix:
        self.check(features)
        columns = np.zeros((len(self.sources), features.height))
        for at, name in enumerate(self.numbers):
            columns[at] = values = features[name].to_numpy()
            if len(odd := np.flatnonzero(~np.isfinite(values))):
                columns[at, odd] = 0
                if name in self.reads:
                    states = 1 + np.isinf(values[odd]) + (values[odd] < 0)
                    columns[self.state_position(name), odd] = states
        for at, name in enumerate(self.categories, len(self.numbers)):
            columns[at] = self.vocabulary(name).encode(features[name])
        return np.ascontiguousarray(columns.T)

    def cells(
        self, x: Matrix, names: list[str], states_of: Callable[[str], Scores]
    ) -> list[NDArray[Any]]:
        """The columns that the rows `x` encode: float64, or text with NaN where there is none.

        `states_of` a column gives what stands for each of the `STATES` there.
        """
        places = {name: at for at, name in reversed(list(enumerate(self.sources)))}
        cells = list(x.T[[places[name] for name in names]].astype(np.float64, copy=False))
        states = x[:, len(places) :]
        incomplete = {self.reads[at]: states[:, at] for at in np.flatnonzero(states.any(axis=0))}
        for at, name in enumerate(names):
            if name in self.categories:
                cells[at] = self.vocabulary(name).decode(cells[at])
            elif name in incomplete:
                stood_for = states_of(name)[np.rint(incomplete[name]).astype(int)]
                cells[at] = np.where(cells[at] == 0, stood_for, cells[at])
        return cells

    def decode(self, x: Matrix, features: pl.DataFrame) -> pl.DataFrame:
        names = [*self.numbers, *self.categories]
        before, columns = self.transform(features), []
        for name, cells in zip(names, self.cells(x, names, lambda _: STATES), strict=True):
            own = np.array(self.sources) == name
            is_kept = pl.Series((x[:, own] == before[:, own]).all(axis=1))
            columns.append(features[name].zip_with(is_kept, as_series(cells)))
        return features.with_columns(columns)


def cells_in(features: pl.DataFrame, names: list[str]) -> list[NDArray[Any]]:
    """What `VerbatimEncoder.cells` gives for these flows, without the way through the matrix."""
    return [
        np.where(column.is_null().to_numpy(), np.nan, column.to_numpy())
        if column.dtype == pl.String
        else column.to_numpy(writable=True)
        for column in map(features.get_column, names)
    ]
