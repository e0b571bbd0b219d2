"""Hiding one attack family among the benign rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fortinids.attacks.poisoning.base import (
    AttackerView,
    FamilyNames,
    Tampering,
    find_families,
    in_words,
    is_of,
)
from fortinids.features.rows import Rows
from fortinids.flows import Flows
from fortinids.internal.settings import Count, Share


@dataclass(frozen=True, kw_only=True)
class FlipFamily(Tampering):
    """Label a `share` of a `family`, or of a list of them, benign. Or go by `rank` in size."""

    family: FamilyNames | None = None
    rank: Count = 1
    share: Share = 1.0

    @property
    def title(self) -> str:
        amount = "All" if self.share == 1 else f"{100 * self.share:g}% of"
        return f"{amount} {in_words(self.family)} attacks labelled benign"

    def resolved(self, flows: Flows) -> Self:
        return replace(self, family=find_families(flows, self.family, self.rank), rank=1)

    def tamper(self, view: AttackerView, rng: np.random.Generator) -> Rows:
        members = rng.permutation(np.flatnonzero(is_of(self.family, view.family)))
        y = view.rows.y.copy()
        y[members[: round(self.share * len(members))]] = False
        return replace(view.rows, y=y)
