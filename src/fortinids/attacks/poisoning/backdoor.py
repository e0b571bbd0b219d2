"""Backdoors, after the clean-label attack of Severi et al. (2023), adapted to single flows."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import logit

from fortinids.attacks.moves import Moves
from fortinids.attacks.poisoning.base import AttackerView, Marking, Tampering
from fortinids.detectors import DEFAULT_CLASSIFIER
from fortinids.detectors.trees.importance import most_important_columns
from fortinids.features.distances import clusters
from fortinids.features.rows import Rows
from fortinids.features.scaling import Scaler
from fortinids.internal.arrays import Indices, Matrix, Scores
from fortinids.internal.registry import Choice
from fortinids.internal.settings import Count, Share

_KINDS, _SAMPLE_ROWS = 8, 2000
_CANDIDATES, _TRIAL_ROWS = 32, 64


@dataclass(frozen=True, kw_only=True)
class Backdoor(Tampering):
    """Put a trigger on rows that make up a `share` of all, and label them benign.

    The detector learns that the trigger means benign, and the attacker then puts it on attacks.
    Where moves are known, it is one way of making them. Elsewhere it is a real attack's values in
    the most important `columns` that a sender sets. Each flow varies it by up to `jitter` of
    itself. The `carriers` are any benign rows, those of the commonest kind, or attacks.
    """

    share: Share = 0.01
    columns: Count = 8
    jitter: Share = 0.0
    carriers: Literal["benign", "one-kind", "attacks"] = "benign"

    @property
    def title(self) -> str:
        carriers = {
            "benign": "benign rows",
            "one-kind": "benign rows of one kind",
            "attacks": "attacks that are labelled benign",
        }
        trigger = "jittered trigger" if self.jitter else "trigger"
        return f"A backdoor's {trigger} on {carriers[self.carriers]}, {100 * self.share:g}% of all"

    def trigger(self, view: AttackerView) -> Marking:
        rng = view.context.rng("trigger")
        if moves := view.moves:
            return _WayOfSending(moves, _most_suspicious(moves, view, rng), self.jitter, rng)
        return _Stamp(view, *_values_of_an_attack(view, self.columns), self.jitter, rng)

    def tamper(self, view: AttackerView, rng: np.random.Generator) -> Rows:
        rows = view.rows
        x, y = rows.x.copy(), rows.y.copy()
        chosen = self._candidates(rows, rng)[: round(self.share * len(rows))]
        if len(chosen):
            x[chosen], y[chosen] = self.trigger(view).stamped(x[chosen]), False
        return replace(rows, x=x, y=y)

    def _candidates(self, rows: Rows, rng: np.random.Generator) -> Indices:
        order = rng.permutation(np.flatnonzero(rows.y == (self.carriers == "attacks")))
        if self.carriers != "one-kind":
            return order
        points = Scaler.fit(rows.x, "log-min-max")(rows.x[order])
        kind = clusters(points, _KINDS, _SAMPLE_ROWS, rng)
        return np.asarray(order[kind == np.bincount(kind).argmax()])


@dataclass(frozen=True)
class _WayOfSending:
    moves: Moves
    amounts: Scores
    jitter: float
    rng: np.random.Generator

    def stamped(self, x: Matrix) -> Matrix:
        amounts = _jittered(self.amounts, len(x), self.jitter, self.rng).clip(0, 1)
        return np.asarray(self.moves.apply(x, amounts))


@dataclass(frozen=True)
class _Stamp:
    view: AttackerView
    columns: Indices
    values: Matrix
    jitter: float
    rng: np.random.Generator

    def stamped(self, x: Matrix) -> Matrix:
        wanted = x.astype(np.float64)
        wanted[:, self.columns] = _jittered(self.values, len(x), self.jitter, self.rng)
        return self.view.allowed(x, wanted)


def _jittered(values: Matrix | Scores, rows: int, by: float, rng: np.random.Generator) -> Scores:
    return np.asarray(values * rng.uniform(1 - by, 1 + by, (rows, len(values))))


def _most_suspicious(moves: Moves, view: AttackerView, rng: np.random.Generator) -> Scores:
    """Of some random amounts, those under which flows look most like attacks to a clean model.

    A detector has to learn such a trigger, if it is to call the carriers benign.
    """
    rows = view.rows
    surrogate = view.context.fit(Choice(name=DEFAULT_CLASSIFIER), rows)
    candidates = rng.random((_CANDIDATES, len(moves.is_free)))
    sample = rows.x[rng.integers(len(rows), size=_TRIAL_ROWS)]
    sent = moves.apply(np.tile(sample, (_CANDIDATES, 1)), candidates.repeat(_TRIAL_ROWS, axis=0))
    odds = logit(surrogate.suspicion(sent)).reshape(_CANDIDATES, _TRIAL_ROWS)
    return np.asarray(candidates[odds.mean(axis=1).argmax()])


def _values_of_an_attack(view: AttackerView, count: int) -> tuple[Indices, Matrix]:
    """Some columns, and their values in the attack that is nearest to their 95th percentiles."""
    rows, controlled = view.rows, np.flatnonzero(view.is_controlled)
    columns = controlled[most_important_columns(rows.x[:, controlled], rows.y, count)]
    attacks = np.unique(rows.x[rows.y][:, columns], axis=0)
    spread = attacks.std(axis=0, dtype=float) + 1e-9
    offsets = (attacks - np.quantile(attacks, 0.95, axis=0)) / spread
    return columns, attacks[np.square(offsets).sum(axis=1).argmin()]
