"""Flows, as the rest of the product sees them."""

import functools
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import Field

from fortinids.errors import InputError, choices
from fortinids.flows.account import Account
from fortinids.flows.dialects import DIALECTS
from fortinids.flows.dialects.base import REVIEW_COLUMN, plain
from fortinids.flows.labels import BENIGN, tidy
from fortinids.flows.review import INFERRED, SAMPLED
from fortinids.internal.settings import Settings

NUMBER_OF_ROW = " row"


class Schema(Settings):
    """What must be found in a file for a model to use it."""

    dialect: str
    units: str | None = None
    numbers: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    label: str | None = None
    benign: tuple[str, ...] = ()
    families: tuple[str, ...] = ()
    roles: tuple[tuple[str, str], ...] = ()
    """Which columns hold the time, the hosts and so on, where the dialect does not say."""
    verbatim: bool = Field(default=False, exclude=True)
    """Whether features stay as the file has them, for a model that was fitted elsewhere: numbers
    as Float64 with NaN for an empty cell, and text in its own spelling."""
    derived: tuple[tuple[str, tuple[str, ...]], ...] | None = None
    """The features that the file lacked, each with the columns that it was worked out from.

    None in a model file that does not say.
    """


@dataclass(frozen=True)
class Flows:
    """Flows in memory. All that is known of one stands in the same row of each field."""

    features: pl.DataFrame
    """Numbers are Float32 with NaN where missing, and categories are lower-case text."""
    family: pl.Series
    """`BENIGN`, an attack's family, or null for a flow without a label."""
    identity: pl.DataFrame
    """Each flow's number in the input, and then the columns that identify it, as text."""
    connections: pl.DataFrame
    """Who talked to whom, when and how much, in the same columns for every dialect."""
    unreadable: pl.Series
    """The names of the columns whose cells could not be read, or null."""
    schema: Schema
    account: Account

    def __len__(self) -> int:
        return self.features.height

    def __getitem__(self, rows: NDArray[np.intp]) -> Self:
        return replace(
            self,
            features=self.features[rows],
            family=self.family.gather(rows),
            identity=self.identity[rows],
            connections=self.connections[rows],
            unreadable=self.unreadable.gather(rows),
        )

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        """The rows of all `parts`, under the first one's schema and account."""
        return replace(
            parts[0],
            features=pl.concat(part.features.select(parts[0].features.columns) for part in parts),
            family=pl.concat(part.family for part in parts),
            identity=pl.concat((part.identity for part in parts), how="diagonal"),
            connections=pl.concat(part.connections for part in parts),
            unreadable=pl.concat(part.unreadable for part in parts),
        )

    def anonymous(self) -> Self:
        """These flows without identity, time or hosts, as befits those of another network."""
        unknown = self.connections.select("time", "source", "destination").clear(len(self))
        return replace(
            self,
            identity=self.identity.select(NUMBER_OF_ROW).clear(len(self)),
            connections=self.connections.with_columns(unknown),
        )

    def times(self) -> pl.Series:
        """When each flow began, or null. Refuses flows whose order in time cannot be told."""
        if problem := self.account.unclear_time:
            column = self.account.roles["time"]
            raise InputError(f"{self.account.source}, column {column!r}: {problem}.")
        return self.connections["time"]

    @property
    def is_labelled(self) -> bool:
        return self.family.count() > 0

    @property
    def review_marks(self) -> pl.Series:
        """How each flow was chosen for review, as in `flows.review`. Null if that is not known."""
        marks = pl.coalesce(*self._review_columns, pl.repeat(None, len(self), dtype=pl.String))
        return self.identity.select(marks.str.strip_chars().str.to_lowercase()).to_series()

    @property
    def is_picked(self) -> NDArray[np.bool_]:
        """The rows of a reviewed file that are not part of its random sample."""
        return (~self.review_marks.is_in([SAMPLED, INFERRED])).fill_null(False).to_numpy()

    def marked(self, mark: str) -> Self:
        """These flows, all with one of the `review_marks`."""
        identity = self.identity.drop(self._review_columns)
        return replace(self, identity=identity.with_columns(pl.lit(mark).alias(REVIEW_COLUMN)))

    @property
    def _review_columns(self) -> list[str]:
        return [name for name in self.identity.columns if plain(name) == plain(REVIEW_COLUMN)]

    def called(self, family: str) -> Self:
        """These flows, with `family` for those that have no label."""
        return replace(self, family=self.family.fill_null(family))

    @property
    def is_attack(self) -> NDArray[np.bool_]:
        return (self.family != BENIGN).fill_null(False).to_numpy()

    @functools.cached_property
    def varying_numbers(self) -> list[str]:
        return [n for n in self.schema.numbers if self.features[n].min() != self.features[n].max()]

    @functools.cached_property
    def distinct_rows(self) -> NDArray[np.intp]:
        """The first of each set of rows with the same features and the same class."""
        whole_row = self.features.with_columns(pl.Series(" attack", self.is_attack)).to_struct()
        return np.flatnonzero(whole_row.is_first_distinct().to_numpy())

    def digest(self) -> str:
        """Changes whenever a value, a label or a column does."""
        digest = hashlib.sha256(self.schema.model_dump_json().encode())
        digest.update(self.connections["time"].to_physical().fill_null(0).to_numpy().data)
        for column in (*self.features, self.family, *self.identity):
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
        counts = self.family.drop_nulls().rename("name").value_counts()
        return dict(counts.sort("count", "name", descending=[True, False]).rows())
