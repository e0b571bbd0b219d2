"""What a defence knows, and the training plan that it amends."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Self, cast

import numpy as np

from fortinids.attacks.evasion import Constraints, Target, ThreatModel
from fortinids.defences.known_attacks import trees_for
from fortinids.detectors import DETECTORS, AnomalyDetector, Classifier, Detector
from fortinids.detectors.context import Context
from fortinids.detectors.robust_neighbours import RobustNeighbours
from fortinids.detectors.trees.classifier import TreeClassifier
from fortinids.detectors.trees.ensemble import Ensemble
from fortinids.features.encoder import Encoder
from fortinids.features.rows import Rows
from fortinids.flows import Schema
from fortinids.internal.arrays import Indices, Mask, Matrix
from fortinids.internal.registry import Choice

_CLEARED_SHARE, _ALL_CLEARED_SHARE = 0.005, 0.1


@dataclass(frozen=True)
class Defender:
    """All that the defender knows. Which rows are poisoned, or how many, is not part of it."""

    detector: Choice
    rows: Rows
    """The training rows before any defence, and then the trusted ones."""
    encoder: Encoder
    schema: Schema
    threat: ThreatModel
    context: Context
    screened_out: Indices = field(default_factory=lambda: np.arange(0))
    """The origins of the rows that the recipe's screens keep the detector from learning."""

    @property
    def columns(self) -> tuple[str, ...]:
        """The name of each column of `rows.x`."""
        return self.encoder.names

    @property
    def constraints(self) -> Constraints:
        """What the defender expects an attacker to be able to change."""
        learn = Constraints.learn
        return self.context.cache.call(learn, self.rows, self.encoder, self.schema, self.threat)

    def plan(self, rows: Rows) -> "Plan":
        """The plan to fit the detector on `rows`, with no defence."""
        return Plan(self, rows)


@dataclass(frozen=True)
class Plan:
    """What to train on, and how.

    It is plain data. Each defence adds to the fields that concern it, and `detector` honours all
    of them, so no defence can undo another.
    """

    defender: Defender
    rows: Rows
    options: tuple[tuple[str, Any], ...] = ()
    """Options of the detector, which overrule those of the recipe."""
    hidden_columns: frozenset[int] = frozenset()
    """Columns that the detector must not use."""
    guards: tuple[Ensemble, ...] = ()
    """For a tree classifier, further trees that also raise alerts."""
    adversarial_rounds: tuple[float, ...] = ()
    """For a network, the `eps` of each further round of training under attack."""
    attacks: Rows | None = None
    """Presumed attacks. An anomaly detector learns their like, and that of any among `rows`."""
    cleared: Rows | None = None
    """Odd flows that a person has cleared, and that an anomaly detector must take for normal."""
    contamination: float | None = None
    """The share of attacks that a sanitiser estimates the normal traffic to have had."""
    contamination_range: tuple[float, float] | None = None
    """The least and the most that the share can be."""

    def adding(self, rows: Rows) -> Self:
        """This plan with more rows to train on."""
        return replace(self, rows=self.rows + rows)

    def knowing(self, attacks: Rows) -> Self:
        """This plan with more examples of attacks."""
        return replace(self, attacks=self.attacks + attacks if self.attacks else attacks)

    def detector(self) -> Detector:
        """The detector that this plan gives. It is cached and shared, so do not change it."""
        context = self.defender.context
        if self.adversarial_rounds:
            return context.seeded(("round", len(self.adversarial_rounds) - 1), self._last_round)
        detector = self._fit(self.rows)
        if self.guards:
            return cast(TreeClassifier, detector).guarded(self.guards)
        if not isinstance(detector, AnomalyDetector):
            return detector
        if not (attacks := self.knowing(self.rows[self.rows.y]).attacks):
            return detector
        return detector.knowing(context.seeded("known attacks", self._trees_for, attacks))

    def target(self) -> Target:
        """The plan's detector, for the defender to attack."""
        defender = self.defender
        return Target(self.detector(), defender.constraints, self.rows.recorded, defender.context)

    def _fit(self, rows: Rows) -> Detector:
        defender, choice = self.defender, self.defender.detector
        options = {"name": choice.name, **dict(choice.options), **dict(self.options)}
        if self.cleared and not issubclass(DETECTORS.find(choice.name), RobustNeighbours):
            rows += _often_enough(self.cleared, len(rows))
        rows = replace(rows, x=self._hide(rows.x)) if self.hidden_columns else rows
        detector = defender.context.fit(DETECTORS.choose(options), rows, defender.columns)
        if self.cleared and isinstance(detector, RobustNeighbours):
            # Copies would change what it takes for a crowd, and with that the score of every flow.
            detector = detector.clearing(self._hide(self.cleared.x))
        if self.hidden_columns and isinstance(detector, AnomalyDetector):
            return detector.ignoring(self._is_hidden)
        return detector

    def _trees_for(self, attacks: Rows, rng: np.random.Generator) -> Ensemble:
        normal = self.rows[~self.rows.y]
        attacks, normal = (replace(rows, x=self._hide(rows.x)) for rows in (attacks, normal))
        return trees_for(attacks, normal, self._fit, rng)

    def _last_round(self, rng: np.random.Generator) -> Detector:
        *earlier, eps = self.adversarial_rounds
        network = cast(Classifier, replace(self, adversarial_rounds=tuple(earlier)).detector())
        x, y, constraints = self.rows.x, self.rows.y, self.defender.constraints
        box, attackable = constraints.box(x, eps), constraints.attackable(y)[:, None]
        low, high = np.where(attackable, box.low, x), np.where(attackable, box.high, x)
        return network.hardened(self._hide(x), y, self._hide(low), self._hide(high), rng)

    def _hide(self, x: Matrix) -> Matrix:
        """No classifier makes use of a column that was constant in its training."""
        return np.where(self._is_hidden, np.float32(0), x)

    @property
    def _is_hidden(self) -> Mask:
        return np.isin(np.arange(self.rows.x.shape[1]), [*self.hidden_columns])


def _often_enough(cleared: Rows, among: int) -> Rows:
    """So many copies that a detector which samples `among` its rows will learn them."""
    share = min(_CLEARED_SHARE, _ALL_CLEARED_SHARE / len(cleared))
    return cleared[np.arange(len(cleared)).repeat(math.ceil(share * among))]
