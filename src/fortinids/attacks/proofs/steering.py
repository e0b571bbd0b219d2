"""Steering: the amounts of the moves that bring a flow closest to a region of the columns."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fortinids.attacks.moves import Moves
from fortinids.attacks.moves.base import Amounts
from fortinids.internal.arrays import Indices, Matrix, Scores

_LEVELS = np.array([0, 1e-9, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 1])
"""Each move is first tried at these. The second differs from none, if the move sets a header."""
_AIMED_COLUMNS = 3
_NUDGE = 1e-7  # Amounts are rounded down to whole bytes and packets.


@dataclass(frozen=True)
class Regions:
    """For each row, a box to steer it into."""

    low: Scores
    high: Scores

    def __getitem__(self, rows: Indices) -> Self:
        return type(self)(self.low[rows], self.high[rows])

    def gaps(self, moved: Matrix) -> Scores:
        """How far outside each value is, on a log scale. Shape (rows, tries, columns)."""
        nearest = moved.clip(self.low[:, None], self.high[:, None])
        gaps: Scores = np.abs(np.arcsinh(moved) - np.arcsinh(nearest))
        return gaps


def steered(moves: Moves, x: Matrix, regions: Regions, amounts: Amounts) -> Amounts:
    """The `amounts` after one pass, which sets each move to what brings its row closest."""
    amounts, every = amounts.copy(), np.arange(len(x))

    def moved_by(move: int, levels: Scores) -> Matrix:
        tried = np.repeat(amounts, levels.shape[1], axis=0)
        tried[:, move] = levels.ravel()
        moved: Matrix = moves.apply(np.repeat(x, levels.shape[1], axis=0), tried)
        return moved.reshape(*levels.shape, -1)

    for move in range(amounts.shape[1]):
        levels = np.column_stack([amounts[:, move], np.tile(_LEVELS, (len(x), 1))])
        moved = moved_by(move, levels)
        aimed = _aimed(moved[:, 2:], regions)
        gaps = np.hstack([regions.gaps(moved), regions.gaps(moved_by(move, aimed))])
        amounts[:, move] = np.hstack([levels, aimed])[every, gaps.sum(axis=2).argmin(axis=1)]
    return amounts


def _aimed(moved: Matrix, regions: Regions) -> Scores:
    """Levels that put a column into its range where the move, at `_LEVELS`, jumps over it."""
    before, after = moved[:, :-1].astype(np.float64), moved[:, 1:]
    low, high = regions.low[:, None], regions.high[:, None]
    jumps = (np.minimum(before, after) < low) & (np.maximum(before, after) > high)
    columns = np.argsort(~jumps.any(axis=1), axis=1, kind="stable")[:, :_AIMED_COLUMNS]
    rows = np.arange(len(moved))[:, None]
    step = jumps[rows, :, columns].argmax(axis=2)
    start, end = before[rows, step, columns], after[rows, step, columns]
    with np.errstate(all="ignore"):
        middle = (regions.low[rows, columns] + regions.high[rows, columns]) / 2
        along = np.nan_to_num((middle - start) / (end - start)).clip(0, 1)
    levels: Scores = _LEVELS[1:][step] + along * np.diff(_LEVELS[1:])[step] + _NUDGE
    return levels.clip(0, 1)
