"""The guards of a tree classifier: further trees, which alert on disguised attacks.

The first two learn bounds on every disguise, and are what proves recall: one for the pieces that a
sensor turns round, and one for the others. They must do without most columns, and give up on the
attacks that can pass for benign flows. The last holds many of those against weaker attackers: one
who only sets headers, and one who does not search.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fortinids.attacks.moves import Bounds, Moves
from fortinids.attacks.moves.attacker import Move
from fortinids.detectors.base import shares
from fortinids.detectors.trees.boxes import BoxTable
from fortinids.detectors.trees.ensemble import Ensemble
from fortinids.features.distances import clusters
from fortinids.features.rows import Rows
from fortinids.features.scaling import Scaler
from fortinids.internal.arrays import LARGEST_FLOAT, Mask, Matrix, Scores

_MOST_BENIGN, _MOST_ATTACKS = 30_000, 3000
_CLUSTERS, _CLUSTERED_ROWS = 50, 2000
_TREES, _FOLDS = 40, 3
_SETTINGS = {"num_leaves": 31, "learning_rate": 0.3, "lambda_l2": 1, "min_data_in_leaf": 5}
_WORTH = 40
"""All the attacks weigh this many times the false alarms that may be spent on catching them."""
_FIRST_SHARE = 0.65
"""Of those false alarms, what the first two guards may use. The last mostly repeats them."""
_HEADERS = ({Move.OPTIONS, Move.FLAGS}, {Move.WINDOW, Move.TTL, Move.TOS})
"""Each group tells much about the sender's system, so a guard learns to do without either."""
_BENIGN_TO_CHOOSE, _FEW_OUTSCORE = 4000, 0.002
_HOPELESS = 2
"""An attack is given up if proving it would take this many times the false alarms."""
_MOVED_EVERY, _SMALL_MOVES = 4, 0.1
_ROUNDING = 1e-9


class Boxes(NamedTuple):
    """Boxes of attacks. Their weights are shares of the weight of all the benign flows."""

    low: Matrix
    high: Matrix
    weights: Scores


def grow_guards(
    rows: Rows, moves: Moves, false_alarms: float, rng: np.random.Generator
) -> tuple[Ensemble, ...]:
    """Guards that add about the rate `false_alarms`, at most, to those of a classifier."""
    benign = rows.x[rng.permutation(np.flatnonzero(~rows.y))[:_MOST_BENIGN]]
    attacks, weights = _sample(rows.x[rows.y], rng)
    # A classifier takes these benign flows for attacks anyway, so a guard may do so for free.
    plain = _Lesson.of(benign, Boxes(attacks, attacks, weights * rows.y.sum() / (~rows.y).sum()))
    if plain is None:
        return ()
    alerts = np.tile(plain.unseen_totals(benign) > 0, (2, 1))
    weights, taken, guards = weights * _WORTH * false_alarms, alerts.mean(), []
    proving = _every_disguise(benign, attacks, weights, moves, false_alarms)
    first = [_Lesson.of(benign, boxes) for boxes in proving]
    last = _Lesson.of(
        _some_moved(benign, moves, rng), _weaker_disguises(attacks, weights, moves, rng)
    )
    for wanted, rate in (
        (first, taken + _FIRST_SHARE * false_alarms),
        ([last], taken + false_alarms),
    ):
        if lessons := [lesson for lesson in wanted if lesson]:
            grown = [lesson.guard() for lesson in lessons]
            # Flows that it has seen flatter a guard, but only they show where its ties fall.
            seen = Ensemble.totals(grown, benign).max(axis=1)
            unseen = np.max([lesson.unseen_totals(benign) for lesson in lessons], axis=0)
            totals = np.stack([seen, unseen])
            ranked = -np.sort(-np.where(alerts, np.inf, totals), axis=1)
            limit = ranked[:, min(int(rate * len(benign) + _ROUNDING), len(benign) - 1)].max()
            limit = np.clip(limit, 0, totals.max(initial=0)) + _ROUNDING
            alerts |= totals > limit
            guards += [guard.plus(-limit) for guard in grown]
    return tuple(guards)


def weights_by_kind(attacks: Matrix, rng: np.random.Generator) -> Scores:
    """Shares by which a cluster counts as the square root of its size, so rare attacks matter."""
    points = Scaler.fit(attacks, "log-min-max")(attacks)
    cluster = clusters(points, _CLUSTERS, _CLUSTERED_ROWS, rng)
    return shares(np.bincount(cluster)[cluster] ** -0.5)


@dataclass(frozen=True)
class _Lesson:
    """Benign flows and boxes of attacks, to be told apart."""

    table: BoxTable
    box_weights: Scores

    @classmethod
    def of(cls, benign: Matrix, boxes: Boxes) -> "_Lesson | None":
        table = BoxTable.of(benign, boxes.low, boxes.high) if len(boxes.low) else None
        return cls(table, boxes.weights) if table else None

    def trees(self, count: int, is_used: Mask | None = None) -> Ensemble:
        """Trees on the table's columns, from the boxes and the benign flows that are used."""
        used = np.ones((~self.table.y).sum()) if is_used is None else 1.0 * is_used
        return self.table.fit(np.append(used, used.sum() * self.box_weights), count, _SETTINGS)

    def guard(self, is_used: Mask | None = None) -> Ensemble:
        return self.table.on_flows(self.trees(_TREES, is_used))

    def unseen_totals(self, benign: Matrix) -> Scores:
        """Each benign flow's total under a guard that was grown without it."""
        totals, fold = np.zeros(len(benign)), np.arange(len(benign)) % _FOLDS
        for number in range(_FOLDS if len(totals) >= _FOLDS else 0):
            totals[fold == number] = self.guard(fold != number).total(benign[fold == number])
        return totals


def _sample(attacks: Matrix, rng: np.random.Generator) -> tuple[Matrix, Scores]:
    """Some of the attacks, with shares that stand for them all."""
    weights = weights_by_kind(attacks, rng)
    chances = np.minimum(_MOST_ATTACKS * weights, 1)
    is_drawn = rng.random(len(attacks)) < chances
    return attacks[is_drawn], shares((weights / chances)[is_drawn])


def _every_disguise(
    benign: Matrix, attacks: Matrix, weights: Scores, moves: Moves, false_alarms: float
) -> list[Boxes]:
    """Each attack's bounds under one witness, since any one proves it: unturned, and turned.

    A few trees learn each witness alone. The easiest for an attack is that under which the
    fewest benign flows outscore it. Of equals, it is the one that is easiest for all the attacks.
    An attack that too many outscore even then is left out: it would only use up false alarms.
    """
    bounds = [moves.bounds(attacks, witness) for witness in range(len(moves.witnesses))]

    def boxes(of: Bounds, kept: Mask) -> Boxes:
        row = of.row[kept]
        return Boxes(of.low[kept], of.high[kept], weights[row] / np.bincount(row)[row])

    if len(bounds) == 1:
        return [Boxes(bounds[0].low, bounds[0].high, weights)]
    outscoring = np.zeros((len(bounds), len(attacks)))
    for worst, each in zip(outscoring, bounds, strict=True):
        for kept in ~each.is_turned, each.is_turned:
            found = _outscoring(benign[:_BENIGN_TO_CHOOSE], boxes(each, kept))
            np.maximum.at(worst, each.row[kept], found)
    is_hopeless = outscoring.min(axis=0) > _HOPELESS * false_alarms
    outscoring = outscoring.clip(_FEW_OUTSCORE)
    order = np.argsort(np.log(outscoring) @ weights, kind="stable")
    easiest = np.where(is_hopeless, -1, order[outscoring[order].argmin(axis=0)])
    return [
        _joined(
            [
                boxes(b, (easiest[b.row] == at) & (b.is_turned == turned))
                for at, b in enumerate(bounds)
            ]
        )
        for turned in (False, True)
    ]


def _outscoring(benign: Matrix, boxes: Boxes) -> Scores:
    """For each box, the share of benign flows that a few trees score at least as high."""
    if (lesson := _Lesson.of(benign, boxes)) is None:
        return np.ones(len(boxes.weights))
    table = lesson.table
    totals = lesson.trees(_TREES // 3).total(table.x)
    return 1 - np.sort(totals[~table.y]).searchsorted(totals[table.y]) / len(benign)


def _weaker_disguises(
    attacks: Matrix, weights: Scores, moves: Moves, rng: np.random.Generator
) -> Boxes:
    """Each attack under random moves, and its bounds under each group of headers alone."""
    moved = moves.apply(attacks, moves.draw(len(attacks), rng))
    # From these columns, a guard could only learn our own way of making the moves.
    is_open, anything = moves.unreliable_columns(attacks), np.float32(LARGEST_FLOAT)
    parts = [
        Boxes(np.where(is_open, -anything, moved), np.where(is_open, anything, moved), weights)
    ]
    attacker = moves.attacker
    for group in () if attacker.columns else _HEADERS:
        if only := tuple(sorted(group & attacker.moves)):
            weaker = replace(moves, attacker=attacker.model_copy(update={"only": only}))
            row, low, high = weaker.bounds(attacks)
            parts.append(Boxes(low, high, weights[row]))
    return _mixed(parts)


def _some_moved(benign: Matrix, moves: Moves, rng: np.random.Generator) -> Matrix:
    """The benign flows, with small moves made on some, so that a move is no sign of an attack."""
    mixed, some = benign.copy(), slice(None, None, _MOVED_EVERY)
    mixed[some] = moves.times(_SMALL_MOVES).apply(benign[some], moves.draw(len(benign[some]), rng))
    return mixed


def _joined(parts: Sequence[Boxes]) -> Boxes:
    return Boxes(*map(np.concatenate, zip(*parts, strict=True)))


def _mixed(parts: Sequence[Boxes]) -> Boxes:
    """All the boxes, with the weight of one part."""
    low, high, weights = _joined(parts)
    return Boxes(low, high, weights / len(parts))
