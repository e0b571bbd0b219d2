"""Hiding one attack family among the benign rows."""

from dataclasses import dataclass, replace

import numpy as np

from fortinids.attacks.poisoning.base import Opening, Poison
from fortinids.flows import Flows, find_family
from fortinids.parts import Share
from fortinids.rows import Rows


@dataclass(frozen=True, kw_only=True)
class FlipFamily(Poison):
    """Label a `share` of one family's rows benign. Without a `family`, take the commonest."""

    family: str | None = None
    share: Share = 1.0

    @property
    def title(self) -> str:
        family = f"{self.family} attacks" if self.family else "the commonest attack family"
        amount = "All" if self.share == 1 else f"{self.share:.0%}"
        return f"{amount} of {family} labelled benign"

    def check(self, flows: Flows) -> None:
        find_family(self.family, flows.family, flows.schema.dialect)

    def tamper(self, opening: Opening, rng: np.random.Generator) -> Rows:
        family = find_family(self.family, opening.family, opening.dialect)
        members = rng.permutation(np.flatnonzero((opening.family == family).to_numpy()))
        y = opening.rows.y.copy()
        y[members[: round(self.share * len(members))]] = False
        return replace(opening.rows, y=y)
