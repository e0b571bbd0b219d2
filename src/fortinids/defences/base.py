"""What a defence is given, and what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np

from fortinids.arrays import Mask
from fortinids.attacks.evasion import Space
from fortinids.detectors import Detector
from fortinids.errors import InputError
from fortinids.parts import Choice
from fortinids.rows import Rows
from fortinids.workshop import Workshop

MIN_TRUSTED_PER_CLASS = 5


Fit = Callable[[Rows], Detector]


@dataclass(frozen=True)
class Plan:
    """What to train on, and how. Sanitisers change the first, and hardeners either."""

    rows: Rows
    fit: Fit

    def detector(self) -> Detector:
        return self.fit(self.rows)


@dataclass(frozen=True)
class Defender:
    """All that the defender knows. Which rows are poisoned, or how many, is not part of it."""

    detector: Choice
    learn_space: Callable[[], Space]
    workshop: Workshop

    @property
    def space(self) -> Space:
        return self.learn_space()

    def plan(self, rows: Rows) -> Plan:
        """The plan of one who does not defend."""
        return Plan(rows, partial(self.workshop.fit, self.detector))


@dataclass(frozen=True, kw_only=True)
class Defence(ABC):
    needs_labels: ClassVar[bool] = True

    @property
    @abstractmethod
    def title(self) -> str: ...

    def check(self, detector: type[Detector]) -> None:
        """Refuse, before any work, a detector that this defence cannot serve."""
        if detector.needs_labels != self.needs_labels:
            served = "classifiers" if self.needs_labels else "anomaly detectors"
            raise InputError(f"{self.title} defends {served}, and {detector.kind} is not one.")

    @abstractmethod
    def defend(self, plan: Plan, defender: Defender) -> Plan: ...


@dataclass(frozen=True, kw_only=True)
class Sanitiser(Defence):
    """A defence that drops the rows that the trusted rows speak against."""

    uses_detector: ClassVar[bool] = True
    """If not, one verdict on the rows serves every detector."""

    def defend(self, plan: Plan, defender: Defender) -> Plan:
        rows, workshop = plan.rows, defender.workshop
        benign, attacks = np.bincount(rows.y[rows.trusted], minlength=2)
        if min(benign, attacks) < MIN_TRUSTED_PER_CLASS:
            raise InputError(
                f"{self.title} needs at least {MIN_TRUSTED_PER_CLASS} trusted rows of each class, "
                f"and has {benign} benign and {attacks} attack rows. Give verified flows with "
                "--trusted, or in a study set trusted_rows."
            )
        keep = rows.trusted.copy()
        if not keep.all():
            keep[~rows.trusted] = workshop.remember(
                (self, self.uses_detector and defender.detector, rows.digest),
                lambda rng: self.keep(rows[~rows.trusted], rows[rows.trusted], defender, rng),
                purpose=self,
            )
        return replace(plan, rows=rows[keep])

    @abstractmethod
    def keep(
        self, candidates: Rows, trusted: Rows, defender: Defender, rng: np.random.Generator
    ) -> Mask: ...
