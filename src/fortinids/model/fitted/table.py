"""The columns that a model takes, in the forms in which models take them."""

import importlib.util
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import DTypeLike, NDArray

Form = Literal["pandas", "array", "polars"]


class Column(NamedTuple):
    """One input of a model."""

    name: str
    """As the model spells it."""
    source: str
    """The column of the flows that holds it. Two inputs may have the same one."""
    dtype: np.dtype[Any]
    """What the user's own table has, since rounding depends on it. Text is `object`."""
    categorical: Any = None
    """The pandas dtype of a column that the model takes as a category."""
    dummy_for: str | None = None
    """For an input that `get_dummies` has made: the text in the source that sets it."""
    blank: str | None = None
    """A text that stands for a missing one."""

    @property
    def is_text(self) -> bool:
        return self.dtype.kind == "O"

    @property
    def reads_text(self) -> bool:
        return self.is_text or self.dummy_for is not None

    def values_in(self, source: NDArray[Any]) -> NDArray[Any]:
        if self.dummy_for is not None:
            return np.asarray(source == self.dummy_for, np.float64)
        return source if self.blank is None else np.where(source == self.blank, np.nan, source)

    @property
    def floating(self) -> np.dtype[Any]:
        """The type of a number that is not whole, or is missing."""
        return np.result_type(self.dtype, np.float32) if self.dtype.kind in "biu" else self.dtype


@dataclass(frozen=True)
class Table:
    """Some flows, as a model's own table would have them. NaN is a missing number or text."""

    columns: Sequence[Column]
    values: Sequence[NDArray[Any]]
    """For each column, float64 or Python's strings."""

    @classmethod
    def of(cls, columns: Sequence[Column], cells: Sequence[NDArray[Any]]) -> Self:
        """From the cells of each column's source."""
        pairs = zip(columns, cells, strict=True)
        return cls(columns, [column.values_in(source) for column, source in pairs])

    def __len__(self) -> int:
        return len(self.values[0])

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def reversed(self) -> Self:
        return replace(self, columns=self.columns[::-1], values=self.values[::-1])

    def in_form(self, form: Form) -> Any:
        return {"pandas": self.pandas, "array": self.array, "polars": self.polars}[form]()

    def array(self, dtype: DTypeLike | None = None) -> NDArray[Any]:
        """Shape (rows, columns). Without a `dtype`, the one that holds all the columns' own."""
        common = dtype or np.result_type(np.float32, *(column.dtype for column in self.columns))
        with np.errstate(over="ignore"):
            return np.array(self._typed() if dtype is None else self.values, common).T

    def pandas(self) -> Any:
        import pandas

        cells = [
            values if column.categorical is None else _categorical(values, column.categorical)
            for column, values in zip(self.columns, self._typed(), strict=True)
        ]
        return pandas.DataFrame(dict(enumerate(cells))).set_axis(self.names, axis=1)

    def polars(self) -> pl.DataFrame:
        return pl.DataFrame(dict(zip(self.names, map(as_series, self._typed()), strict=True)))

    def incomplete(self) -> list[str]:
        """The columns that have a missing or an infinite value."""
        pairs = zip(self.columns, self.values, strict=True)
        return [column.name for column, values in pairs if not _has_value(values).all()]

    def completed(self) -> Self:
        """With another value of its column in the place of each that is missing or infinite."""
        filled = []
        for values in self.values:
            has_value = _has_value(values)
            stand_in = next(iter(values[has_value]), "" if values.dtype == object else 0)
            filled.append(np.where(has_value, values, stand_in))
        return replace(self, values=filled)

    def _typed(self) -> list[NDArray[Any]]:
        """Each column in its own dtype. As in pandas, integers become floats where they must."""
        typed = []
        with np.errstate(invalid="ignore", over="ignore"):
            for column, values in zip(self.columns, self.values, strict=True):
                cast = values.astype(column.dtype, copy=False)
                is_lossy = column.dtype.kind in "biu" and not np.array_equal(cast, values)
                typed.append(values.astype(column.floating, copy=False) if is_lossy else cast)
        return typed


def frame_forms() -> tuple[Form, ...]:
    """The kinds of data frame that can be made here, the more usual first."""
    return ("pandas", "polars") if importlib.util.find_spec("pandas") else ("polars",)


def as_series(values: NDArray[Any]) -> pl.Series:
    """A column for polars, in which a missing value is null."""
    if values.dtype == object:
        return pl.Series(
            [text if isinstance(text, str) else None for text in values], dtype=pl.String
        )
    return pl.Series(values, nan_to_null=True)


def _has_value(values: NDArray[Any]) -> NDArray[np.bool_]:
    return np.asarray(values == values if values.dtype == object else np.isfinite(values))


def _categorical(values: NDArray[Any], dtype: Any) -> Any:
    import pandas

    own = pandas.Categorical(values)
    known = dtype.categories
    return own if known is None else own.set_categories(known, ordered=dtype.ordered)
