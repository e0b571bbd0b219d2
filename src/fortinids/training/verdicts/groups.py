"""Review by group: one flow is checked, and its verdict stands for the flows nearest to it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from fortinids.defences.likeness import NEAR_COPY, Space
from fortinids.features.distances import nearest, squared_distance_blocks
from fortinids.flows import BENIGN, Flows
from fortinids.flows.review import GROUP_OF_ATTACKS, INFERRED
from fortinids.internal.arrays import Indices, Mask

MOST_GROUPS = 100
"""A longer review has room for a random sample, which needs no flow to stand for another."""

_SAMPLE_FLOWS, _CANDIDATES = 5000, 1000
_INFERRED_BENIGN, _INFERRED_LABELLED = 2000, 500
_CONFIDENCE, _UNLIKE_COPIES = 0.95, 0.02


def representatives(flows: Flows, count: int, rng: np.random.Generator) -> Indices:
    """Up to `count` flows, each added for how much nearer it brings the others to one of them.

    That is the greedy solution of k-medoids. A flow stands only for those with the same label.
    """
    sample = rng.permutation(len(flows))[:_SAMPLE_FLOWS]
    points, is_attack = Space.of([flows.features])(flows.features[sample]), flows.is_attack[sample]
    distinct = np.unique(np.column_stack([points, is_attack]), axis=0, return_index=True)[1]
    candidates = np.sort(distinct)[:_CANDIDATES]
    costs = np.concatenate(
        [part for _, part in squared_distance_blocks(points[candidates], points)]
    )
    left = np.full(len(points), 2 * costs.max() + 1)
    costs[is_attack[candidates, None] != is_attack] = np.inf
    chosen: list[int] = []
    for _ in range(min(count, len(candidates))):
        totals = np.minimum(costs, left).sum(axis=1)
        totals[chosen] = np.inf
        chosen.append(int(totals.argmin()))
        left = np.minimum(left, costs[chosen[-1]])
    return sample[candidates[chosen]]


@dataclass(frozen=True)
class Groups:
    """Which representative stands for each flow."""

    member_of: Indices
    """Its number, or -1 if there is none for flows of that label."""
    is_near_copy: Mask

    @classmethod
    def of(cls, flows: Flows, centres: pl.DataFrame, for_attacks: Mask) -> Self:
        """Give each flow to the nearest of the `centres` that stand for flows of its label."""
        space, is_attack = Space.of([flows.features]), flows.is_attack
        points, middles = space(flows.features), space(centres)
        found = np.full(len(flows), -1)
        for label in np.unique(for_attacks):
            own, rows = np.flatnonzero(for_attacks == label), is_attack == label
            found[rows] = own[nearest(points[rows], middles[own])]
        return cls(found, np.linalg.norm(points - middles[found], axis=1) <= NEAR_COPY)


@dataclass(frozen=True)
class Inferred:
    """What the verdicts on some groups imply."""

    sample: Flows
    """Flows drawn at random, each with its group's verdict, or without one its own label."""
    sure_attacks: Indices
    """The flows that are near copies of a representative that was found to be an attack."""
    contamination: float
    contamination_range: tuple[float, float]

    @classmethod
    def of(cls, review: Flows, flows: Flows, rng: np.random.Generator) -> Self:
        """Spread the verdicts of a `review`, in which a group that was left blank has no family."""
        for_attacks = (review.review_marks == GROUP_OF_ATTACKS).to_numpy() & flows.is_labelled
        groups = Groups.of(flows, review.features, for_attacks)
        verdict = review.family.extend_constant(None, 1).gather(groups.member_of)
        given = flows.called(BENIGN).family
        # A verdict that agrees with a flow's label leaves it its own family.
        is_changed = ((verdict == BENIGN) != (given == BENIGN)).fill_null(False)
        judged = replace(flows, family=verdict.zip_with(is_changed, given).alias("family"))
        is_attack = judged.is_attack

        benign = max(int((~is_attack).sum()), 1)
        share = _INFERRED_LABELLED / len(flows) if flows.is_labelled else _INFERRED_BENIGN / benign
        drawn = rng.permutation(len(flows))[: round(min(share, 0.5) * len(flows))]
        is_spare = is_attack[drawn] & (is_attack[drawn].cumsum() > _INFERRED_BENIGN)
        sample = judged[np.sort(drawn[~is_spare])].marked(INFERRED)
        is_open = verdict.is_null().to_numpy()
        sure = np.flatnonzero(is_attack & groups.is_near_copy & ~is_open)
        return cls(sample, sure, float(is_attack.mean()), _range(groups, is_attack, is_open))


def _range(groups: Groups, is_attack: Mask, is_open: Mask) -> tuple[float, float]:
    """Bounds on the share of attacks, as if each representative had been drawn from its group.

    All but a few near copies of a representative share its verdict. For the other flows the groups
    count as a sample of Kish's effective size, with the Clopper-Pearson interval. Those of a group
    without a verdict could be anything.
    """
    from scipy.special import betaincinv

    loose = ~groups.is_near_copy & ~is_open
    low, high = 0.0, 1.0
    if loose.any():
        weights = np.bincount(groups.member_of[loose]) / loose.sum()
        size, tail = 1 / np.square(weights).sum(), (1 - _CONFIDENCE) / 2
        attacks = size * is_attack[loose].mean()
        low = betaincinv(attacks, size - attacks + 1, tail) if attacks else 0
        high = betaincinv(attacks + 1, size - attacks, 1 - tail) if attacks < size else 1
    bad, good = ((side & ~loose & ~is_open).mean() for side in (is_attack, ~is_attack))
    least = (1 - _UNLIKE_COPIES) * bad + low * loose.mean()
    return float(least), float(bad + _UNLIKE_COPIES * good + high * loose.mean() + is_open.mean())
