"""One detector, poison, evasion and defence of a researcher's own."""

from dataclasses import dataclass, replace

import numpy as np

from fortinids.extend import Classifier, Disguise, Sanitiser, Tampering, Verdict


@dataclass(kw_only=True, eq=False)
class NearestCentre(Classifier):
    kind = "Nearest centre"

    sharpness: float = 1.0

    def _fit(self, x, y):
        self.centres_ = np.stack([np.arcsinh(x[y == label]).mean(axis=0) for label in (0, 1)])

    def _suspicion(self, x):
        benign, attack = (np.linalg.norm(np.arcsinh(x) - c, axis=1) for c in self.centres_)
        return (1 + np.tanh(self.sharpness * (benign - attack), dtype=float)) / 2

    def _arrays(self):
        return {"centres": self.centres_}

    def _restore(self, arrays, columns):
        self.centres_ = arrays["centres"].reshape(2, columns)


@dataclass(frozen=True, kw_only=True)
class RelabelEveryNth(Tampering):
    title = "Every few labels flipped"

    n: int = 10

    def tamper(self, view, rng):
        rows = view.rows
        return replace(rows, y=rows.y ^ (np.arange(len(rows)) % self.n == 0))


@dataclass(frozen=True, kw_only=True)
class PadEverything(Disguise):
    method = "Pad everything"

    def propose(self, target, moves, x, rng):
        padding = moves.alone(1)[0]  # The first of the simple moves, with all of its budget.
        return np.tile(padding, (len(x), 1))


@dataclass(frozen=True, kw_only=True)
class DropDisagreeing(Sanitiser):
    title = "Drop what the trusted rows deny"

    def judge(self, rows, defender, rng):
        judge = defender.plan(rows[rows.trusted]).detector()
        doubt = np.abs(judge.suspicion(rows.x) - rows.y)
        return Verdict.of(doubt, {"is denied by a model of the trusted rows": doubt > 0.5})
