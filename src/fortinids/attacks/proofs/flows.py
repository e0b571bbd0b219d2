"""Proofs about flows: the moves' bounds, put to the prover."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fortinids.attacks.moves import Moves
from fortinids.attacks.proofs.prover import DEFAULT_STEPS, Prover
from fortinids.attacks.proofs.steering import Regions
from fortinids.detectors import Detector
from fortinids.detectors.trees.scorer import NoTrees, trees_of
from fortinids.internal.arrays import Indices, Mask, Matrix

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

    def proves(self, among: Mask, steps: int = DEFAULT_STEPS) -> Mask:
        """Which flows are proved caught. Only those `among` are tried.

        A flow that is split is caught if any piece is, so the boxes of any one witness will do.
        """

        def are_safe(low: Matrix, high: Matrix) -> Mask:
            return self.trees.search(low, high, self.threshold, steps=steps).is_safe

        is_proved, is_open = np.zeros(len(among), bool), among.copy()
        for witness in range(len(self.moves.witnesses)):
            for rows in _batches(np.flatnonzero(is_open)):
                bounds = self.moves.bounds(self.x[rows], witness)
                (row, low, high), place = bounds, bounds.place
                if witness == 0:  # Every witness has this box, of the flow in one piece.
                    is_open[rows] = are_safe(low[place == 0], high[place == 0])
                holds = is_open[rows]
                for nth in range(1, place.max() + 1):
                    boxes = (place == nth) & holds[row]
                    holds[row[boxes]] = are_safe(low[boxes], high[boxes])
                is_proved[rows[holds]], is_open[rows[holds]] = True, False
        return is_proved

    def counter_examples(self, rows: Indices, rng: np.random.Generator) -> Regions:
        """For each of these flows, a region of its bounds that raises no alert, or else all space.

        The bounds hold more than real disguises, so a region may be out of their reach.
        """
        witness = int(rng.integers(len(self.moves.witnesses)))
        row, low, high = self.moves.bounds(self.x[rows], witness)
        found = self.trees.search(low, high, self.threshold, row)
        regions = Regions(*(np.full(self.x[rows].shape, end) for end in (-np.inf, np.inf)))
        unsafe = found.is_unsafe
        regions.low[row[unsafe]], regions.high[row[unsafe]] = found.low[unsafe], found.high[unsafe]
        return regions


def _batches(rows: Indices) -> list[Indices]:
    return [rows[start : start + _ROWS_AT_ONCE] for start in range(0, len(rows), _ROWS_AT_ONCE)]
