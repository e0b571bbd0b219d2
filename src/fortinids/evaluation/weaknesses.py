"""What a set of attempts says about a detector: the worst case, the cheapest tricks, the cause."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fortinids.attacks.evasion.referee import Attempt
from fortinids.attacks.moves import Moves
from fortinids.attacks.moves.base import Amounts
from fortinids.flows import Flows
from fortinids.internal.arrays import Indices, Matrix, Scores
from fortinids.internal.text import percent
from fortinids.model import Model
from fortinids.model.explaining import attributions

BUDGET_SHARES = (0, 0.01, 0.03, 0.1, 0.3, 1)
_LEVELS = (0.01, 0.03, 0.1, 0.2, 0.4, 0.7, 1)
_SAMPLE_ROWS, _FEWEST_ROWS, _MOST_FAMILIES, _MOST_FEATURES = 200, 10, 6, 5
_ROWS_TO_CHOOSE, _WORTH_TELLING = 40, 0.05


@dataclass(frozen=True)
class Weaknesses:
    """How cheaply a model is evaded, and through what."""

    worst: Attempt
    """For each attack flow, the cheapest evasion found."""
    recall_by_budget: list[float]
    """Recall at each of the `BUDGET_SHARES`."""
    tricks: list[str]
    """For the commonest families, the simplest move that hides many of their flows."""
    features: list[str]
    """Those whose change does most to lower the scores of the flows that get through."""


def worst_case(attempts: Sequence[Attempt]) -> Attempt:
    """For each row, the cheapest attempt that got through, or else the one that came closest."""
    stacked = {name: np.array([vars(a)[name] for a in attempts]) for name in vars(attempts[0])}
    best = np.lexsort([stacked["scores"], stacked["cost"]], axis=0)[0]
    return Attempt(**{name: a[best, np.arange(len(best))] for name, a in stacked.items()})


def weaknesses(model: Model, moves: Moves, attacks: Flows, worst: Attempt) -> Weaknesses:
    """What the `worst` case of some attack flows says about a model."""
    x = model.encoder.transform(attacks.features)
    curve = [float((worst.cost > share).mean()) for share in BUDGET_SHARES]
    hidden = np.flatnonzero(np.isfinite(worst.cost) & (worst.cost > 0))
    tricks = []
    for family, count in list(attacks[hidden].label_counts().items())[:_MOST_FAMILIES]:
        rows = np.flatnonzero((attacks.family == family).to_numpy() & (worst.cost > 0))
        if len(rows) >= _FEWEST_ROWS and count / len(rows) >= _WORTH_TELLING:
            tricks.append(_trick(model, moves, x[_sample(rows)], family, count / len(rows)))
    sample = _sample(hidden)
    effects = attributions(model, x[sample], worst.x[sample]).clip(0).sum(axis=0)
    names = list(dict.fromkeys(model.encoder.sources))
    largest = np.argsort(-effects)[:_MOST_FEATURES]
    features = [names[at] for at in largest if effects[at] > _WORTH_TELLING * effects.sum()]
    return Weaknesses(worst, curve, tricks, features)


def _sample(rows: Indices) -> Indices:
    return rows[:: len(rows) // _SAMPLE_ROWS + 1]


def _trick(model: Model, moves: Moves, x: Matrix, family: str, at_best: float) -> str:
    """The same one move for all of a family's flows: the smallest that does nearly the best."""

    def hidden(x: Matrix, settings: Amounts) -> Scores:
        rows, amounts = np.tile(x, (len(settings), 1)), np.repeat(settings, len(x), axis=0)
        scores, _ = moves.worst(model.detector.suspicion, rows, amounts, model.threshold)
        return np.asarray((scores <= model.threshold).reshape(-1, len(x)).mean(axis=1))

    settings = np.array([amounts for level in _LEVELS for amounts in moves.alone(level)])
    tried = hidden(x[:: len(x) // _ROWS_TO_CHOOSE + 1], settings)
    chosen = settings[np.argmax(tried >= 0.9 * tried.max())]
    if (share := hidden(x, chosen[None])[0]) < at_best / 2:
        return f"No single move hides many {family} flows, but a mix hides {percent(at_best)}."
    words = moves.describe(chosen)
    return f"{words[:1].upper()}{words[1:]} hides {percent(share)} of {family} flows."
