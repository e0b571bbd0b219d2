"""Ways to harden that did not earn a place in the package, for `studies/hardening.toml`."""

from dataclasses import dataclass, replace

import numpy as np

from fortinids.attacks.proofs.prover import Prover
from fortinids.defences import Defence
from fortinids.detectors.trees.lightgbm import LightGBM, grow
from fortinids.features.rows import Rows


@dataclass(frozen=True, kw_only=True)
class OnlyFixedColumns(Defence):
    title = "Without any column that a move changes"

    def defend(self, plan, defender):
        moved = np.logical_or(*defender.constraints.moves.effects(plan.rows.x))
        return replace(plan, hidden_columns=plan.hidden_columns.union(np.flatnonzero(moved)))


@dataclass(kw_only=True, eq=False)
class MonotoneTrees(LightGBM):
    """LightGBM whose score only rises with the columns that have a direction of 1, or falls."""

    directions: tuple[int, ...] = ()

    def _fit(self, x, y):
        settings = {"lambda_l2": self.l2, "monotone_constraints": list(self.directions)}
        self.ensemble_ = grow(x, y, np.ones(len(x)), self.trees, settings)


@dataclass(frozen=True, kw_only=True)
class Monotone(Defence):
    """No move can lower the score: columns that move one way are constrained, the others hidden."""

    title = "Monotone constraints"

    def defend(self, plan, defender):
        raised, lowered = defender.constraints.moves.effects(plan.rows.x)
        hidden = plan.hidden_columns.union(np.flatnonzero(raised & lowered))
        directions = tuple((1 * raised - lowered).tolist())
        return replace(plan, hidden_columns=hidden, options=(("directions", directions),))


@dataclass(frozen=True, kw_only=True)
class CounterExamples(Defence):
    """Prove the training attacks, add the lowest point found for each that fails, and refit."""

    title = "Five rounds of the prover's counter-examples"

    def defend(self, plan, defender):
        attacks, rng = plan.rows.x[plan.rows.y], defender.context.rng("counter-examples")
        for _ in range(5):
            x = attacks[rng.permutation(len(attacks))[:3000]]
            row, low, high = defender.constraints.moves.bounds(x)
            found = Prover(plan.detector().as_trees()).search(low, high, 0.9, steps=200)
            points = x[row].clip(found.low, found.high)[found.is_unsafe].astype(np.float32)
            plan = plan.adding(Rows.synthetic(points, np.ones(len(points), bool)))
        return plan


@dataclass(kw_only=True, eq=False)
class GuardsAlone(LightGBM):
    """LightGBM whose own trees never alert, so that hardening leaves only the guards."""

    kind = "The guards alone"

    def _link(self, total):
        return np.zeros(len(total))
