"""From a table of flows to a matrix of finite numbers, in a way that is fixed at fit time."""

from collections.abc import Collection, Iterator, Sequence
from typing import Annotated, Literal, Self

import numpy as np
import polars as pl
from pydantic import Field, model_validator

from fortinids.errors import InputError
from fortinids.internal.arrays import LARGEST_FLOAT, Indices, Mask, Matrix
from fortinids.internal.settings import Settings
from fortinids.io.records import FEW_ROWS

Impute = Literal["median", "mean"]
MAX_VALUES, MAX_RANKED_VALUES = 100, 250
MAX_ONE_HOT_COLUMNS, MAX_ONE_HOT_CELLS = 300, 20_000_000
"""Categories are ranked only if one-hot columns would pass both limits."""
_ROWS_IN_CACHE = 2000
_BLOCK_CELLS, _FEWEST_BLOCK_ROWS, _MOST_BLOCK_ROWS = 2**25, 8192, 200_000


class Encoder(Settings):
    """Numbers keep their units. Each value of a category gets a column of 0 and 1.

    Where those columns would be too many to hold, the widest categories are `ranked` instead.
    """

    numbers: dict[str, Annotated[float, Field(ge=-LARGEST_FLOAT, le=LARGEST_FLOAT)]]
    """Each column, with what stands in for its missing and infinite values."""
    categories: dict[str, tuple[str, ...]]
    """Each column, with its commonest values. Any other value sets none of its columns."""
    others: bool = False
    """Whether each category has one more column, set by a value that is not listed."""
    ranked: tuple[str, ...] = ()
    """The categories that have one column in all, which holds one of their `ranks`."""

    @model_validator(mode="after")
    def _nothing_repeats(self) -> Self:
        for name, values in self.categories.items():
            if name in self.numbers:
                raise ValueError(f"the column {name!r} is both a number and a category")
            if len(set(values)) < len(values):
                raise ValueError(f"the column {name!r} lists a category twice")
        if not self.categories.keys() >= set(self.ranked):
            raise ValueError("a ranked column is no category")
        return self

    @classmethod
    def fit(
        cls,
        features: pl.DataFrame,
        impute: Impute = "median",
        *,
        novelty: bool = False,
        is_attack: Mask | None = None,
        rows: int | None = None,
        may_rank: bool = True,
    ) -> Self:
        """Learn from training rows. Columns that never vary there are dropped.

        Args:
            features: The rows.
            impute: What stands in for a missing number.
            novelty: Keep all columns, and mark unseen values: a change is what is sought.
            is_attack: Rank values from the least often an attack, and not from the commonest.
            rows: How many rows will be held at once, if not as many as these.
            may_rank: Whether categories may be ranked at all.
        """
        numbers, by_count = {}, {}
        varies = False
        for column in features:
            if column.dtype == pl.String:
                varies |= (is_varied := column.n_unique() > 1)
                if is_varied or novelty:
                    counts = column.drop_nulls().rename("value").value_counts()
                    common = counts.sort("count", "value", descending=[True, False])["value"]
                    by_count[column.name] = tuple(common.head(MAX_RANKED_VALUES))
            elif len(known := (values := column.to_numpy())[~np.isnan(values)].astype(float)):
                varies |= (is_varied := known.min() != known.max())
                if is_varied or novelty:
                    numbers[column.name] = np.median(known) if impute == "median" else known.mean()
        if not varies:
            raise InputError(
                "No column varies between the training rows, so nothing can be learnt."
            )
        categories = {name: tuple(sorted(values[:MAX_VALUES])) for name, values in by_count.items()}
        most = max(MAX_ONE_HOT_COLUMNS, MAX_ONE_HOT_CELLS // (rows or features.height))
        ranked = _too_wide({name: len(values) for name, values in categories.items()}, most)
        ranked = ranked if may_rank else ()
        categories |= {
            name: _in_order(by_count[name], features[name], is_attack) for name in ranked
        }
        return cls(numbers=numbers, categories=categories, others=novelty, ranked=ranked)

    def width(self, category: str) -> int:
        """How many columns of the matrix a category has."""
        return 1 if category in self.ranked else len(self.categories[category]) + self.others

    def ranks(self, category: str) -> Matrix:
        """What stands for each value of a ranked category, then for any other, and for none.

        The first has 1. With `others`, a new value lies far from all that are known.
        """
        count = len(self.categories[category])
        return np.array([*range(1, count + 1), -count * self.others, 0], np.float32)

    def places(self, category: str, x: Matrix) -> Indices:
        """Which of a category's values each row has. The place after them stands for the rest."""
        count, at = len(self.categories[category]), self.sources.index(category)
        if category not in self.ranked:
            one_hot = np.column_stack([x[:, at : at + count], np.full(len(x), 0.5)])
            return np.asarray(one_hot.argmax(axis=1))
        rank = np.rint(x[:, at])
        return np.where((rank >= 1) & (rank <= count), rank - 1, count).astype(np.intp)

    @property
    def sources(self) -> list[str]:
        """For each column of the matrix, the column of the file that it comes from."""
        return [*self.numbers, *(name for name in self.categories for _ in range(self.width(name)))]

    @property
    def names(self) -> tuple[str, ...]:
        """A name for each column of the matrix: a number's own, or such as "proto=tcp"."""
        names = list(self.numbers)
        for name, values in self.categories.items():
            one_hot = [f"{name}={value}" for value in values] + [f"{name}=(other)"] * self.others
            names += [name] if name in self.ranked else one_hot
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
        start = len(self.numbers)
        x = np.zeros((features.height, len(self.sources)), np.float32)
        columns = [features.get_column(name).to_numpy() for name in self.numbers]
        stand_ins = np.array(list(self.numbers.values()), np.float32)[:, None]
        for first in range(0, len(x) if columns else 0, _ROWS_IN_CACHE):
            rows = slice(first, first + _ROWS_IN_CACHE)
            block = np.array([column[rows] for column in columns])
            if (is_missing := np.isnan(block)).any():
                np.copyto(block, stand_ins, where=is_missing)
            x[rows, :start] = block.T
        for name, values in self.categories.items():
            codes = _codes(features[name], values)
            if name in self.ranked:
                x[:, start] = self.ranks(name)[codes]
            else:
                listed = np.flatnonzero(codes < self.width(name))
                x[listed, start + codes[listed]] = 1
            start += self.width(name)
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
                known = pl.Series([*self.categories[name], None], dtype=pl.String)
                values = known.gather(self.places(name, x))
            columns.append(features[name].zip_with(pl.Series(~changed[:, own].any(axis=1)), values))
        return features.with_columns(columns)


def _too_wide(widths: dict[str, int], most: int) -> tuple[str, ...]:
    """The widest categories, without which the others' columns are at `most` so many."""
    narrow_first = sorted(widths, key=widths.__getitem__)
    fitting = np.cumsum([widths[name] for name in narrow_first]) <= most
    # Categories of one width are all treated alike, and one of two values gains nothing.
    narrowest = max(widths[narrow_first[fitting.sum()]], 3) if not fitting.all() else np.inf
    return tuple(name for name, width in widths.items() if width >= narrowest)


def _in_order(
    values: tuple[str, ...], column: pl.Series, is_attack: Mask | None
) -> tuple[str, ...]:
    """By their share of attacks, so that one cut parts the classes, as if the rank were a size."""
    if is_attack is None:
        return values
    codes, size = _codes(column, values), len(values) + 2
    attacks, counts = np.bincount(codes, is_attack, size), np.bincount(codes, minlength=size)
    shares = ((attacks + is_attack.mean()) / (counts + 1))[: len(values)]
    return tuple(values[at] for at in np.argsort(shares, kind="stable"))


def _codes(column: pl.Series, values: tuple[str, ...]) -> Indices:
    """Each cell's place among the values. After them comes any other value, and then null."""
    if len(column) <= FEW_ROWS:
        places = {value: at for at, value in enumerate(values)} | {None: len(values) + 1}
        return np.array([places.get(cell, len(values)) for cell in column.to_list()], np.intp)
    cell = pl.first()
    listed = cell.cast(pl.Enum(values), strict=False).to_physical().cast(pl.Int32)
    return column.to_frame().select(listed.fill_null(len(values) + cell.is_null())).to_numpy()[:, 0]


_Cell = tuple[int, float]
"""A column of the matrix, and what to write there."""


class SingleEncoder:
    """`Encoder.transform` for one flow, without the cost of a table."""

    def __init__(self, encoder: Encoder) -> None:
        self._blank, start = np.zeros((1, len(encoder.sources)), np.float32), len(encoder.numbers)
        self._blank[0, :start] = list(encoder.numbers.values())
        self._cells: list[tuple[dict[str, _Cell], _Cell | None]] = []
        for name, values in encoder.categories.items():
            if name in encoder.ranked:
                cells = [(start, rank) for rank in encoder.ranks(name).tolist()]
            else:
                cells = [(at, 1.0) for at in range(start, start + len(values) + 1)]
            other = cells[len(values)] if encoder.others else None
            self._cells.append((dict(zip(values, cells, strict=False)), other))
            start += encoder.width(name)

    def __call__(self, numbers: Matrix, categories: Sequence[str | None]) -> Matrix:
        """The values come in the order of the encoder's columns."""
        x = self._blank.copy()
        np.copyto(x[0, : len(numbers)], numbers, where=~np.isnan(numbers))
        for (listed, other), value in zip(self._cells, categories, strict=True):
            if value is not None and (cell := listed.get(value, other)):
                x[0, cell[0]] = cell[1]
        return x
