"""The base classes of defences."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
import polars as pl

from fortinids.defences.plan import Defender, Plan
from fortinids.detectors import DEFAULT_ANOMALY_DETECTOR, DEFAULT_CLASSIFIER, Detector
from fortinids.errors import InputError
from fortinids.features.rows import Rows
from fortinids.internal.arrays import Mask, Scores
from fortinids.internal.registry import Choice

FEWEST_TRUSTED, FEWEST_TRUSTED_PER_CLASS = 20, 5


@dataclass(frozen=True, kw_only=True)
class Defence(ABC):
    """A step of a recipe, which amends the training plan. Its fields are its options."""

    needs_labels: ClassVar[bool] = True
    """Whether it defends classifiers, or else anomaly detectors."""

    @property
    @abstractmethod
    def title(self) -> str: ...

    @property
    def runs_first(self) -> bool:
        """Whether it precedes the defences that add rows, wherever the recipe lists it."""
        return False

    def check(self, detector: type[Detector]) -> None:
        """Refuse, before any work, a detector that this defence cannot serve."""
        if detector.needs_labels != self.needs_labels:
            served = "classifiers" if self.needs_labels else "anomaly detectors"
            raise InputError(f"{self.title} defends {served}, and {detector.kind} is not one.")

    @abstractmethod
    def defend(self, plan: Plan, defender: Defender) -> Plan:
        """The `plan` with this defence added."""


@dataclass(frozen=True)
class Verdict:
    """What a sanitiser makes of each row. Trusted rows stay as they are, whatever it says."""

    doubt: Scores
    """How likely a row is to be poison, from 0 to 1."""
    reasons: pl.Series
    """Why a row cannot stay as it is, or null if it can."""
    relabelled: Mask
    """Of those, the rows that stay under the other label."""
    contamination: float | None = None
    """The estimated share of attacks in normal traffic."""
    contamination_range: tuple[float, float] | None = None
    """The least and the most that the share can be."""
    attacks: Mask | None = None
    """In normal traffic, the rows from which the detector is to learn what attacks are like."""

    @classmethod
    def of(cls, doubt: Scores, reasons: Mapping[str, Mask], relabelled: Mask | None = None) -> Self:
        """A verdict from a mask of rows for each reason. A row gets the first that applies."""
        first = np.vstack([*reasons.values(), np.ones(len(doubt), bool)]).argmax(axis=0)
        words = pl.Series([*reasons, None], dtype=pl.String).gather(first)
        return cls(doubt, words, np.zeros(len(doubt), bool) if relabelled is None else relabelled)


@dataclass(frozen=True, kw_only=True)
class Sanitiser(Defence):
    """A defence that drops or relabels rows."""

    uses_detector: ClassVar[bool] = True
    """If not, `judge` is given the default detector, and its verdict serves all of them."""

    @property
    def runs_first(self) -> bool:
        """Run later, it would drop a hardener's copies, and leave those made from poison."""
        return True

    def defend(self, plan: Plan, defender: Defender) -> Plan:
        rows, verdict = plan.rows, self.verdict(plan.rows, defender)
        relabelled = verdict.relabelled & ~rows.trusted
        stays = verdict.reasons.is_null().to_numpy() | relabelled | rows.trusted
        plan = replace(plan, rows=replace(rows, y=rows.y ^ relabelled)[stays])
        if verdict.contamination is not None and verdict.contamination >= (plan.contamination or 0):
            share, ends = verdict.contamination, verdict.contamination_range
            plan = replace(plan, contamination=share, contamination_range=ends)
        return plan if verdict.attacks is None else plan.knowing(rows[verdict.attacks])

    def verdict(self, rows: Rows, defender: Defender) -> Verdict:
        """The result of `judge`, seeded and cached."""
        if not self.uses_detector:
            default = DEFAULT_CLASSIFIER if self.needs_labels else DEFAULT_ANOMALY_DETECTOR
            defender = replace(defender, detector=Choice(name=default))
        found = defender.context.seeded(self, self.judge, rows, defender)
        if not isinstance(found, Verdict) or len(found.doubt) != len(rows):
            raise InputError(
                f"{type(self).__name__}.judge must give a Verdict on each of its {len(rows):,} "
                "rows. Return Verdict.of(doubt, {reason: mask})."
            )
        return found

    @abstractmethod
    def judge(self, rows: Rows, defender: Defender, rng: np.random.Generator) -> Verdict:
        """Which of the `rows` to drop or relabel, and why."""
