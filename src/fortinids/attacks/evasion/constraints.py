"""What an attacker may change in a flow, and by how much."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from fortinids.attacks.moves import Attacker, Moves, moves_for
from fortinids.errors import InputError, choices
from fortinids.features.encoder import Encoder
from fortinids.features.rows import Rows
from fortinids.features.scaling import usual_range
from fortinids.flows import Schema
from fortinids.flows.dialects import DIALECTS, Dialect
from fortinids.flows.dialects.base import plain
from fortinids.internal.arrays import LARGEST_FLOAT, Mask, Matrix, Scores
from fortinids.internal.settings import Settings

_SERVICE = re.compile(r"\b(proto|protocol|port|dport|dsport|resp p)\b")


class ThreatModel(Settings):
    """What an evading attacker may do. The keys are those of a study's protocol."""

    attacker: Attacker = Attacker()
    perturbations: Literal["constrained", "unconstrained"] = "constrained"
    frozen: tuple[str, ...] = ()


@dataclass(frozen=True)
class Box:
    """The limits of each cell of some rows. The rows themselves always lie within them."""

    low: Matrix
    high: Matrix
    radius: Matrix
    """The budget of each column, in its own units."""
    is_integer: Mask

    def project(self, x: Matrix) -> Matrix:
        """The nearest rows that are allowed."""
        rounded = np.where(self.is_integer, np.rint(x), x) if self.is_integer.any() else x
        return np.minimum(np.maximum(rounded, self.low), self.high)


@dataclass(frozen=True)
class Constraints:
    """A threat model as it applies to the columns of some encoded rows."""

    std: Scores
    """Each column's standard deviation, the unit of `eps`: 0 if the column cannot change."""
    floor: Scores
    """How low a change may take the column: infinite if it may not fall at all."""
    ceiling: Scores
    is_integer: Mask
    attacks_only: bool
    moves: Moves | None

    @classmethod
    def learn(cls, rows: Rows, encoder: Encoder, schema: Schema, threat: ThreatModel) -> Self:
        """Learn the constraints from training rows.

        Under constrained perturbations, only attack rows change, and only as their sender could
        change them: in the directions that the moves take a column, with counts staying whole, and
        within the training range. Otherwise anything may move either way.
        """
        x, key = rows.x, DIALECTS[schema.dialect].key
        moves = moves_for(schema, encoder, threat.attacker)
        is_frozen = np.isin([*map(key, encoder.sources)], [*map(key, threat.frozen)])
        x = x.clip(*usual_range(x))  # One huge value must not set the budget of its column.
        std = x.std(axis=0, dtype=np.float64) * (encoder.is_perturbable & ~is_frozen)
        if threat.perturbations == "unconstrained":
            limit = np.full(len(std), LARGEST_FLOAT)
            return cls(std, -limit, limit, np.zeros(len(std), bool), False, moves)
        if moves:
            rises, falls = moves.effects(x)
        else:
            rises = falls = np.array(
                [n in encoder.numbers and not _SERVICE.search(plain(n)) for n in encoder.sources]
            )
        # Negative values in flow files are sentinels and overflows, which no sender can choose.
        lowest = np.where((x < 0).mean(axis=0) > 0.5, x.min(axis=0), x.min(axis=0).clip(0))
        return cls(
            std * (rises | falls),
            np.where(falls, lowest, np.inf),
            x.max(axis=0).astype(np.float64),
            (x == np.rint(x)).all(axis=0),
            attacks_only=True,
            moves=moves,
        )

    def attackable(self, y: Mask) -> Mask:
        """Which rows the attacker may change, given which are attacks."""
        return y if self.attacks_only else np.ones(len(y), bool)

    def box(self, x: Matrix, eps: float) -> Box:
        """The limits around the rows `x`, for a budget of `eps` standard deviations."""
        radius = np.minimum(eps * self.std, LARGEST_FLOAT)
        low = np.maximum(x - radius, self.floor)
        high = np.minimum(x + radius, self.ceiling)
        if self.is_integer.any():
            low = np.where(self.is_integer, np.ceil(low), low)
            high = np.where(self.is_integer, np.floor(high), high)
        return Box(
            _narrowed(np.minimum(low, x), x),
            _narrowed(np.maximum(high, x), x),
            radius.astype(np.float32),
            self.is_integer,
        )


def check_frozen(frozen: Collection[str], columns: Collection[str], dialect: Dialect) -> None:
    known = set(map(dialect.key, columns))
    for name in frozen:
        if dialect.key(name) not in known:
            raise InputError(f"There is no column {name!r} to freeze. {choices(name, columns)}")


def _narrowed(limit: Scores, x: Matrix) -> Matrix:
    """Round a limit to float32 towards the row, so that rounding never adds to the budget."""
    if x.dtype == limit.dtype:
        return limit.astype(x.dtype, copy=False)
    rounded = limit.astype(np.float32)
    return np.nextafter(rounded, x, out=rounded, where=np.abs(rounded - x) > np.abs(limit - x))
