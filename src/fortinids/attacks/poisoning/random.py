"""Random poisoning (FortiNIDS, algorithm 3)."""

from dataclasses import dataclass, replace

import numpy as np

from fortinids.attacks.poisoning.base import AttackerView, Tampering
from fortinids.features.rows import Rows
from fortinids.internal.arrays import Scores
from fortinids.internal.settings import Share, Size


@dataclass(frozen=True, kw_only=True)
class RandomPoison(Tampering):
    """Add noise and one fixed shift to a `share` of the rows, and flip `flips` of their labels.

    Where moves are known, those make the change, and `noise` and `shift` are shares of each one's
    budget. Elsewhere they are in standard deviations of each column.
    """

    share: Share = 0.5
    noise: Size = 0.5
    shift: Size = 0.5
    flips: Share = 0.9

    @property
    def title(self) -> str:
        labels = f"{100 * self.flips:g}% of those mislabelled" if self.flips else "labels intact"
        return f"Noise in {100 * self.share:g}% of rows, {labels}"

    def tamper(self, view: AttackerView, rng: np.random.Generator) -> Rows:
        rows = view.rows
        chosen = rng.permutation(len(rows))[: round(self.share * len(rows))]

        def offsets(width: int) -> Scores:
            shift = self.shift * rng.choice([-1, 1], width)
            return np.asarray(shift + self.noise * rng.standard_normal((len(chosen), width)))

        x, y = rows.x.copy(), rows.y.copy()
        if moves := view.moves:
            x[chosen] = moves.apply(x[chosen], offsets(len(moves.is_free)).clip(0, 1))
        else:
            std = rows.x.std(axis=0, dtype=np.float64) * view.is_number
            x[chosen] = view.allowed(x[chosen], x[chosen] + std * offsets(len(std)))
        y[chosen[: round(self.flips * len(chosen))]] ^= True
        return replace(rows, x=x, y=y)
