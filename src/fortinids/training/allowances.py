"""How many suspect flows one sender, or one kind of flow, may bring into training.

Every network has odd flows. If none reached the calibration rows the threshold would be too low,
and would sink further at each retraining. So each group has an allowance there.
"""

from dataclasses import dataclass

import numpy as np

from fortinids.defences.likeness import SAME, places_in_group
from fortinids.internal.arrays import Indices, Mask, Scores

_SHARES, _LEAST_ALLOWED = 8, 5
"""A group may use up one of so many shares of the false-alarm rate."""
_SUSPECT_RATES = 3
"""The most distant flows are suspect, up to this many times the false-alarm rate."""
_OLD_ALERT_RATES = 1.25
"""The previous model's alerts have this many times the rate, in all, among the calibration rows."""
_STRAY_SHARE, _STRAY_FLOWS = 3e-4, 3
"""So few distant flows of one sender are learnt, since they seldom land in a detector's sample."""
_WITNESSES = 5
"""A kind of flow is merely rare, and no one's doing, if it has strays of so many senders."""


@dataclass(frozen=True)
class Allowances:
    """The sender and the kind of each flow, or 0 where it has none, and the false-alarm rate."""

    sender: Indices
    kind: Indices
    rate: float

    def allowance(self, suspect: Mask) -> int:
        """It follows the number of ordinary flows, so that a flood of suspects cannot raise it."""
        return max(round(self.rate * (~suspect).sum() / _SHARES), _LEAST_ALLOWED)

    def radius(self, distances: Scores) -> float:
        """The distance beyond which a flow is suspect. Each group counts up to its allowance."""
        order = np.flatnonzero(distances > SAME)
        order = order[np.argsort(-distances[order], kind="stable")]
        places, radius = self._places(order)[order], np.inf
        for _ in range(3):  # A flood inflates the first count of ordinary flows.
            suspect = distances > radius
            counted = distances[order[places < self.allowance(suspect)]]
            rank = int(_SUSPECT_RATES * self.rate * (~suspect).sum())
            radius = counted[rank] if rank < len(counted) else SAME
        return float(radius)

    def groups_over(self, most: float, suspect: Mask) -> Indices:
        """For a suspect flow, its sender if that has too many, or else minus its kind, or 0."""
        by_sender = np.where(_sizes(self.sender, suspect) > most, self.sender, 0)
        by_kind = np.where(_sizes(self.kind, suspect & (by_sender == 0)) > most, -self.kind, 0)
        return by_sender + by_kind

    def over_whole_rate(self, suspect: Mask) -> Mask:
        """The suspect flows of groups that would use up all the false alarms by themselves."""
        most = max(self.rate * (~suspect).sum(), _LEAST_ALLOWED)
        return np.not_equal(self.groups_over(most, suspect), 0)

    def uncalibrated(self, suspect: Mask, flagged: Mask, order: Indices) -> Mask:
        """The suspect flows that have no say in the threshold. The first in `order` have one."""
        found = (self._places(order) >= self.allowance(suspect)) | self.over_whole_rate(suspect)
        # However many senders and kinds they have, old alerts can lift the threshold only a little.
        most = round(_OLD_ALERT_RATES * self.rate * (~suspect).sum())
        found[order[(flagged & ~found)[order]][most:]] = True
        return found

    def strays(self, distant: Mask, order: Indices) -> Mask:
        """The first few distant flows of each sender, of kinds that it sent only a few of."""
        few = max(_STRAY_SHARE * (~distant).sum(), _STRAY_FLOWS)
        both = self.sender * (self.kind.max() + 1) + self.kind
        sizes = _sizes(np.unique(both, return_inverse=True)[1] + 1, distant)
        return (sizes <= few) & (places_in_group(self.sender, order) < few)

    def scattered(self, distant: Mask, stretch: Indices, order: Indices) -> Mask:
        """The distant flows of kinds that many senders send now and then, such as failed calls.

        Unless the detector learns them, they lift its threshold above real attacks. A flood can
        forge its senders, so a kind does not count in a `stretch` of time that has much of it.
        """
        when = np.where(stretch < 0, 0, self.kind * (stretch.max() + 1) + stretch + 1)
        found = self.strays(distant, order) & (_sizes(when, distant) <= self.allowance(distant))
        senders = self.sender.max() + 1
        kinds = np.unique(self.kind[found] * senders + self.sender[found]) // senders
        witnesses = np.bincount(kinds, minlength=self.kind.max() + 1)
        return found & (self.kind > 0) & (witnesses[self.kind] >= _WITNESSES)

    def _places(self, order: Indices) -> Indices:
        """How many flows of its sender, or of its kind, come before each in this `order`."""
        places: Indices = np.maximum(*(places_in_group(g, order) for g in (self.sender, self.kind)))
        return places


def _sizes(groups: Indices, among: Mask) -> Indices:
    """For each row `among` some, how many of those are in its group."""
    sizes = np.bincount(groups[among], minlength=groups.max() + 1)
    return np.where(among & (groups > 0), sizes[groups], 0)
