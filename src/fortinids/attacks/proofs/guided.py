"""A search for real disguises, which the prover's counter-examples guide."""

from dataclasses import dataclass

import numpy as np

from fortinids.attacks.evasion.base import Target
from fortinids.attacks.evasion.disguise import Disguise, next_moves
from fortinids.attacks.moves import Moves
from fortinids.attacks.moves.base import Amounts
from fortinids.attacks.proofs.flows import FlowProver
from fortinids.attacks.proofs.prover import Prover
from fortinids.attacks.proofs.steering import steered
from fortinids.detectors.trees.scorer import trees_of
from fortinids.internal.arrays import Matrix, Scores
from fortinids.internal.settings import Count

_FEWEST_ROWS, _MOST_ROWS, _WORTH_A_ROUND = 100, 1000, 0.05
_STEPS, _TRIES, _VARIED = 6, 32, 0.8


@dataclass(frozen=True, kw_only=True)
class GuidedSearch(Disguise):
    """Steer each flow into a region that the trees score low, and search on from there.

    It finds disguises that are too narrow for trial and error, such as one window in 65,536. It
    costs much for each flow, so it is given only those that the evasions before it have left.
    After `patience` rounds that hide few flows, it gives up.
    """

    method = "Moves towards the prover's counter-examples"
    follows_others = True

    patience: Count = 2

    def propose(self, target: Target, moves: Moves, x: Matrix, rng: np.random.Generator) -> Amounts:
        prover = FlowProver(Prover(trees_of(target.detector)), target.threshold, moves, x)
        found = np.zeros((len(x), len(moves.is_free)))
        is_hidden, size, in_vain = np.zeros(len(x), bool), _FEWEST_ROWS, 0
        while in_vain < self.patience and not is_hidden.all():
            rows = rng.permutation(np.flatnonzero(~is_hidden))[:size]
            regions = prover.counter_examples(rows, rng)
            start = steered(moves, x[rows], regions, moves.draw(len(rows), rng))
            found[rows], scores = _descended(target, moves, x[rows], start, found[is_hidden], rng)
            is_hidden[rows] = scores <= target.threshold
            earned = int(is_hidden[rows].sum() / _WORTH_A_ROUND)
            size = min(max(earned, _FEWEST_ROWS), _MOST_ROWS)
            in_vain += is_hidden[rows].mean() < _WORTH_A_ROUND
        return found


def _descended(
    target: Target, moves: Moves, x: Matrix, best: Amounts, known: Amounts, rng: np.random.Generator
) -> tuple[Amounts, Scores]:
    """The `best` amounts after some trial and error, and their scores. `known` hid other flows."""
    score = target.detector.suspicion
    scores, _ = moves.worst(score, x, best)
    for _ in range(_STEPS):
        if not len(rows := np.repeat(np.flatnonzero(scores > target.threshold), _TRIES)):
            break
        successes = np.vstack([known, best[scores <= target.threshold]])
        tried = next_moves(moves, best[rows], successes, _VARIED, rng)
        answers, _ = moves.worst(score, x[rows], tried, scores[rows])
        np.minimum.at(scores, rows, answers)
        best[rows[answers == scores[rows]]] = tried[answers == scores[rows]]
    return best, scores
