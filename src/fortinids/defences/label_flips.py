"""Labels that were flipped at random: how many there are, and which."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtrc, expit, logit

from fortinids.defences.base import FEWEST_TRUSTED
from fortinids.defences.label_model import SUREST, LabelModel, learnt_from, pooled
from fortinids.features.rows import Rows
from fortinids.features.scaling import Scaler
from fortinids.internal.arrays import Mask, Scores

_NATURAL_RATE, _FEWEST_FLIPS = 0.005, 4
"""Even sound labels can have this many exceptions, where a model is surest of them."""
_CAUTIOUS_RATE = 0.1
"""Rarer flips are judged as if they were this common: one left in costs more than a row lost."""
_HEAVY_RATE = 0.3
"""Above this, boosted trees learn more of the flips than of the classes."""
_FINE_POOL = 25


@dataclass(frozen=True)
class Flips:
    """The share of benign rows that are labelled attacks, and of attacks labelled benign."""

    of_benign: float = 0
    of_attacks: float = 0

    @classmethod
    def estimate(cls, rows: Rows, given: Scores) -> Self:
        """The rates that show in `given`, each row's chance of being labelled an attack."""
        rates = _rate(given, rows.y, rows), _rate(1 - given, ~rows.y, rows)
        if max(rates) < 0.5:
            return cls(*rates)
        # Heavy flips drown a small class, so the rate that trusted rows bear out serves for both.
        if _HEAVY_RATE < min(rates) < 0.5 and rows.sampled.sum() >= FEWEST_TRUSTED:
            return cls(min(rates), min(rates))
        return cls()  # These labels look just like classes that no model can tell apart.

    def __bool__(self) -> bool:
        return bool(self.of_benign or self.of_attacks)

    @property
    def are_heavy(self) -> bool:
        return (self.of_benign + self.of_attacks) / 2 > _HEAVY_RATE

    def posterior(self, prior: Scores, y: Mask) -> Scores:
        """Each row's chance of being an attack, once its own label `y` is known too."""
        return np.asarray(expit(_log_odds(prior) + self._evidence(y)))

    def undone(self, rows: Rows, given: Scores, model: LabelModel) -> Scores:
        """Each row's chance of being an attack, by the labels of other rows, without the flips."""
        first = (given - self.of_benign) / (1 - self.of_benign - self.of_attacks)
        chance = self.posterior(first, rows.y)
        second = model.predict(chance > 0.5, ~rows.trusted)
        return np.asarray((first.clip(0, 1) + second) / 2)

    def outvoted(self, rows: Rows, has_trusted: bool, rng: np.random.Generator) -> Scores:
        """The same under heavy flips, when only the vote of many like rows says anything."""
        evidence = np.where(rows.trusted, 0, self._evidence(rows.y))
        if has_trusted:
            guess = _log_odds(learnt_from(rows, rows.trusted, None, rng))
            return np.asarray(expit(guess + pooled(rows.x, evidence, guess, _FINE_POOL, rng)))
        # So many votes give their majority a lead of more than a standard deviation.
        size = round(2 / (1 - self.of_benign - self.of_attacks) ** 2)
        points = Scaler.fit(rows.x, "log-min-max")(rows.x)
        guess = points @ rng.normal(size=(points.shape[1], 8))
        for _ in range(2):  # The first pools follow the columns, and the second follow that vote.
            guess = expit(2 * pooled(rows.x, evidence, guess, size, rng))
        return np.asarray(guess)

    def _evidence(self, y: Mask) -> Scores:
        """The log likelihood ratio of each label. It is infinite for one that no flip gives."""
        raised, hidden = (r and max(r, _CAUTIOUS_RATE) for r in (self.of_benign, self.of_attacks))
        with np.errstate(divide="ignore"):
            as_attack, as_benign = np.log([1 - hidden, hidden]) - np.log([raised, 1 - raised])
        return np.asarray(np.where(y, as_attack, as_benign))


def _rate(chance: Scores, has_label: Mask, rows: Rows) -> float:
    """How often a label is given at random: its share among the rows least likely to have it.

    Those are as many as give the lowest upper bound (best-bin estimation; Garg et al., 2021).
    It is 0 if those rows show no flips, and 0.5 if even they may have the label as often as not.
    """
    order = np.flatnonzero(~rows.trusted)[np.argsort(chance[~rows.trusted], kind="stable")]
    found, seen = np.cumsum(has_label[order], dtype=float), np.arange(1.0, len(order) + 1)
    best = _wilson(found, seen, 4).argmin()  # A wide bound, since it is the least of so many.
    if _wilson(found[best], seen[best], 2) >= 0.5:
        return 0.5
    rate = float(found[best] / seen[best])
    verified = has_label[rows.sampled & (chance <= chance[order[best]])]
    is_natural = rate < _NATURAL_RATE or found[best] < _FEWEST_FLIPS
    return 0 if is_natural or _is_overlap(verified, rate) else rate


def _is_overlap(verified: Mask, rate: float) -> bool:
    """Whether trusted rows have the label at about this rate too, so that it is no flip."""
    count = int(verified.sum())
    is_enough = count >= max(2, rate * len(verified) / 2)
    return is_enough and bool(bdtrc(count - 1, len(verified), rate) > 1 - SUREST)


def _wilson(found: NDArray[Any], seen: NDArray[Any], z: float) -> Scores:
    """Wilson's bound on a share, `z` standard deviations above it."""
    spread = np.sqrt(found * (seen - found) / seen + z**2 / 4)
    return np.asarray((found + z**2 / 2 + z * spread) / (seen + z**2))


def _log_odds(chance: Scores) -> Scores:
    return np.asarray(logit(chance.clip(1 - SUREST, SUREST)))
