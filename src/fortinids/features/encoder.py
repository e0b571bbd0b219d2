"""From a table of flows to a matrix of finite numbers, in a way that is fixed at fit time."""

from collections.abc import Collection
from typing import Annotated, Literal, Self

import numpy as np
import polars as pl
from pydantic import Field, model_validator

from fortinids.errors import InputError
from fortinids.internal.arrays import LARGEST_FLOAT, Mask, Matrix
from fortinids.internal.settings import Settings

Impute = Literal["median", "mean"]
MAX_VALUES = 100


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

    def transform(self, features: pl.DataFrame) -> Matrix:
        start, width = len(self.numbers), len(self.sources)
        columns = pl.DataFrame([features[name] for name in self.numbers])
        has_gaps = np.isnan(columns.sum().to_numpy()[0]) if start else ()
        filled = [
            c.fill_nan(self.numbers[c.name])
            for c, gaps in zip(columns, has_gaps, strict=True)
            if gaps
        ]
        numbers: Matrix = (columns.with_columns(filled) if filled else columns).to_numpy(
            order="c", writable=True
        )
        if start == width:
            return numbers
        x = np.zeros((features.height, width), np.float32)
        x[:, :start] = numbers if start else 0
        for name, values in self.categories.items():
            listed = features[name].cast(pl.Enum(values), strict=False).to_physical()
            codes = listed.cast(pl.Int32).fill_null(len(values)).to_numpy()
            is_set = (codes < len(values)) | (self.others & features[name].is_not_null().to_numpy())
            x[is_set, start + codes[is_set]] = 1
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
