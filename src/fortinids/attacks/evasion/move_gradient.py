"""Moves chosen along a network's gradient: the target's own, or a surrogate's."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import cast

import jax
import numpy as np
from jax import Array

from fortinids.attacks.evasion.base import Target
from fortinids.attacks.evasion.disguise import Disguise
from fortinids.attacks.evasion.transfer import surrogate_of
from fortinids.attacks.evasion.unread_columns import Carrying
from fortinids.attacks.moves import Moves
from fortinids.attacks.moves.base import Amounts
from fortinids.detectors import Detector
from fortinids.detectors.neural.base import NeuralDetector, Scorer, in_blocks
from fortinids.internal.arrays import Indices, Matrix
from fortinids.internal.registry import Choice
from fortinids.internal.settings import Count
from fortinids.model.fitted.gradient import DifferentiableDetector

_FIRST_STEP, _LAST_STEP = 0.5, 0.02
_PAID_PER_STEP, _FREE_PER_STEP = 2, 1
_SURROGATE_ROWS = 5000


@dataclass(frozen=True, kw_only=True)
class MoveGradient(Disguise):
    """Descent along the gradient of the score, from `starts` random moves.

    The network gives the gradient by the columns. Moves come in whole packets and set flags, so
    what they do to the columns is measured, for a few of them at each step.
    """

    method = "Moves along the gradient"
    needs_gradient = True

    steps: Count = 20
    starts: Count = 3

    def propose(self, target: Target, moves: Moves, x: Matrix, rng: np.random.Generator) -> Amounts:
        detector = target.detector
        best, lowest = np.zeros((len(x), len(moves.is_free))), detector.suspicion(x)
        for _ in range(self.starts):
            amounts = moves.draw(len(x), rng)
            sizes = np.geomspace(_FIRST_STEP, _LAST_STEP, self.steps)
            for size, knobs in zip(sizes, _in_turn(moves, rng), strict=False):
                if not len(rows := np.flatnonzero(lowest > self._goal(target))):
                    return best
                lead, turned = _step(detector, moves, x[rows], amounts[rows], knobs, size)
                # The descent follows one piece, so the others are checked only where it gains.
                gains = rows[detector.suspicion(lead) < lowest[rows]]
                scores, _ = moves.worst(detector.suspicion, x[gains], amounts[gains], lowest[gains])
                better = gains[is_better := scores < lowest[gains]]
                best[better], lowest[better] = amounts[better], scores[is_better]
                amounts[rows] = turned
        return best

    def _goal(self, target: Target) -> float:
        """The score at which a flow is left alone."""
        return target.threshold


@dataclass(frozen=True, kw_only=True)
class MoveTransfer(MoveGradient):
    """The same descent on a surrogate network that has learnt the target's predictions."""

    method = "Moves from a surrogate network"
    needs_gradient = False

    def propose(self, target: Target, moves: Moves, x: Matrix, rng: np.random.Generator) -> Amounts:
        # The surrogate must see disguised flows too, or it knows nothing of where they lie.
        own = target.rows.x[rng.permutation(len(target.rows))[:_SURROGATE_ROWS]]
        moved = moves.apply(own, moves.draw(len(own), rng))
        surrogate = surrogate_of(target, np.vstack([own, moved]), Choice(name="mlp"))
        if surrogate is None:
            return moves.draw(len(x), rng)
        return super().propose(replace(target, detector=surrogate), moves, x, rng)

    def _goal(self, target: Target) -> float:
        # A flow that only just passes the surrogate seldom passes the target.
        return target.threshold / 10


def _in_turn(moves: Moves, rng: np.random.Generator) -> Iterator[Indices]:
    """A few of the moves that spend a budget and of those that do not, again and again."""
    paid, free = (rng.permutation(np.flatnonzero(moves.is_free == kind)) for kind in (False, True))
    while True:
        yield np.concatenate([paid[:_PAID_PER_STEP], free[:_FREE_PER_STEP]])
        paid, free = np.roll(paid, -_PAID_PER_STEP), np.roll(free, -_FREE_PER_STEP)


def _step(
    detector: Detector, moves: Moves, x: Matrix, amounts: Amounts, knobs: Indices, size: float
) -> tuple[Matrix, Amounts]:
    """The disguised rows, and the amounts with each of the `knobs` turned the way that helps."""
    turns = np.where(amounts[:, knobs] > 0.5, -size, size)
    tried = np.tile(amounts, (len(knobs) + 1, 1, 1))
    tried[np.arange(len(knobs)) + 1, :, knobs] += turns.T
    moved = moves.apply(np.tile(x, (len(tried), 1)), tried.reshape(-1, amounts.shape[1]))
    here, *there = moved.reshape(len(tried), *x.shape)
    gradient = np.nan_to_num(_gradient(detector, here)).astype(np.float64)
    slopes = ((np.array(there, np.float64) - here) * gradient).sum(axis=2).T
    amounts = amounts.copy()
    amounts[:, knobs] -= turns * np.sign(slopes)
    return here, amounts.clip(0, 1)


def _gradient(detector: Detector, x: Matrix) -> Matrix:
    if isinstance(detector, Carrying):
        gradient = np.zeros_like(x)
        gradient[:, detector.reads] = _gradient(detector.inner, x[:, detector.reads])
        return gradient
    if isinstance(detector, DifferentiableDetector):
        return detector.gradient(x)
    scorer = cast(NeuralDetector, detector).scorer_
    return in_blocks(lambda block: _by_columns(scorer, block), x)


@jax.jit
def _by_columns(scorer: Scorer, x: Array) -> Array:
    gradient: Array = jax.grad(lambda rows: scorer(rows).sum())(x)
    return gradient
