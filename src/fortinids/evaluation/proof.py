"""What is known for certain of each attack flow: it is proved caught, evaded, or undecided."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from fortinids.attacks.proofs.flows import FlowProver
from fortinids.attacks.proofs.twins import has_twin
from fortinids.errors import FortiNIDSError
from fortinids.evaluation.metrics import ByFamily, FamilyRecall, recall_by_family, share
from fortinids.internal.arrays import Mask, Matrix


@dataclass
class Proof(ByFamily):
    """The verdicts on some attack flows, in their order."""

    prover: FlowProver = field(repr=False)
    family: pl.Series = field(repr=False)
    is_proved: Mask
    """Every disguise within the budget raises an alert."""
    is_evaded: Mask
    """The flow got through, as it is or in a disguise that the referee has checked."""
    benign: Matrix = field(repr=False)
    """Encoded benign flows, which a disguised attack might equal."""
    families: dict[str, FamilyRecall] = field(init=False)
    """The proved recall of each."""

    def __post_init__(self) -> None:
        if (self.is_proved & self.is_evaded).any():
            raise FortiNIDSError(
                "A disguise got past a flow that was proved caught, so no figure is given. This "
                "is a fault in FortiNIDS: please report it, with the model and the flows."
            )
        self.families = recall_by_family(self.family, self.is_proved)

    @cached_property
    def equal_to_benign(self) -> dict[str, int]:
        """By family, how many unproved flows a disguise was found to make equal to a benign one."""
        rows = np.flatnonzero(~self.is_proved)
        is_equal = has_twin(self.prover.moves, self.prover.x[rows], self.benign)
        return dict(Counter(self.family.gather(rows[is_equal])))

    @property
    def recall(self) -> float | None:
        return share(self.is_proved)

    @property
    def proved(self) -> int:
        return int(self.is_proved.sum())

    @property
    def evaded(self) -> int:
        return int(self.is_evaded.sum())

    @property
    def undecided(self) -> int:
        return len(self.is_proved) - self.proved - self.evaded

    @property
    def assumptions(self) -> list[str]:
        """What the proof takes for granted, in sentences."""
        return list(self.prover.moves.assumptions)
