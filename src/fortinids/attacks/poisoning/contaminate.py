"""Attacks hidden in the "normal" traffic that an anomaly detector learns from."""

from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from fortinids.attacks.poisoning.base import FamilyNames, Poison, find_families, in_words, is_of
from fortinids.flows import Flows
from fortinids.internal.arrays import Indices
from fortinids.internal.settings import Count


@dataclass(frozen=True, kw_only=True)
class Contamination(Poison):
    """Attacks make up the share `rate` of the training rows (Nkashama et al., 2022).

    They are of all families, of a `family` or a list of them, or of the family of this `rank` in
    size. Where there are too few to reach the rate, benign rows are left out until they do.
    """

    needs_labels = False

    rate: Annotated[float, Field(ge=0, le=0.5)] = 0.05
    family: FamilyNames | None = None
    rank: Count | None = None

    @property
    def title(self) -> str:
        attacks = f"{in_words(self.family)} attacks" if self.family else "Attacks"
        return f"{attacks} planted as {100 * self.rate:g}% of the normal traffic"

    def resolved(self, flows: Flows) -> Self:
        if self.family is None and self.rank is None:
            return self
        return replace(self, family=find_families(flows, self.family, self.rank or 1), rank=None)

    def mix(self, flows: Flows, rng: np.random.Generator) -> Indices:
        """The rows that pass for normal. With one `rng`, a higher rate only adds attacks."""
        wanted = is_of(self.family, flows.family) if self.family else flows.is_attack
        pool, benign = (
            rng.permutation(np.flatnonzero(rows)) for rows in (wanted, ~flows.is_attack)
        )
        odds = self.rate / (1 - self.rate)
        if 0 < len(pool) < int(odds * len(benign)):
            benign = benign[: round(len(pool) / odds)]
        return np.sort(np.concatenate([benign, pool[: round(odds * len(benign))]]))
