"""The referee: the one place where an attack's proposals are constrained and scored."""

from dataclasses import dataclass

import numpy as np

from fortinids.attacks.evasion.base import Evasion, Perturbation, Target
from fortinids.attacks.evasion.constraints import Constraints
from fortinids.attacks.evasion.disguise import Disguise, minimised
from fortinids.attacks.moves import Moves
from fortinids.attacks.moves.base import Amounts
from fortinids.detectors import Detector
from fortinids.errors import InputError
from fortinids.internal.arrays import Indices, Mask, Matrix, Scores

NO_MOVES = (
    "These flows lack the columns that tell what padding, packets and delay would change. "
    "Declare the columns that an attacker can change in a TOML file, and give it as --attacker."
)
_ROWS_AT_ONCE = 50_000


@dataclass(frozen=True)
class Attempt:
    """What came of an evasion, for each row."""

    x: Matrix
    """The rows as the attacker would send them. Of a split flow, its most suspicious piece."""
    scores: Scores
    changed: Mask
    cost: Scores
    """The share of the budget with which a row got through: 0 if it needed none, else infinite."""
    pieces: Indices
    """How many records the sensor writes of it."""


def check_applies(evasion: Evasion, detector: type[Detector]) -> None:
    """Refuse an evasion that needs a gradient, for a detector that has none."""
    if evasion.needs_gradient and not detector.differentiable:
        others = (
            "'moves-search' or 'moves-transfer'"
            if isinstance(evasion, Disguise)
            else "'transfer' or 'search'"
        )
        raise InputError(
            f"{evasion.method} needs a gradient, and {detector.kind} has none. "
            f"Use the evasion {others}, which work on any detector."
        )


def attempt(
    evasion: Evasion,
    target: Target,
    x: Matrix,
    y: Mask,
    rng: np.random.Generator,
    *,
    cheapest: bool = False,
) -> Attempt:
    """Run an evasion: let it propose, project that onto the constraints, and ask the detector.

    `x` are encoded flows, and `y` says which are attacks. For the `cheapest` evasions, moves that
    work are then reduced as far as they still do.
    """
    check_applies(evasion, type(target.detector))
    sent, spent, pieces = x.copy(), np.ones(len(x)), np.ones(len(x), np.intp)
    plain = target.detector.suspicion(x)
    wanted = attacked_rows(evasion, target.constraints, y)
    if isinstance(evasion, Disguise):
        wanted = wanted & (plain > target.threshold)
    for rows in np.array_split(np.flatnonzero(wanted), wanted.sum() // _ROWS_AT_ONCE + 1):
        if isinstance(evasion, Disguise):
            found = _disguised(evasion, target, x[rows], rng, cheapest)
            sent[rows], spent[rows], pieces[rows] = found
        elif isinstance(evasion, Perturbation) and len(rows):
            box = target.constraints.box(x[rows], evasion.eps)
            proposed = evasion.propose(target, x[rows], y[rows], box, rng)
            sent[rows] = box.project(np.where(np.isnan(proposed), x[rows], proposed))
    scores = target.detector.suspicion(sent)
    if isinstance(evasion, Disguise) or target.constraints.attacks_only:
        # A real attacker drops a disguise that draws more attention than none.
        sent[plain < scores], pieces[plain < scores] = x[plain < scores], 1
        scores, spent = np.minimum(scores, plain), spent * (plain > target.threshold)
    cost = np.where(scores > target.threshold, np.inf, spent)
    return Attempt(sent, scores, (sent != x).any(axis=1), cost, pieces)


def attacked_rows(evasion: Evasion, constraints: Constraints, y: Mask) -> Mask:
    """Which rows an evasion may change, given which are attacks."""
    return y if isinstance(evasion, Disguise) else constraints.attackable(y)


def _disguised(
    evasion: Disguise, target: Target, x: Matrix, rng: np.random.Generator, cheapest: bool
) -> tuple[Matrix, Scores, Indices]:
    if target.constraints.moves is None:
        raise InputError(NO_MOVES)
    moves: Moves = target.constraints.moves.times(evasion.times)
    if not len(x):
        return x, np.zeros(0), np.zeros(0, np.intp)
    amounts = np.nan_to_num(evasion.propose(target, moves, x, rng)).clip(0, 1)
    if amounts.shape != (shape := (len(x), len(moves.is_free))):
        raise InputError(
            f"{type(evasion).__name__}.propose gave the shape {amounts.shape}, and not {shape}. "
            "Return a row for each flow, with an amount for each entry of moves.is_free."
        )

    def evades(rows: Indices, tried: Amounts) -> Mask:
        scores, _ = moves.worst(target.detector.suspicion, x[rows], tried, target.threshold)
        return scores <= target.threshold

    if cheapest and not evasion.is_control:
        through = np.flatnonzero(evades(np.arange(len(x)), amounts))
        amounts[through] = minimised(
            moves, amounts[through], lambda rows, k: evades(through[rows], k)
        )
    row, pieces = moves.pieces(x, amounts)
    counts = np.bincount(row)
    worst = np.lexsort([target.detector.suspicion(pieces), row])[counts.cumsum() - 1]
    return pieces[worst], evasion.times * moves.cost(amounts), counts
