"""From a table of flows to a matrix of finite numbers, in a way that is fixed at fit time."""

from collections.abc import Collection, Iterator, Sequence
from typing import Annotated, Literal, Self

import numpy as np
import polars as pl
from pydantic import Field, model_validator

from fortinids.errors import InputError
from fortinids.internal.arrays import LARGEST_FLOAT, Indices, Mask, Matrix
from fortinids.internal.settings import Settings

Impute = Literal["median", "mean"]
MAX_VALUES = 100
_BLOCK_CELLS, _FEWEST_BLOCK_ROWS, _MOST_BLOCK_ROWS = 2**25, 8192, 200_000


class Encoder(Settings):
    """Numbers keep their units. Each value of a category gets a column of 0 and 1."""

    numbers: dict[str, Annotated[float, Field(ge=-LARGEST_FLOAT, le=LARGEST_FLOAT)]]
    """Each column, with what stands in for its missing and infinite values."""
    categories: dict[str, tuple[str, ...]]
    """Each column, with its commonest values. Any other value sets none of its columns."""
    others: bool = False
    """Whether each category has one more column, set by a value that is not listed."""

    @model_validator(mode="after")
    def _nothing_repeats(self) -> Self:
        for name, values in self.categories.items():
            if name in self.numbers:
                raise ValueError(f"the column {name!r} is both a number and a category")
            if len(set(values)) < len(values):
                raise ValueError(f"the column {name!r} lists a category twice")
        return self

    @classmethod
    def fit(
        cls, features: pl.DataFrame, impute: Impute = "median", *, novelty: bool = False
    ) -> Self:
        """Learn from training rows. Columns that never vary there are dropped.

        With `novelty` they stay, and unseen values are marked: a change is then what is sought.
        """
        numbers, categories = {}, {}
        varies = False
        for column in features:
            if column.dtype == pl.String:
                varies |= (is_varied := column.n_unique() > 1)
                if is_varied or novelty:
                    counts = column.drop_nulls().rename("value").value_counts()
                    common = counts.sort("count", "value", descending=[True, False])["value"]
                    categories[column.name] = tuple(sorted(common.head(MAX_VALUES)))
            elif len(known := column.drop_nans().cast(pl.Float64)):
                varies |= (is_varied := known.min() != known.max())
                if is_varied or novelty:
                    numbers[column.name] = known.median() if impute == "median" else known.mean()
        if not varies:
            raise InputError(
                "No column varies between the training rows, so nothing can be learnt."
            )
        return cls(numbers=numbers, categories=categories, others=novelty)  # type: ignore[arg-type]

    @property
    def sources(self) -> list[str]:
        """For each column of the matrix, the column of the file that it comes from."""
        widths = {name: len(values) + self.others for name, values in self.categories.items()}
        return [*self.numbers, *(name for name, width in widths.items() for _ in range(width))]

    @property
    def names(self) -> tuple[str, ...]:
        """A name for each column of the matrix: a number's own, or such as "proto=tcp"."""
        names = list(self.numbers)
        for name, values in self.categories.items():
            names += [f"{name}={value}" for value in values] + [f"{name}=(other)"] * self.others
        return tuple(names)

    @property
    def is_perturbable(self) -> Mask:
        """For each column of the matrix, whether a slightly different value means anything."""
        return np.ones(len(self.sources), bool)

    def by_source(self, weights: Collection[float]) -> dict[str, float]:
        """Sum a weight for each column of the matrix into one for each column of the file."""
        totals = dict.fromkeys(self.sources, 0.0)
        for name, weight in zip(self.sources, weights, strict=True):
            totals[name] += float(weight)
        return totals

    def blocks(self, features: pl.DataFrame) -> Iterator[Matrix]:
        """`transform`, so many rows at a time that even thousands of columns take little memory."""
        fitting = _BLOCK_CELLS // len(self.sources) // _FEWEST_BLOCK_ROWS * _FEWEST_BLOCK_ROWS
        rows = min(max(fitting, _FEWEST_BLOCK_ROWS), _MOST_BLOCK_ROWS)
        for start in range(0, max(features.height, 1), rows):
            yield self.transform(features.slice(start, rows))

    def transform(self, features: pl.DataFrame) -> Matrix:
        start, width = len(self.numbers), len(self.sources)
        columns = pl.DataFrame([_filled(features[name], v) for name, v in self.numbers.items()])
        numbers: Matrix = columns.to_numpy(order="c", writable=True)
        if start == width:
            return numbers
        x = np.zeros((features.height, width), np.float32)
        x[:, :start] = numbers if start else 0
        for name, values in self.categories.items():
            codes = _codes(features[name], values)
            rows = np.flatnonzero(codes < len(values) + self.others)
            x[rows, start + codes[rows]] = 1
            start += len(values) + self.others
        return x

    def decode(self, x: Matrix, features: pl.DataFrame) -> pl.DataFrame:
        """The `features` with the changes that `x` has made to their encoding.

        A cell that did not change keeps its value, even a missing one.
        """
        changed = x != self.transform(features)
        sources = np.array(self.sources)
        columns = []
        for name in dict.fromkeys(self.sources):
            own = np.flatnonzero(sources == name)
            if name in self.numbers:
                values = pl.Series(np.where(np.isfinite(x[:, own[0]]), x[:, own[0]], np.nan))
            else:
                known = self.categories[name]
                one_hot = np.column_stack([x[:, own[: len(known)]], np.full(len(x), 0.5)])
                values = pl.Series([*known, None], dtype=pl.String).gather(one_hot.argmax(axis=1))
            columns.append(features[name].zip_with(pl.Series(~changed[:, own].any(axis=1)), values))
        return features.with_columns(columns)


def _filled(column: pl.Series, value: float) -> pl.Series:
    return column.fill_nan(value) if np.isnan(column.to_numpy()).any() else column


def _codes(column: pl.Series, values: tuple[str, ...]) -> Indices:
    """Each cell's place among the values. After them comes any other value, and then null."""
    cell = pl.first()
    listed = cell.cast(pl.Enum(values), strict=False).to_physical().cast(pl.Int32)
    return column.to_frame().select(listed.fill_null(len(values) + cell.is_null())).to_numpy()[:, 0]


class SingleEncoder:
    """`Encoder.transform` for one flow, without the cost of a table."""

    def __init__(self, encoder: Encoder) -> None:
        self._blank, start = np.zeros((1, len(encoder.sources)), np.float32), len(encoder.numbers)
        self._blank[0, :start] = list(encoder.numbers.values())
        self._columns: list[tuple[dict[str, int], int | None]] = []
        for values in encoder.categories.values():
            other = start + len(values) if encoder.others else None
            self._columns.append(({value: at for at, value in enumerate(values, start)}, other))
            start += len(values) + encoder.others

    def __call__(self, numbers: Matrix, categories: Sequence[str | None]) -> Matrix:
        """The values come in the order of the encoder's columns."""
        x = self._blank.copy()
        np.copyto(x[0, : len(numbers)], numbers, where=~np.isnan(numbers))
        for (listed, other), value in zip(self._columns, categories, strict=True):
            if value is not None and (column := listed.get(value, other)) is not None:
                x[0, column] = 1
        return x
