"""Proofs about flows: the moves' bounds, put to the prover."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fortinids.attacks.moves import Moves
from fortinids.attacks.proofs.prover import Prover
from fortinids.detectors import Detector
from fortinids.detectors.trees.scorer import NoTrees, trees_of
from fortinids.internal.arrays import Mask, Matrix

_ROWS_AT_ONCE = 10_000


@dataclass(frozen=True)
class FlowProver:
    """Proves that a detector catches the encoded attack flows `x`, whatever the `moves` do."""

    trees: Prover
    threshold: float
    moves: Moves
    x: Matrix

    @classmethod
    def of(cls, detector: Detector, moves: Moves, x: Matrix) -> Self:
        """Raises `NoTrees` if the detector cannot be proved."""
        scorer = trees_of(detector)
        if not scorer.agrees_with(detector.suspicion(x), x):
            raise NoTrees("The model does not score these flows as its trees do.")
        return cls(Prover(scorer), detector.threshold_, moves, x)

    def times(self, factor: float) -> Self:
        """The same, against an attacker with every budget multiplied."""
        return replace(self, moves=self.moves.times(factor))

    def at(self, threshold: float) -> Self:
        """The same, under another threshold."""
        return replace(self, threshold=threshold)

    def proves(self, among: Mask) -> Mask:
        """Which flows are proved caught. Only those `among` are tried."""
        is_proved, rows = among.copy(), np.flatnonzero(among)
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            some = rows[start : start + _ROWS_AT_ONCE]
            bounds = self.moves.bounds(self.x[some])
            found = self.trees.search(bounds.low, bounds.high, self.threshold, bounds.row)
            is_proved[some[bounds.row[~found.is_safe]]] = False
        return is_proved
