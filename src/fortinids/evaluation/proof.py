"""What is known for certain of each attack flow: it is proved caught, evaded, or undecided."""

from dataclasses import dataclass, field
from typing import Self

import polars as pl

from fortinids.attacks.evasion import Attempt
from fortinids.attacks.proofs.flows import FlowProver
from fortinids.errors import FortiNIDSError
from fortinids.evaluation.metrics import ByFamily, FamilyRecall, recall_by_family, share
from fortinids.internal.arrays import Mask


@dataclass(frozen=True)
class Proof(ByFamily):
    """The verdicts on some attack flows, in their order."""

    prover: FlowProver = field(repr=False)
    is_proved: Mask
    """Every disguise within the budget raises an alert."""
    is_evaded: Mask
    """The flow got through, as it is or in a disguise that the referee has checked."""
    families: dict[str, FamilyRecall]
    """The proved recall of each."""
    equal_to_benign: dict[str, int] = field(default_factory=dict)
    """For each family that has any, the flows that a disguise makes equal to a benign flow."""

    @classmethod
    def of(cls, prover: FlowProver, family: pl.Series, is_proved: Mask, worst: Attempt) -> Self:
        is_evaded = worst.scores <= prover.threshold
        if (is_proved & is_evaded).any():
            raise FortiNIDSError(
                "A disguise got past a flow that was proved caught, so no figure is given. This "
                "is a fault in FortiNIDS: please report it, with the model and the flows."
            )
        return cls(prover, is_proved, is_evaded, recall_by_family(family, is_proved))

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
