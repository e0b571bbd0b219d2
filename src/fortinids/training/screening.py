"""Screening: deciding, before anything is learnt, which training flows may shape the model.

A flow is suspect if the other hosts send nothing like it, or if the previous model alerts on it.
Every network has such flows. If none reached the calibration rows the threshold would be too low,
and would sink further at each retraining. So each sender, and each kind of flow, has an allowance
there. What exceeds it is held back.
"""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from fortinids.defences import DEFENCES
from fortinids.defences.likeness import SAME, Space, kinds, places_in_group
from fortinids.defences.panels import Panels
from fortinids.defences.screens import HoldBack, HostLimit
from fortinids.defences.senders import is_housekeeping
from fortinids.detectors.context import Context
from fortinids.detectors.thresholds import DEFAULT_FALSE_ALARMS, fewest_calibration_rows
from fortinids.errors import TooFewRows
from fortinids.flows import Flows
from fortinids.internal.arrays import Indices, Mask, Scores
from fortinids.model import Model
from fortinids.model.memory import Memory
from fortinids.training.probation import Precedents, lasting_verdicts
from fortinids.training.recipe import Recipe
from fortinids.training.splitting import MIN_ROWS_TO_TRAIN, Split

NO_ROWS: Indices = np.arange(0)

_ALLOWANCE, _LEAST_ALLOWED = 0.125, 5
"""The share of the false-alarm rate that one sender's or one kind's suspect flows may use up."""
_SUSPECT_RATES = 3
"""The most distant flows are suspect, up to this many times the false-alarm rate."""
_FLAGGED_RATES = 1.25
"""The previous model's alerts have this many times the rate, in all, among the calibration rows."""
_STRAY_SHARE, _STRAY_FLOWS = 3e-4, 3
"""So few distant flows of one sender are learnt, since they seldom land in a sample."""
_HELD = pl.Schema({"row": pl.Int64(), "group": pl.Int64(), "reason": pl.String()})
_REASONS = "unlike other hosts", "alert of the old model", "on probation"


@dataclass(frozen=True)
class Screening:
    """What the screens found, as rows of the training flows."""

    unlearnt: Indices = field(default_factory=NO_ROWS.copy)
    """Neither the encoder nor the detector learns from these."""
    uncalibrated: Indices = field(default_factory=NO_ROWS.copy)
    """Of those, the ones that have no say in the threshold either."""
    held: pl.DataFrame = field(default_factory=_HELD.to_frame)
    """The `row`, `group` and `reason` of each suspect flow whose group is over its allowance."""
    memory: Memory | None = None
    senders: int = 0
    """How many senders were compared with each other."""
    allowance: int = 0

    def awaiting_verdicts(self, alerts: Mask) -> pl.DataFrame:
        """Of the `held` flows, the `alerts` of the groups that raise more than their allowance."""
        reason = pl.col("reason").mode().min().over("group")
        alerting = self.held.filter(alerts).filter(pl.len().over("group") > self.allowance)
        return alerting.with_columns(reason)


def can_limit_hosts(split: Split, context: Context) -> bool:
    """Whether the training flows have enough senders that are alike to compare each with."""
    return context.seeded("panels", _panels, split) is not None


def screen(split: Split, recipe: Recipe, previous: Model | None, context: Context) -> Screening:
    """Apply the recipe's screens to the training flows that pass for benign."""
    screens = {DEFENCES.find(choice.name) for choice in recipe.defences}
    previous = previous if HoldBack in screens else None
    rate = recipe.false_alarms or DEFAULT_FALSE_ALARMS
    rng, limits_hosts = context.rng("screening"), HostLimit in screens
    panels = context.seeded("panels", _panels, split) if limits_hosts or previous else None
    if panels is None and previous is None and not lasting_verdicts(split.trusted).any():
        return Screening()
    rows, flows = np.flatnonzero(~split.training.is_attack), _benign(split)

    flagged = np.zeros(len(flows), bool)
    if previous is not None:
        flagged = previous.suspicion(flows.features) > previous.threshold
    space = panels.space if panels else _space_of(flows, flagged)
    points = space(flows.features)
    precedents = Precedents.of(split.trusted, previous.memory if previous else None, space)
    cleared = precedents.clears(points)
    flagged &= ~cleared

    distances = panels.distances(points) if panels else np.zeros(len(flows))
    oddness = np.where(cleared | is_housekeeping(flows.connections), 0, distances)
    sender = panels.senders if panels else np.zeros(len(flows), np.intp)
    groups = _Groups(sender, kinds(points, oddness + flagged, rng), rate)
    radius = groups.radius(oddness)
    distant = (oddness > radius) & limits_hosts

    candidates = flagged & (distances <= radius) & (panels is not None)
    weeks = precedents.retrainings_held(points, candidates)
    flagged &= ~precedents.releases(weeks)
    suspect = distant | flagged
    _check_enough_is_left(flows, suspect, rate if recipe.false_alarm_rate else None)

    allowed = groups.allowance(int((~suspect).sum()))
    order = rng.permutation(np.flatnonzero(suspect))
    uncalibrated = suspect & (groups.places(order) >= allowed)
    uncalibrated |= groups.over(suspect, round(allowed / _ALLOWANCE)) != 0  # No rate could hold it.
    # However many senders and kinds they have, the old alerts can lift the threshold only a little.
    most_flagged = round(_FLAGGED_RATES * rate * (~suspect).sum())
    uncalibrated[order[(flagged & ~uncalibrated)[order]][most_flagged:]] = True
    group = groups.over(suspect, allowed)
    unlearnt = flagged | (group != 0) | (distant & ~groups.strays(distant, order))

    reason = pl.Series(_REASONS).gather(flagged * (1 + (weeks > 0)))
    held = pl.DataFrame([rows, group, reason], _HELD).filter(pl.col("group") != 0)
    memory = precedents.memory(flows.features, points, weeks * flagged, rng)
    return Screening(rows[unlearnt], rows[uncalibrated], held, memory, int(sender.max()), allowed)


def _benign(split: Split) -> Flows:
    flows = split.training
    return flows[np.flatnonzero(~flows.is_attack)] if flows.is_attack.any() else flows


def _panels(split: Split, rng: np.random.Generator) -> Panels | None:
    return Panels.of(_benign(split), rng) if split.training.connections["source"].count() else None


@dataclass(frozen=True)
class _Groups:
    """The sender and the kind of each flow, or 0 where it has none."""

    sender: Indices
    kind: Indices
    rate: float

    def allowance(self, ordinary_flows: int) -> int:
        return max(round(_ALLOWANCE * self.rate * ordinary_flows), _LEAST_ALLOWED)

    def places(self, order: Indices) -> Indices:
        """How many flows of its sender, or of its kind, come before each in this `order`."""
        places: Indices = np.maximum(*(places_in_group(g, order) for g in (self.sender, self.kind)))
        return places

    def radius(self, distances: Scores) -> float:
        """The distance beyond which a flow is suspect. Each group counts up to its allowance."""
        order = np.flatnonzero(distances > SAME)
        order = order[np.argsort(-distances[order], kind="stable")]
        places, radius = self.places(order)[order], np.inf
        for _ in range(3):  # A flood inflates the first count of ordinary flows.
            ordinary = int((distances <= radius).sum())
            counted = distances[order[places < self.allowance(ordinary)]]
            rank = int(_SUSPECT_RATES * self.rate * ordinary)
            radius = counted[rank] if rank < len(counted) else SAME
        return float(radius)

    def over(self, suspect: Mask, allowed: int) -> Indices:
        """For a suspect flow, its sender if that is over the allowance, or else minus its kind."""
        by_sender = np.where(_sizes(self.sender, suspect) > allowed, self.sender, 0)
        by_kind = np.where(_sizes(self.kind, suspect & (by_sender == 0)) > allowed, -self.kind, 0)
        return np.where(by_sender != 0, by_sender, by_kind)

    def strays(self, distant: Mask, order: Indices) -> Mask:
        """The first few distant flows of each sender, of kinds that it sent only a few of."""
        few = max(_STRAY_SHARE * (~distant).sum(), _STRAY_FLOWS)
        both = np.unique(self.sender * (self.kind.max() + 1) + self.kind, return_inverse=True)[1]
        return (_sizes(both + 1, distant) <= few) & (places_in_group(self.sender, order) < few)


def _sizes(groups: Indices, among: Mask) -> Indices:
    """For each row `among` some, how many of those are in its group."""
    sizes = np.bincount(groups[among], minlength=groups.max() + 1)
    return np.where(among & (groups > 0), sizes[groups], 0)


def _space_of(flows: Flows, flagged: Mask) -> Space:
    return Space.of([flows.features if flagged.mean() > 0.9 else flows.features.filter(~flagged)])


def _check_enough_is_left(flows: Flows, suspect: Mask, rate: float | None) -> None:
    left = int((~suspect).sum())
    if suspect.any() and left < (2 * fewest_calibration_rows(rate) if rate else MIN_ROWS_TO_TRAIN):
        raise TooFewRows(
            f"{flows.account.source}: only {left:,} of its {len(flows):,} normal flows are left "
            "once the previous model's alerts are held back. Add flows, or clear some with "
            "--verdicts. If that model was for another network, leave out --previous."
        )
