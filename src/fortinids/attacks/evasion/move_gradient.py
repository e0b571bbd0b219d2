"""Moves chosen along a network's gradient: the target's own, or a surrogate's."""

from dataclasses import dataclass, replace
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from fortinids.attacks.evasion.base import Target
from fortinids.attacks.evasion.disguise import Disguise
from fortinids.attacks.evasion.transfer import surrogate_of
from fortinids.attacks.moves import Moves
from fortinids.attacks.moves.base import Amounts
from fortinids.detectors.neural.base import NeuralDetector, Scorer, in_blocks
from fortinids.internal.arrays import Matrix
from fortinids.internal.registry import Choice
from fortinids.internal.settings import Count

_FIRST_STEP, _LAST_STEP = 0.3, 0.01
_SURROGATE_ROWS = 5000


@dataclass(frozen=True, kw_only=True)
class MoveGradient(Disguise):
    """Gradient descent on the score, through the moves' arithmetic, from `starts` random moves."""

    method = "Padding, packets and delay, along the gradient"
    needs_gradient = True

    steps: Count = 20
    starts: Count = 3

    def propose(self, target: Target, moves: Moves, x: Matrix, rng: np.random.Generator) -> Amounts:
        scorer = cast(NeuralDetector, target.detector).scorer_
        best = np.zeros((len(x), len(moves.is_free)))
        lowest = target.detector.suspicion(x)
        for _ in range(self.starts):
            start = moves.draw(len(x), rng).astype(np.float32)
            end = in_blocks(lambda *block: _descend(scorer, moves, self.steps, *block), x, start)
            scores, _ = moves.worst(target.detector.suspicion, x, end.astype(np.float64), lowest)
            best[scores < lowest], lowest = end[scores < lowest], np.minimum(scores, lowest)
        return best


@dataclass(frozen=True, kw_only=True)
class MoveTransfer(MoveGradient):
    """Gradient descent on a surrogate network that has learnt the target's predictions."""

    method = "Padding, packets and delay, from a surrogate network"
    needs_gradient = False

    def propose(self, target: Target, moves: Moves, x: Matrix, rng: np.random.Generator) -> Amounts:
        # The surrogate must see disguised flows too, or it knows nothing of where they lie.
        own = target.rows.x[rng.permutation(len(target.rows))[:_SURROGATE_ROWS]]
        moved = moves.apply(own, moves.draw(len(own), rng))
        surrogate = surrogate_of(target, np.vstack([own, moved]), Choice(name="mlp"))
        if surrogate is None:
            return moves.draw(len(x), rng)
        return super().propose(replace(target, detector=surrogate), moves, x, rng)


# Fusing the moves' many small formulas takes longer to compile than a whole attack runs.
@jax.jit(static_argnums=1, compiler_options={"xla_disable_hlo_passes": "fusion"})
def _descend(scorer: Scorer, moves: Moves, steps: int, x: Array, amounts: Array) -> Array:
    def step(at: int, amounts: Array) -> Array:
        gradient = jax.grad(lambda k: scorer(moves.apply(x, k, smooth=True)).sum())(amounts)
        size = _FIRST_STEP * (_LAST_STEP / _FIRST_STEP) ** (at / steps)
        return jnp.clip(amounts - size * jnp.sign(jnp.nan_to_num(gradient)), 0, 1)

    end: Array = jax.lax.fori_loop(0, steps, step, amounts)
    return end
