"""What new patterns are judged against: a sample of normal flows, with a byte for each column."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fortinids.features.encoder import Encoder
from fortinids.internal.arrays import Arrays, Matrix
from fortinids.internal.compiled import compiled

Codes = NDArray[np.uint8]
"""The bin of each value, shape (flows, columns)."""

MISSING, RARE, FIRST_CATEGORY = 0, 1, 2
"""The bins of a missing value, of all rare categories, and of the encoder's first category."""
_EDGES = 126
LAST_BIN = 2 * _EDGES + 1
MOST_WINDOW_FLOWS = 20_000
_FEWEST_OF_A_CATEGORY = 3
"""Rarer values share a bin with unseen ones. Alone, that bin would be empty, and always new."""


@dataclass(frozen=True)
class Bins:
    """A division of each column's values. The numbers come first, and then the categories.

    A number under its column's first edge is in bin 1, one on that edge in bin 2, one between the
    first two edges in bin 3, and so on. So a common value, such as a port, has a bin to itself.
    """

    edges: dict[str, Matrix]
    categories: dict[str, dict[str, int]]
    """The bin of each value that is not rare."""

    @classmethod
    def learn(cls, encoder: Encoder, features: pl.DataFrame) -> Self:
        """The bins of the encoder's columns, for flows with these `features`."""
        edges = {name: _edges(features[name].to_numpy()) for name in encoder.numbers}
        categories = {}
        for name, values in encoder.categories.items():
            counts = dict(features[name].rename("value").value_counts().rows())
            categories[name] = {
                value: code
                for code, value in enumerate(values, FIRST_CATEGORY)
                if counts.get(value, 0) >= _FEWEST_OF_A_CATEGORY
            }
        return cls(edges, categories)

    @cached_property
    def names(self) -> list[str]:
        return [*self.edges, *self.categories]

    @cached_property
    def is_category(self) -> NDArray[np.bool_]:
        return np.arange(len(self.names)) >= len(self.edges)

    def encode(self, features: pl.DataFrame) -> Codes:
        """The bins of these flows."""
        codes = np.empty((len(self.names), features.height), np.uint8)
        for column, (name, edges) in enumerate(self.edges.items()):
            _bin(features[name].to_numpy(writable=True), edges, codes[column])
        for column, (name, bins) in enumerate(self.categories.items(), len(self.edges)):
            listed = features[name].replace_strict(bins, default=RARE, return_dtype=pl.UInt8)
            codes[column] = np.where(features[name].is_null(), MISSING, listed)
        return np.ascontiguousarray(codes.T)


@dataclass(frozen=True)
class PatternBaseline:
    """The sample holds no addresses or times, and is sorted, so that its order tells nothing."""

    bins: Bins
    codes: Codes
    window_flows: int
    """So many flows in a row are compared with the sample at a time."""
    usual_evidence: float
    """The evidence for a pattern that scores 0. With times, it is reached about once a day."""

    @cached_property
    def digest(self) -> str:
        """Differs between baselines whose bins or flows do."""
        content = b"".join(array.tobytes() for array in self.arrays().values())
        return hashlib.sha256(content).hexdigest()

    def arrays(self) -> Arrays:
        edges = np.zeros((len(self.bins.edges), _EDGES), np.float32)
        for padded, own in zip(edges, self.bins.edges.values(), strict=True):
            padded[:] = np.pad(own, (0, _EDGES - len(own)), "edge")
        return {
            "edges": edges,
            "codes": self.codes.T,  # It compresses better column by column.
            "window_flows": np.array([self.window_flows], np.int64),
            "usual_evidence": np.array([self.usual_evidence], np.float64),
        }

    @classmethod
    def restore(cls, arrays: Arrays, encoder: Encoder) -> Self:
        """The baseline that gave these `arrays`. Raises ValueError if they are not its own."""
        edges, codes = arrays["edges"], np.ascontiguousarray(arrays["codes"].T)
        window_flows, usual = int(arrays["window_flows"].item()), arrays["usual_evidence"].item()
        if not (
            edges.dtype == np.float32
            and edges.shape == (len(encoder.numbers), _EDGES)
            and codes.dtype == np.uint8
            and codes.shape[1:] == (len(encoder.numbers) + len(encoder.categories),)
            and codes.size
            and 0 < window_flows <= MOST_WINDOW_FLOWS
            and usual > 0
        ):
            raise ValueError("the baseline of patterns does not fit the columns")
        categories = {}
        for column, (name, values) in enumerate(encoder.categories.items(), len(edges)):
            used = set(np.unique(codes[:, column]).tolist())
            numbered = enumerate(values, FIRST_CATEGORY)
            categories[name] = {value: code for code, value in numbered if code in used}
        bins = Bins(dict(zip(encoder.numbers, map(np.unique, edges), strict=True)), categories)
        return cls(bins, codes, window_flows, usual)


@compiled
def _bin(values: Matrix, edges: Matrix, codes: Codes) -> None:
    """A binary search without branches, which is five times as fast as NumPy's."""
    padded = np.full(_EDGES + 2, np.nan, np.float32)
    padded[: len(edges)] = edges
    for row, value in enumerate(values):
        below = 0
        for step in (64, 32, 16, 8, 4, 2, 1):
            below += step * (padded[below + step - 1] < value)
        codes[row] = MISSING if np.isnan(value) else 1 + 2 * below + (padded[below] == value)


def _edges(values: Matrix) -> Matrix:
    """Quantiles of the values, and of the distinct values, which tell the rare ones apart."""
    known = values[np.isfinite(values)]
    distinct = np.unique(known) if len(known) else np.zeros(1, np.float32)
    if len(distinct) <= _EDGES:
        return distinct
    levels = np.linspace(0, 1, _EDGES // 2)
    return np.union1d(*(np.quantile(some, levels, method="nearest") for some in (known, distinct)))
