"""The base classes of poisons, and what a poison is given."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Protocol, Self

import numpy as np
import polars as pl

from fortinids.attacks.evasion import Constraints
from fortinids.attacks.moves import Moves
from fortinids.detectors import Detector
from fortinids.detectors.context import Context
from fortinids.errors import InputError
from fortinids.features.rows import Rows
from fortinids.flows import Flows
from fortinids.internal.arrays import LARGEST_FLOAT, Indices, Mask, Matrix, Scores
from fortinids.internal.settings import listed

FamilyNames = str | tuple[str, ...]
"""One attack family, or several that count as one."""


@dataclass(frozen=True)
class AttackerView:
    """The training rows that the attacker can reach, and what they know about them."""

    rows: Rows
    family: pl.Series
    is_number: Mask
    """Which columns are measurements, as against the values of a category."""
    is_controlled: Mask
    """Which columns the sender of a flow can change."""
    context: Context
    columns: tuple[str, ...] = ()
    """The name of each column of `rows.x`."""
    constraints: Constraints | None = None
    """How a flow can be changed and stay valid. Without them, a poison may write any values."""

    @property
    def moves(self) -> Moves | None:
        """The moves by which a poison must change a flow, so that its columns stay consistent.

        They split no flow on purpose, since one row stands for it.
        """
        if self.constraints is None or (moves := self.constraints.moves) is None:
            return None
        return replace(moves, attacker=moves.attacker.model_copy(update={"pieces": 1}))

    def allowed(self, x: Matrix, wanted: Matrix | Scores) -> Matrix:
        """Where no moves are known, the nearest to the `wanted` rows that the rows `x` can become.

        Only the columns that a sender controls change. Counts stay whole, and values in range.
        """
        values = wanted.clip(-LARGEST_FLOAT, LARGEST_FLOAT).astype(np.float32)
        if self.constraints is None:
            return values
        return self.constraints.box(x, LARGEST_FLOAT).project(values)


class Marking(Protocol):
    """Whatever puts a backdoor's trigger on rows."""

    def stamped(self, x: Matrix) -> Matrix: ...


class Trigger(NamedTuple):
    """The values that a backdoor puts in some columns."""

    columns: Indices
    values: Matrix

    def stamped(self, x: Matrix) -> Matrix:
        marked = x.copy()
        marked[:, self.columns] = self.values
        return marked


@dataclass(frozen=True, kw_only=True)
class Poison(ABC):
    """An attack on the training data. Its fields are its options."""

    needs_labels: ClassVar[bool]
    """Whether it attacks classifiers, or else anomaly detectors."""

    @property
    @abstractmethod
    def title(self) -> str:
        """What the attacker does, in plain words."""

    def resolved(self, flows: Flows) -> Self:
        """This poison as it applies to these flows. If it cannot, it refuses before any trial."""
        return self

    def check(self, detector: type[Detector]) -> None:
        """Refuse, before any work, a detector that this poison cannot attack."""
        if detector.needs_labels != self.needs_labels:
            kind, other = (
                ("a classifier", "flip")
                if detector.needs_labels
                else ("an anomaly detector", "contaminate")
            )
            raise InputError(f"{detector.kind} is {kind}. Poison it with '{other}', for example.")


@dataclass(frozen=True, kw_only=True)
class Tampering(Poison):
    """A poison that changes labelled rows."""

    needs_labels = True

    def trigger(self, view: AttackerView) -> Marking | None:
        """What the attacker will put on their attacks, if the poison plants a backdoor."""
        return None

    @abstractmethod
    def tamper(self, view: AttackerView, rng: np.random.Generator) -> Rows:
        """The rows as the attacker leaves them, in their order, and then any that are added."""


def find_families(flows: Flows, names: FamilyNames | None, rank: int) -> FamilyNames:
    """The families as the flows spell them. Without `names`, the one of this `rank` in size."""
    if names is None or isinstance(names, str):
        return flows.find_family(names, rank)
    if not names:
        raise InputError("The list of families is empty. Name at least one, or leave it out.")
    return tuple(flows.find_family(name) for name in names)


def is_of(names: FamilyNames | None, family: pl.Series) -> Mask:
    """Which rows are of one of the named families."""
    return family.is_in(listed(names or ())).to_numpy()


def in_words(names: FamilyNames | None) -> str:
    """The families as a title names them."""
    return " and ".join(listed(names or ()))
