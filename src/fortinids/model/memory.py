"""What a model hands on to its successor: the features of a few flows, and no addresses."""

from typing import Self

import polars as pl
from pydantic import Field, FiniteFloat, model_validator

from fortinids.internal.settings import Settings

CLEARED, CONDEMNED, HELD = 0, -1, -2


class Memory(Settings):
    """Flows that stand for what people have judged, and for traffic that still awaits a verdict."""

    numbers: dict[str, tuple[FiniteFloat | None, ...]]
    categories: dict[str, tuple[str | None, ...]]
    standing: tuple[int, ...] = Field(min_length=1)
    """For each flow: `CLEARED`, `CONDEMNED`, `HELD`, or for how many retrainings on probation."""

    @model_validator(mode="after")
    def _is_a_table(self) -> Self:
        columns = *self.numbers.values(), *self.categories.values()
        if any(len(column) != len(self.standing) for column in columns):
            raise ValueError("its columns differ in length")
        return self

    @classmethod
    def of(cls, features: pl.DataFrame, standing: list[int]) -> Self:
        """The memory of some rows of `Flows.features`."""
        return cls.model_validate(
            {
                "numbers": features.select(pl.col(pl.Float32).fill_nan(None)).to_dict(
                    as_series=False
                ),
                "categories": features.select(pl.col(pl.String)).to_dict(as_series=False),
                "standing": standing,
            }
        )

    def features(self, like: pl.Schema) -> pl.DataFrame:
        """The flows, with the columns of today's. A column that they lack is missing in all."""
        missing = (None,) * len(self.standing)
        return pl.DataFrame(
            pl.Series(name, self.categories.get(name, missing), kind)
            if kind == pl.String
            else pl.Series(name, self.numbers.get(name, missing), kind).fill_null(float("nan"))
            for name, kind in like.items()
        )
