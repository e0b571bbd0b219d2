"""What a defence knows, and the training plan that it amends."""

from dataclasses import dataclass, field, replace
from typing import Any, Self, cast

import numpy as np

from fortinids.attacks.evasion import Constraints, Target, ThreatModel
from fortinids.detectors import DETECTORS, AnomalyDetector, Classifier, Detector
from fortinids.detectors.context import Context
from fortinids.detectors.trees.classifier import TreeClassifier
from fortinids.detectors.trees.ensemble import Ensemble
from fortinids.features.encoder import Encoder
from fortinids.features.rows import Rows
from fortinids.flows import Schema
from fortinids.internal.arrays import Indices, Matrix
from fortinids.internal.registry import Choice

_BOOST_SCALE_ROWS = 4000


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
    boosts: tuple[Ensemble, ...] = ()
    """For an anomaly detector, trees whose totals are added to its score."""
    contamination: float | None = None
    """The share of attacks that a sanitiser estimates the normal traffic to have had."""

    def adding(self, rows: Rows) -> Self:
        """This plan with more rows to train on."""
        return replace(self, rows=self.rows + rows)

    def detector(self) -> Detector:
        """The detector that this plan gives. It is cached and shared, so do not change it."""
        context, choice = self.defender.context, self.defender.detector
        if self.adversarial_rounds:
            return context.seeded(("round", len(self.adversarial_rounds) - 1), self._last_round)
        options = {"name": choice.name, **dict(choice.options), **dict(self.options)}
        rows = replace(self.rows, x=self._hide(self.rows.x)) if self.hidden_columns else self.rows
        detector = context.fit(DETECTORS.choose(options), rows, self.defender.columns)
        if self.guards:
            return cast(TreeClassifier, detector).guarded(self.guards)
        if not self.boosts:
            return detector
        trees = Ensemble.weighted([(boost, 1) for boost in self.boosts])
        sample = rows.x[:: len(rows) // _BOOST_SCALE_ROWS + 1]
        return cast(AnomalyDetector, detector).boosted(trees, sample)

    def target(self) -> Target:
        """The plan's detector, for the defender to attack."""
        defender = self.defender
        return Target(self.detector(), defender.constraints, self.rows.recorded, defender.context)

    def _last_round(self, rng: np.random.Generator) -> Detector:
        *earlier, eps = self.adversarial_rounds
        network = cast(Classifier, replace(self, adversarial_rounds=tuple(earlier)).detector())
        x, y, constraints = self.rows.x, self.rows.y, self.defender.constraints
        box, attackable = constraints.box(x, eps), constraints.attackable(y)[:, None]
        low, high = np.where(attackable, box.low, x), np.where(attackable, box.high, x)
        return network.hardened(self._hide(x), y, self._hide(low), self._hide(high), rng)

    def _hide(self, x: Matrix) -> Matrix:
        """No classifier makes use of a column that was constant in its training."""
        return np.where(np.isin(np.arange(x.shape[1]), [*self.hidden_columns]), np.float32(0), x)
