"""Flows as the rest of the product sees them, and the account of how they were read."""

import functools
import hashlib
from collections import Counter
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fortinids.errors import InputError, choices
from fortinids.flows.dialects import DIALECTS
from fortinids.flows.labels import BENIGN, tidy
from fortinids.parts import Settings


class Schema(Settings):
    """What must be found in a file for a model to use it."""

    dialect: str
    numbers: tuple[str, ...]
    categories: tuple[str, ...]
    label: str
    benign: tuple[str, ...]
    families: tuple[str, ...]


@dataclass
class Account:
    """Where every row and column of the input went."""

    files: list[str] = field(default_factory=list)
    simulated: bool = False
    rows: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    """Rows that were not used, by reason."""
    missing_values: int = 0
    """Empty or infinite numbers in the rows that were used."""
    left_out: dict[str, str] = field(default_factory=dict)
    """Columns that are not features, with the reason."""

    @property
    def source(self) -> str:
        """A short name for the input, for messages."""
        others = len(self.files) - 1
        return self.files[0] + (f" and {others} more file{'s' * (others > 1)}" if others else "")

    def skipped_in_words(self) -> str:
        return "; ".join(f"{reason}: {count:,}" for reason, count in self.skipped.most_common())


@dataclass(frozen=True)
class Flows:
    """Labelled flows. Numbers are Float32 with NaN where missing; categories are lower case."""

    features: pl.DataFrame
    family: pl.Series
    schema: Schema
    account: Account

    def __len__(self) -> int:
        return self.features.height

    def __getitem__(self, rows: NDArray[np.intp]) -> Self:
        return type(self)(self.features[rows], self.family.gather(rows), self.schema, self.account)

    @property
    def is_attack(self) -> NDArray[np.bool_]:
        return (self.family != BENIGN).to_numpy()

    @functools.cached_property
    def distinct_rows(self) -> NDArray[np.intp]:
        """The first of each set of rows with the same features and the same class."""
        whole_row = self.features.with_columns(pl.Series(" attack", self.is_attack)).to_struct()
        return np.flatnonzero(whole_row.is_first_distinct().to_numpy())

    def digest(self) -> str:
        """Changes whenever a value, a label or a column does."""
        digest = hashlib.sha256(self.schema.model_dump_json().encode())
        for column in (*self.features, self.family):
            if column.dtype == pl.String:
                digest.update(column.fill_null("").str.join("\0").item().encode())
            else:
                digest.update(column.to_numpy().data)
        return digest.hexdigest()

    def find_family(self, name: str | None, rank: int = 1) -> str:
        """The attack family that a user's spelling means, or else the commonest, or next, ..."""
        families = [name for name in self[self.distinct_rows].label_counts() if name != BENIGN]
        if name is None:
            return families[min(rank, len(families)) - 1]
        known = {family.casefold(): family for family in families}
        if found := known.get(DIALECTS[self.schema.dialect].family(tidy(name)).casefold()):
            return found
        raise InputError(f"There is no attack family {name!r}. {choices(name, families)}")

    def label_counts(self) -> dict[str, int]:
        counts = self.family.rename("name").value_counts()
        return dict(counts.sort("count", "name", descending=[True, False]).rows())
