"""Proofs about flows: the moves' bounds, put to the prover."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fortinids.attacks.moves import Moves
from fortinids.attacks.proofs.prover import Prover
from fortinids.detectors import Detector
from fortinids.detectors.trees.scorer import NoTrees, trees_of
from fortinids.internal.arrays import Indices, Mask, Matrix

_ROWS, _FINE_ROWS = 10_000, 1000
"""How many flows have their boxes in memory at once."""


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

    def proves(self, among: Mask, *, fine: bool = False) -> Mask:
        """Which flows are proved caught. Only those `among` are tried.

        A flow that is split is caught if any piece is, so the boxes of any one witness will do.
        `fine` boxes prove more, and take longer.
        """
        is_open = among.copy()
        for witness in range(len(self.moves.witnesses)):
            for rows in batches(np.flatnonzero(is_open), _FINE_ROWS if fine else _ROWS):
                row, low, high = self.moves.bounds(self.x[rows], witness, fine=fine)
                found = self.trees.search(low, high, self.threshold, row)
                is_open[rows] = np.bincount(row, ~found.is_safe, len(rows)) > 0
        return among & ~is_open


def batches(rows: Indices, size: int) -> list[Indices]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]
