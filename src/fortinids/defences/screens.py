"""The defences that hold flows back for who sent them, or for what the last model made of them.

They need the flows' hosts, and must act before the encoder and the calibration rows are chosen.
So `training.screening` finds their flows first, and `defend` only leaves those out.
"""

from dataclasses import dataclass, replace

import numpy as np

from fortinids.defences.base import Defence
from fortinids.defences.plan import Defender, Plan
from fortinids.detectors import Detector


@dataclass(frozen=True, kw_only=True)
class Screen(Defence):
    """A defence whose flows are chosen before any is encoded."""

    @property
    def runs_first(self) -> bool:
        return True

    def defend(self, plan: Plan, defender: Defender) -> Plan:
        return replace(plan, rows=plan.rows[~np.isin(plan.rows.origin, defender.screened_out)])


@dataclass(frozen=True, kw_only=True)
class HostLimit(Screen):
    """A defence that holds back traffic of a kind that the other hosts do not send."""

    needs_labels = False

    @property
    def title(self) -> str:
        return "Host limit"


@dataclass(frozen=True, kw_only=True)
class HoldBack(Screen):
    """A defence that holds back what the previous model alerts on."""

    needs_labels = False

    @property
    def title(self) -> str:
        return "Holding back the last model's alerts"

    def check(self, detector: type[Detector]) -> None:
        """It serves classifiers too."""
