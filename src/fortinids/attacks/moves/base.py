"""The base class of moves: from the amount of each move to valid flows, and bounds on them all."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, NamedTuple, Self

import numpy as np

from fortinids.attacks.moves.attacker import Attacker
from fortinids.features.encoder import Encoder
from fortinids.internal.arrays import LARGEST_FLOAT, Indices, Mask, Matrix, Scores

Amounts = Scores
"""How much of each move is made, of shape (rows, moves): 0 is none, 1 the whole budget."""
Values = Any
"""A value for each row: an array, or one number for all."""

_SMALLEST_COST = 1e-3
_LEVELS = np.linspace(0, 1, 2**14 + 1)[1:]
_DRAWS = np.concatenate([0 * _LEVELS, 0 * _LEVELS + 1, _LEVELS, 1000.0**-_LEVELS])


class Owner(StrEnum):
    """Who decides a column's value."""

    SET = "set by the sender"
    MOVED = "moved by the sender"
    FIXED = "out of the sender's reach"


class Ownership(NamedTuple):
    """A column's owner, and why. One that is not `bounded` takes its whole range in a proof."""

    column: str
    owner: Owner
    reason: str
    bounded: bool


class Bounds(NamedTuple):
    """Closed boxes, sorted by `row`. Every disguise of a row has a piece in one of its boxes."""

    row: Indices
    low: Matrix
    high: Matrix

    @property
    def place(self) -> Indices:
        """Each box's place among those of its row, from 0."""
        return np.arange(len(self.row)) - self.row.searchsorted(self.row)

    @property
    def is_turned(self) -> Mask:
        """Which boxes hold a piece with the victim as its source: a row's third."""
        return self.place > 1

    def hull(self) -> "Bounds":
        """One box for each row, around all of its boxes."""
        rows, starts = np.unique(self.row, return_index=True)
        low, high = np.minimum.reduceat(self.low, starts), np.maximum.reduceat(self.high, starts)
        return Bounds(rows, low, high)


class Pieces(NamedTuple):
    """The records that a sensor writes for disguised flows, sorted by the `row` that they hide."""

    row: Indices
    x: Matrix


@dataclass(frozen=True)
class Moves(ABC):
    """The changes that an attacker can make to flows, within a budget."""

    attacker: Attacker
    positions: Mapping[str, int]
    """Where each number is in the encoded rows, by its dialect's key."""
    encoder: Encoder

    def __hash__(self) -> int:
        return hash((type(self), self.attacker, *self.positions.items()))

    @property
    @abstractmethod
    def is_free(self) -> Mask:
        """For each move, whether it chooses among options and spends no budget."""

    @property
    @abstractmethod
    def owners(self) -> tuple[Ownership, ...]:
        """The owner of each column of the encoded rows."""

    @property
    @abstractmethod
    def assumptions(self) -> tuple[str, ...]:
        """What must be true for the `bounds` to hold, in sentences."""

    @property
    def witnesses(self) -> tuple[str, ...]:
        """The ways to name one piece of a split flow. `bounds` covers the piece that one names."""
        return ("the whole flow",)

    @abstractmethod
    def apply(self, x: Matrix, amounts: Amounts) -> Matrix:
        """The rows `x` after the moves, with the attacker as their source.

        Of a split flow, it is the piece with its largest packets.
        """

    @abstractmethod
    def bounds(self, x: Matrix, witness: int = 0) -> Bounds:
        """Boxes around all disguises of the rows `x`, however the budget is spent.

        A row is proved caught if, for any one of the `witnesses`, all of its boxes are. A row's
        first box is that of the unsplit flow, which is the same for every witness.
        """

    @abstractmethod
    def describe(self, amounts: Amounts) -> str:
        """What the amounts of one row do, in words."""

    def alone(self, level: float) -> list[Amounts]:
        """Each simple move that an attacker might make, at a share of its budget."""
        return list(level * np.eye(len(self.is_free)))

    def unreliable_columns(self, x: Matrix) -> Mask:
        """The columns that the attacker sets at will, or that depend on how the moves are made."""
        return np.zeros(x.shape[1], bool)

    def pieces(self, x: Matrix, amounts: Amounts) -> Pieces:
        """Every record of the rows `x` after the moves."""
        return Pieces(np.arange(len(x)), self.apply(x, amounts))

    def worst(
        self,
        score: Callable[[Matrix], Scores],
        x: Matrix,
        amounts: Amounts,
        enough: Scores | float = np.inf,
    ) -> tuple[Scores, Matrix]:
        """The highest score among each disguised row's pieces, and the piece that has it.

        Once a piece scores over `enough`, the row's other pieces may be left unscored.
        """
        moved = self.apply(x, amounts)
        return score(moved), moved

    def times(self, factor: float) -> Self:
        """The same moves, with every budget multiplied."""
        return replace(self, attacker=self.attacker.times(factor))

    def cost(self, amounts: Amounts) -> Scores:
        """The largest share of any budget that is spent."""
        spent: Scores = np.where(self.is_free, _SMALLEST_COST * (amounts > 0), amounts).max(axis=1)
        return spent

    def draw(self, rows: int, rng: np.random.Generator) -> Amounts:
        """Random amounts: each is 0, at its limit, anywhere between, or anywhere on a log scale."""
        drawn = rng.integers(len(_DRAWS), size=(rows, len(self.is_free)), dtype=np.uint16)
        return _DRAWS.take(drawn)

    def effects(self, x: Matrix) -> tuple[Mask, Mask]:
        """For a column, whether a move raises it in an unsplit flow, and whether one lowers it."""
        rng = np.random.default_rng(0)
        sample = x[rng.integers(len(x), size=4096)]
        row, moved = self.pieces(sample, self.draw(len(sample), rng))
        is_whole = np.bincount(row) == 1
        change = moved[is_whole[row]] - sample[is_whole]
        change[:, len(self.encoder.numbers) :] = 0  # A category is neither higher nor lower.
        return (change > 0).any(axis=0), (change < 0).any(axis=0)


def with_changes(x: Matrix, changed: Mapping[int, Values]) -> Matrix:
    """A copy of the rows, with new values in some columns."""
    moved = x.copy()
    if changed:
        columns = np.array(list(changed.values()))
        moved[:, list(changed)] = columns.clip(-LARGEST_FLOAT, LARGEST_FLOAT, out=columns).T
    return moved
