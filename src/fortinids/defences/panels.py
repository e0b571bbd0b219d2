"""How far each flow is from what the other hosts send.

The senders are dealt at random into five panels, and each panel offers a sample of its flows. A
flow's distance is the median of its distances to the five. A sender sits in one panel whatever it
sends, so one or two senders cannot shorten that distance for their own flows.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fortinids.defences.likeness import NEAR_COPY, SAME_KIND, Space, leaders, places_in_group
from fortinids.defences.senders import MANY, forgeable_stretch, senders
from fortinids.features.distances import nearest_distance
from fortinids.flows import Flows
from fortinids.internal.arrays import Indices, Matrix, Scores
from fortinids.internal.cores import in_threads

FEWEST_FLOWS = 1000
"""How many flows are needed beside the busiest sender's, to tell what the others send."""

_PANELS, _PANEL_FLOWS, _BLOCK_ROWS = 5, 512, 4096
_CROWD = 100
"""Among fewer senders each may have its own job, as in a factory, so they must be seen to agree."""


@dataclass(frozen=True)
class Panels:
    """The sender of each flow, and the points that each panel offers."""

    senders: Indices
    space: Space
    offers: list[Matrix]

    @classmethod
    def of(cls, flows: Flows, rng: np.random.Generator) -> Self | None:
        """The panels, or None if the flows have too few senders that are alike.

        Each sender has one vote in that, so none can turn the comparison off by sending a lot.
        """
        sender = senders(flows.connections)
        counts = np.bincount(sender)[1:]
        if len(counts) < MANY or counts.sum() - counts.max() < FEWEST_FLOWS:
            return None
        panel = (rng.permutation(len(counts) + 1) % _PANELS)[sender]
        # A flood may forge sources for every panel. But a short one is heard in two at most.
        stretch = forgeable_stretch(flows.connections)
        heard = np.flatnonzero((sender > 0) & ((stretch < 0) | (stretch % _PANELS == panel)))
        # Every sender offers one flow before any offers a second.
        order = rng.permutation(heard)
        order = order[np.argsort(places_in_group(sender, order)[order], kind="stable")]
        offers = [flows.features[order[panel[order] == p][:_PANEL_FLOWS]] for p in range(_PANELS)]
        if not all(map(len, offers)):
            return None
        space = Space.of(offers, len(flows))
        # Most offers are near copies of others, and would only slow the search.
        thinned = [points[leaders(points, NEAR_COPY, len(points))] for points in map(space, offers)]
        panels = cls(sender, space, thinned)
        if len(counts) >= _CROWD:
            return panels
        one_each = space(flows.features[order[np.unique(sender[order], return_index=True)[1]]])
        return panels if np.median(panels.distances(one_each)) < SAME_KIND else None

    def distances(self, points: Matrix) -> Scores:
        """How far each point is from the offers of most panels."""
        found = np.zeros(len(points))

        def measure(rows: slice) -> None:
            each = [nearest_distance(points[rows], offer) for offer in self.offers]
            found[rows] = np.median(each, axis=0)

        in_threads(measure, len(points), _BLOCK_ROWS)
        return found
