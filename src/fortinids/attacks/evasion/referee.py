"""The one place where an attack's rows are held to the rules and scored."""

from dataclasses import dataclass

import numpy as np

from fortinids.arrays import Mask, Matrix, Scores
from fortinids.attacks.evasion.base import Evasion, Target
from fortinids.detectors import Detector
from fortinids.errors import InputError

_ROWS_AT_ONCE = 50_000


@dataclass(frozen=True)
class Attempt:
    x: Matrix
    """The rows as the attacker would send them."""
    scores: Scores
    attacked: Mask
    changed: Mask


def check_applies(evasion: Evasion, detector: type[Detector]) -> None:
    if evasion.needs_gradient and not detector.differentiable:
        raise InputError(
            f"{evasion.method} follows a gradient, and {detector.kind} has none. "
            "Use the evasion 'transfer' or 'search', which work on any detector."
        )


def attempt(
    evasion: Evasion, target: Target, x: Matrix, y: Mask, rng: np.random.Generator
) -> Attempt:
    """Let the attack propose rows, bring them within the rules, and ask the real detector."""
    check_applies(evasion, type(target.detector))
    space = target.space
    attacked = space.attackable(y)
    sent = x.copy()
    for start in range(0, int(attacked.sum()), _ROWS_AT_ONCE):
        rows = np.flatnonzero(attacked)[start : start + _ROWS_AT_ONCE]
        box = space.box(x[rows], evasion.eps)
        proposed = evasion.propose(target, x[rows], y[rows], box, rng)
        sent[rows] = box.repair(np.where(np.isnan(proposed), x[rows], proposed))
    scores = target.detector.suspicion(sent)
    if space.attacks_only:
        # A real attacker drops a disguise that draws more attention than none.
        plain = target.detector.suspicion(x)
        sent[plain < scores] = x[plain < scores]
        scores = np.minimum(scores, plain)
    return Attempt(sent, scores, attacked, (sent != x).any(axis=1))
