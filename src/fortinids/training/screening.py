"""Screening: deciding, before anything is learnt, which training flows may shape the model.

A flow is suspect if the other hosts send nothing like it, or if the previous model alerts on it.
A sender or a kind of flow that has more suspect flows than its allowance is held back.
"""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from fortinids.defences import DEFENCES
from fortinids.defences.likeness import REMOTE, Space, distance_to, kinds
from fortinids.defences.panels import Panels
from fortinids.defences.screens import HoldBack, HostLimit
from fortinids.defences.senders import forgeable_stretch, is_housekeeping
from fortinids.detectors.context import Context
from fortinids.detectors.thresholds import DEFAULT_FALSE_ALARMS, fewest_calibration_rows
from fortinids.errors import TooFewRows
from fortinids.flows import NUMBER_OF_ROW, Flows
from fortinids.flows.review import INFERRED
from fortinids.internal.arrays import Indices, Mask, Matrix
from fortinids.model import Model
from fortinids.model.memory import Memory
from fortinids.training.allowances import Allowances
from fortinids.training.probation import Precedents, lasting_verdicts
from fortinids.training.recipe import Recipe
from fortinids.training.splitting import MIN_ROWS_TO_TRAIN, Split

NO_ROWS: Indices = np.arange(0)

_ORDINARY_SAMPLE = 1000
_HELD = pl.Schema({"row": pl.Int64(), "group": pl.Int64(), "reason": pl.String()})
_REASONS = "unlike other hosts", "alert of the old model", "on probation"


@dataclass(frozen=True)
class Screening:
    """What the screens found, as rows of the training flows and then the trusted ones."""

    unlearnt: Indices = field(default_factory=NO_ROWS.copy)
    """Neither the encoder nor the detector learns from these."""
    uncalibrated: Indices = field(default_factory=NO_ROWS.copy)
    """Of those, the ones that have no say in the threshold either."""
    held: pl.DataFrame = field(default_factory=_HELD.to_frame)
    """The `row`, `group` and `reason` of each suspect flow whose group is over its allowance."""
    alarming: Indices = field(default_factory=NO_ROWS.copy)
    """Of those, the ones that are so far from all else that the model must alert on them."""
    memory: Memory | None = None
    senders: int = 0
    """How many senders were compared with each other."""
    allowance: int = 0
    """How many suspect flows a group may have."""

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
    flagged = (flagged | precedents.holds(points)) & ~cleared

    distances = panels.distances(points) if panels else np.zeros(len(flows))
    oddness = np.where(cleared | is_housekeeping(flows.connections), 0, distances)
    sender = panels.senders if panels else np.zeros(len(flows), np.intp)
    allowances = Allowances(sender, kinds(points, oddness + flagged, rng), rate)
    radius = allowances.radius(oddness)
    distant = (oddness > radius) & limits_hosts
    if distant.any():
        stretch = forgeable_stretch(flows.connections)
        distant &= ~allowances.scattered(distant, stretch, np.flatnonzero(distant))

    candidates = flagged & (distances <= radius) & (panels is not None)
    weeks = precedents.retrainings_held(points, candidates)
    flagged &= ~precedents.releases(weeks)
    suspect = distant | flagged
    _check_enough_is_left(flows, suspect, flagged, rate if recipe.false_alarm_rate else None)

    order, allowed = rng.permutation(np.flatnonzero(suspect)), allowances.allowance(suspect)
    group = allowances.groups_over(allowed, suspect)
    unlearnt = flagged | (group != 0) | (distant & ~allowances.strays(distant, order))
    isolated = _is_isolated(points, flagged, rng)
    is_remote = distant & (oddness > REMOTE) & allowances.over_whole_rate(suspect)
    reason = pl.Series(_REASONS).gather(flagged * (1 + (weeks > 0)))
    return Screening(
        unlearnt=_with_inferred_copies(split, rows[unlearnt]),
        uncalibrated=_with_inferred_copies(
            split, rows[allowances.uncalibrated(suspect, flagged, order)]
        ),
        held=pl.DataFrame([rows, group, reason], _HELD).filter(pl.col("group") != 0),
        alarming=rows[(group != 0) & (isolated | is_remote)],
        memory=precedents.memory(flows.features, points, isolated, weeks * flagged, rng),
        senders=int(sender.max()),
        allowance=allowed,
    )


def _benign(split: Split) -> Flows:
    flows = split.training
    return flows[np.flatnonzero(~flows.is_attack)] if flows.is_attack.any() else flows


def _panels(split: Split, rng: np.random.Generator) -> Panels | None:
    return Panels.of(_benign(split), rng) if split.training.connections["source"].count() else None


def _is_isolated(points: Matrix, flagged: Mask, rng: np.random.Generator) -> Mask:
    """The flagged points that are of a kind apart, and not just the fringe of ordinary traffic."""
    ordinary = points[rng.permutation(np.flatnonzero(~flagged))[:_ORDINARY_SAMPLE]]
    isolated = flagged.copy()
    isolated[flagged] = distance_to(points[flagged], ordinary) > REMOTE
    return isolated


def _with_inferred_copies(split: Split, rows: Indices) -> Indices:
    """Nobody has seen a trusted flow whose verdict was inferred, so it is screened as any other."""
    numbers = split.training.identity[NUMBER_OF_ROW].gather(rows)
    is_copy = split.trusted.identity[NUMBER_OF_ROW].is_in(numbers.implode())
    copies = (is_copy & (split.trusted.review_marks == INFERRED)).fill_null(False).to_numpy()
    return np.hstack(
        [rows, len(split.training) + np.flatnonzero(copies & ~split.trusted.is_attack)]
    )


def _space_of(flows: Flows, flagged: Mask) -> Space:
    return Space.of([flows.features if flagged.mean() > 0.9 else flows.features.filter(~flagged)])


def _check_enough_is_left(flows: Flows, suspect: Mask, flagged: Mask, rate: float | None) -> None:
    left = int((~suspect).sum())
    if suspect.any() and left < (2 * fewest_calibration_rows(rate) if rate else MIN_ROWS_TO_TRAIN):
        why = (
            "the previous model's alerts are held back. Add flows, or clear some with --verdicts. "
            "If that model was for another network, leave out --previous."
            if flagged.any()
            else "the traffic that other hosts do not send, such as a flood, is held back. Train "
            "on a calmer log. If that traffic is normal, give `train` --defence none."
        )
        raise TooFewRows(
            f"{flows.account.source}: only {left:,} of its {len(flows):,} normal flows are left "
            f"once {why}"
        )
