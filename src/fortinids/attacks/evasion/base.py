"""The base classes of evasions, and the target that they are given."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fortinids.attacks.evasion.constraints import Box, Constraints
from fortinids.detectors import Detector
from fortinids.detectors.context import Context
from fortinids.features.rows import Rows
from fortinids.internal.arrays import Mask, Matrix
from fortinids.internal.settings import Size


@dataclass(frozen=True)
class Target:
    """The detector under attack, and what the attacker has to work with."""

    detector: Detector
    constraints: Constraints
    rows: Rows
    """The attacker's own flows, on which to train a surrogate."""
    context: Context

    @property
    def threshold(self) -> float:
        return self.detector.threshold_

    @property
    def columns(self) -> tuple[str, ...]:
        """The name of each column of the rows that the detector scores."""
        return tuple(self.detector.feature_names_in_)


@dataclass(frozen=True, kw_only=True)
class Evasion(ABC):
    """An attack on a trained detector. Its fields are its options."""

    method: ClassVar[str]
    needs_gradient: ClassVar[bool] = False
    is_control: ClassVar[bool] = False

    @property
    def title(self) -> str:
        return self.method

    @abstractmethod
    def control(self) -> dict[str, object]:
        """The name and options of the evasion that spends the same budget blindly."""


@dataclass(frozen=True, kw_only=True)
class Perturbation(Evasion):
    """An evasion that changes each column by up to `eps` of its standard deviation in training."""

    eps: Size = 0.1

    def control(self) -> dict[str, object]:
        return {"name": "noise", "eps": self.eps}

    @abstractmethod
    def propose(
        self, target: Target, x: Matrix, y: Mask, box: Box, rng: np.random.Generator
    ) -> Matrix:
        """Rows that the target may take for the opposite of `y`. The referee judges them."""
