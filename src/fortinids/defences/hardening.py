"""Hardening a classifier against what a real attacker can do."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from pydantic import Field

from fortinids.attacks.evasion import attempt
from fortinids.attacks.evasion.disguise import MoveSearch
from fortinids.attacks.evasion.referee import NO_MOVES
from fortinids.attacks.moves import Moves
from fortinids.defences.base import Defence
from fortinids.defences.guards import grow_guards, weights_by_kind
from fortinids.defences.plan import Defender, Plan
from fortinids.detectors import DETECTORS
from fortinids.detectors.trees.classifier import TreeClassifier
from fortinids.errors import InputError
from fortinids.features.rows import Rows
from fortinids.internal.settings import Count, Size

_SMALL_MOVES, _SURE = 0.1, 0.9
_BENIGN_PER_ATTACK = 2  # Fewer, and the added attacks tilt the detector towards false alarms.


@dataclass(frozen=True, kw_only=True)
class Hardening(Defence):
    """Hardening against moves.

    A tree classifier is trained as it would be without, and gets `guards`: further trees that
    learn from bounds on every disguise of each attack. They add about the rate
    `false_alarms`, at most, and are what makes recall provable.

    Any other classifier, or one with `guards` off, learns from disguises instead, in three steps
    that the other options set. It is kept `blind` to the columns that the attacker sets at will,
    or that depend on how the moves are made: it could only learn our way of making them. It gets
    `copies` attacks under random moves, rare kinds too, and benign rows under small ones, so that
    a move is no sign of an attack. Then, for some `rounds`, it is attacked, and learns what got
    through. Half of the moves have `margin` times the budget.
    """

    guards: bool = True
    false_alarms: Annotated[float, Field(gt=0, lt=1)] = 0.005
    blind: bool = True
    copies: Annotated[int, Field(ge=0)] = 12_000
    rounds: Annotated[int, Field(ge=0, le=10)] = 3
    attacked: Count = 3000
    queries: Count = 40
    margin: Size = 5

    @property
    def title(self) -> str:
        return "Hardening"

    def defend(self, plan: Plan, defender: Defender) -> Plan:
        if (moves := defender.constraints.moves) is None:
            raise InputError(NO_MOVES)
        if plan.rows.y.all() or not plan.rows.y.any():
            return plan  # The fit will say that it needs both classes.
        if self.guards and issubclass(DETECTORS.find(defender.detector.name), TreeClassifier):
            rows = plan.rows.recorded
            guards = defender.context.seeded("guards", grow_guards, rows, moves, self.false_alarms)
            return replace(plan, guards=guards)
        if self.blind:
            unreliable = np.flatnonzero(moves.unreliable_columns(plan.rows.x)).tolist()
            plan = replace(plan, hidden_columns=plan.hidden_columns.union(unreliable))
        return plan.adding(defender.context.seeded("hardening", self._copies, plan, moves))

    def _copies(self, plan: Plan, moves: Moves, rng: np.random.Generator) -> Rows:
        rows = plan.rows.recorded
        attacks, benign = rows[rows.y], rows[~rows.y]
        chances = weights_by_kind(attacks.x, rng)

        def some_attacks(count: int) -> Rows:
            return attacks[rng.choice(len(attacks), count, p=chances)]

        def moved(chosen: Rows, times: float) -> Rows:
            x = moves.times(times).apply(chosen.x, moves.draw(len(chosen), rng))
            return Rows.synthetic(x, chosen.y)

        count = min(self.copies, 4 * len(attacks), len(rows)) // 2
        some_benign = benign[rng.integers(len(benign), size=_BENIGN_PER_ATTACK * 2 * count)]
        copies = moved(some_benign, _SMALL_MOVES)
        for times in (1, self.margin):
            copies += moved(some_attacks(count), times)
        for _ in range(self.rounds):
            target = plan.adding(copies).target()
            for times in (1, self.margin):
                chosen = some_attacks(min(self.attacked // 2, len(attacks)))
                search = MoveSearch(queries=self.queries, times=times)
                sent = attempt(search, target, chosen.x, chosen.y, rng)
                copies += Rows.synthetic(sent.x, chosen.y)[sent.changed & (sent.scores < _SURE)]
        return copies
