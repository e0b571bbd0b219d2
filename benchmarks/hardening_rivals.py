"""Ways to harden that did not earn a place in the package, for `studies/hardening.toml`."""

from dataclasses import dataclass, replace

import numpy as np

from fortinids.defences import Defence
from fortinids.detectors.trees.lightgbm import LightGBM, grow


@dataclass(frozen=True, kw_only=True)
class OnlyFixedColumns(Defence):
    title = "Without any column that a move changes"

    def defend(self, plan, defender):
        moved = np.logical_or(*defender.space.moves.effects(plan.rows.x))
        return replace(plan, rows=replace(plan.rows, x=plan.rows.x * ~moved))


@dataclass(frozen=True, kw_only=True)
class Monotone(Defence):
    """No move can lower the score: columns that move one way are constrained, the others unused."""

    title = "Monotone constraints"

    def defend(self, plan, defender):
        raised, lowered = defender.space.moves.effects(plan.rows.x)
        settings = {"lambda_l2": 1, "monotone_constraints": (1 * raised - lowered).tolist()}

        def fit(rows):
            trees = grow(rows.x * ~(raised & lowered), rows.y, np.ones(len(rows)), 100, settings)
            return LightGBM().restore(vars(trees), rows.x.shape[1])

        return replace(plan, fit=fit)
