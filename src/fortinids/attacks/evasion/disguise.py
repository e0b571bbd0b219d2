"""Evasions that a real attacker could carry out: they choose moves, and never touch a column."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from fortinids.attacks.evasion.base import Evasion, Target
from fortinids.attacks.moves import Moves
from fortinids.attacks.moves.base import Amounts
from fortinids.internal.arrays import Indices, Mask, Matrix, Scores
from fortinids.internal.settings import Count, Size

_ROWS_PER_CALL, _MOST_TRIES_PER_CALL = 8192, 64
DEFAULT_QUERIES = 400
_SIMPLE_LEVELS = (0.01, 0.1)


@dataclass(frozen=True, kw_only=True)
class Disguise(Evasion):
    """An evasion by moves, with `times` the attacker's budget."""

    follows_others: ClassVar[bool] = False
    """Whether it only tries the flows that the evasions before it did not hide."""

    times: Size = 1.0

    @property
    def title(self) -> str:
        return self.method + (f", {self.times:g} times the budget" if self.times != 1 else "")

    def control(self) -> dict[str, object]:
        return {"name": "moves-random", "times": self.times}

    @abstractmethod
    def propose(self, target: Target, moves: Moves, x: Matrix, rng: np.random.Generator) -> Amounts:
        """Moves for attack rows that the target catches. The referee applies and judges them."""


@dataclass(frozen=True, kw_only=True)
class RandomMoves(Disguise):
    """A control: one move, made blindly."""

    method = "A random move (control)"
    is_control = True

    def propose(self, target: Target, moves: Moves, x: Matrix, rng: np.random.Generator) -> Amounts:
        return moves.draw(len(x), rng)


@dataclass(frozen=True, kw_only=True)
class MoveSearch(Disguise):
    """A random search for moves, for all flows at once, until each gets through.

    It works on any detector. At first the tries are random. Later ones vary the move with the
    lowest score so far, or copy one that hid another flow.
    """

    method = "Moves by trial and error"

    queries: Count = DEFAULT_QUERIES

    def _feedback(self, target: Target, x: Matrix) -> Scores:
        return target.detector.suspicion(x)

    def propose(self, target: Target, moves: Moves, x: Matrix, rng: np.random.Generator) -> Amounts:
        best = np.zeros((len(x), len(moves.is_free)))
        scores = self._feedback(target, x)
        spent = 0
        while spent < self.queries and len(caught := np.flatnonzero(scores > target.threshold)):
            tries = min(
                -(-_ROWS_PER_CALL // len(caught)), _MOST_TRIES_PER_CALL, -(-self.queries // 8)
            )
            tries = min(tries, self.queries - spent)
            rows = np.repeat(caught, tries)
            tried = next_moves(
                moves, best[rows], best[scores <= target.threshold], spent / self.queries, rng
            )
            feedback = partial(self._feedback, target)
            answers = moves.worst(feedback, x[rows], tried, scores[rows])[0].reshape(-1, tries)
            lowest = answers.argmin(axis=1) + tries * np.arange(len(caught))
            # Ties cross the flat parts of trees.
            better = answers.ravel()[lowest] <= scores[caught]
            best[caught[better]] = tried[lowest[better]]
            scores[caught[better]] = answers.ravel()[lowest[better]]
            spent += tries
        return best


@dataclass(frozen=True, kw_only=True)
class BlindMoveSearch(MoveSearch):
    """The same search, for an attacker who sees only whether a flow raised an alert."""

    method = "Moves by trial and error, seeing only alerts"

    def _feedback(self, target: Target, x: Matrix) -> Scores:
        return np.where(super()._feedback(target, x) > target.threshold, np.inf, -np.inf)


def next_moves(
    moves: Moves, best: Amounts, successes: Amounts, progress: float, rng: np.random.Generator
) -> Amounts:
    fresh, kind = moves.draw(len(best), rng), rng.random((len(best), 1))
    nudged = (best * rng.lognormal(0, 0.3, best.shape)).clip(0, 1)
    change = rng.random(best.shape)
    varied = np.select([change < 0.2, change < 0.5], [fresh, nudged], best)
    copied = successes[rng.integers(len(successes), size=len(best))] if len(successes) else fresh
    return np.select([kind < 0.15, kind < 0.15 + 4 * progress], [copied, varied], fresh)


def minimised(
    moves: Moves, amounts: Amounts, evades: Callable[[Indices, Amounts], Mask]
) -> Amounts:
    """The amounts of moves that work, reduced for as long as `evades(rows, amounts)` holds."""
    amounts, paid = amounts.copy(), ~moves.is_free

    def reduce_by(factors: Scores) -> None:
        rows = np.flatnonzero((amounts * factors != amounts).any(axis=1))
        amounts[rows[evades(rows, amounts[rows] * factors)]] *= factors

    simple = np.array([one for level in _SIMPLE_LEVELS for one in moves.alone(level)])
    simple = simple[np.argsort(moves.cost(simple), kind="stable")]
    calls = min(len(simple) * len(amounts) // _ROWS_PER_CALL + 1, len(simple))
    for some in np.array_split(simple, calls):
        rows, tried = np.nonzero(moves.cost(amounts)[:, None] > moves.cost(some))
        works = evades(rows, some[tried])
        hidden, cheapest = np.unique(rows[works], return_index=True)
        amounts[hidden] = some[tried[works][cheapest]]
    for alone in np.eye(len(paid), dtype=bool):
        reduce_by(np.where(alone, 0.0, 1))
    for factor in (1 / 16, 1 / 4, 1 / 2, 3 / 4):
        reduce_by(np.where(paid, factor, 1))
    for alone in np.eye(len(paid), dtype=bool)[paid]:
        reduce_by(np.where(alone, 0.5, 1))
    return amounts
