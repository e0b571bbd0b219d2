"""Moves for any table, as its user declares them."""

from collections.abc import Mapping
from typing import Self

import numpy as np

from fortinids.attacks.moves.attacker import Attacker, MutableColumn
from fortinids.attacks.moves.base import Amounts, Bounds, Moves, Owner, Ownership, with_changes
from fortinids.errors import InputError, choices
from fortinids.features.encoder import Encoder
from fortinids.flows.dialects import Dialect
from fortinids.internal.arrays import LARGEST_FLOAT, Mask, Matrix

_SIGNS = {"up": (1,), "down": (-1,), "both": (1, -1)}


class DeclaredMoves(Moves):
    """A move for each declared column and direction. `positions` goes by the declared names."""

    @classmethod
    def of(
        cls, attacker: Attacker, dialect: Dialect, positions: Mapping[str, int], encoder: Encoder
    ) -> Self:
        for column in attacker.columns:
            if dialect.key(column.name) not in positions:
                raise InputError(
                    f"The model uses no number called {column.name!r}, so it cannot be moved. "
                    + choices(column.name, positions)
                )
        declared = {c.name: positions[dialect.key(c.name)] for c in attacker.columns}
        return cls(attacker, declared, encoder)

    @property
    def _directions(self) -> list[tuple[MutableColumn, int]]:
        return [
            (column, sign) for column in self.attacker.columns for sign in _SIGNS[column.direction]
        ]

    @property
    def is_free(self) -> Mask:
        return np.zeros(len(self._directions), bool)

    @property
    def owners(self) -> tuple[Ownership, ...]:
        moved = Owner.MOVED, "You declared that the attacker can change it."
        fixed = Owner.FIXED, "You did not declare that the attacker can change it."
        return tuple(
            Ownership(name, *(moved if at in self.positions.values() else fixed), bounded=True)
            for at, name in enumerate(self.encoder.sources)
        )

    @property
    def assumptions(self) -> tuple[str, ...]:
        return (f"The attacker changes only what you declared: {self.attacker.in_words()}.",)

    def bounds(self, x: Matrix, witness: int = 0) -> Bounds:
        signs = np.array([sign for _, sign in self._directions])
        low, high = (self.apply(x, np.tile(1.0 * (signs == s), (len(x), 1))) for s in (-1, 1))
        # A recorded value has been rounded, so the true one may end a step of rounding further on.
        for column in self.attacker.columns:
            old = x[:, at := self.positions[column.name]]
            step = np.spacing(np.abs(old).clip(max=LARGEST_FLOAT / 2))
            for ends, sign in (low, -1), (high, 1):
                is_exact = column.whole & (old % 1 == 0) & (np.abs(ends[:, at]) < 2**24)
                further = np.nextafter(ends[:, at] + sign * step, sign * LARGEST_FLOAT)
                moves = sign in _SIGNS[column.direction] and column.by > 0
                ends[:, at] = np.where(is_exact | (not moves), ends[:, at], further)
        return Bounds(np.arange(len(x)), low, high)

    def apply(self, x: Matrix, amounts: Amounts) -> Matrix:
        changed = {}
        for column in self.attacker.columns:
            old = x[:, self.positions[column.name]]
            step = column.by * sum(
                s * amounts[:, at] for at, (c, s) in enumerate(self._directions) if c is column
            )
            new = old + (np.trunc(step) if column.whole else step)
            # A value that is already past a limit is not the attacker's doing.
            new = new if column.least is None else np.maximum(new, np.minimum(old, column.least))
            new = new if column.most is None else np.minimum(new, np.maximum(old, column.most))
            changed[self.positions[column.name]] = new
        return with_changes(x, changed)

    def describe(self, amounts: Amounts) -> str:
        steps = zip(self._directions, amounts, strict=True)
        return " and ".join(
            f"{'raising' if s > 0 else 'lowering'} {c.name} by {level * c.by:,.4g}"
            for (c, s), level in steps
            if level
        )
