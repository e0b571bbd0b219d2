"""Noticing that the traffic being scored is no longer like the training traffic."""

from dataclasses import dataclass

import numpy as np

from fortinids.internal.arrays import Mask, Matrix
from fortinids.model.model import Model
from fortinids.model.profile import BINS, Profile

_ROWS_PER_BLOCK, _ENOUGH_ROWS = 1000, 100
_MOVED, _FAR = 0.35, 0.2


@dataclass(frozen=True)
class Drift:
    """How far the scored traffic has moved from the training traffic."""

    far: bool
    """Whether enough columns have moved that the model should be retrained."""
    columns: dict[str, float]
    """Those that have moved, each with the share of its values that lie elsewhere than before."""


def sample_step(rows: int) -> int:
    return rows // _ROWS_PER_BLOCK + 1


class DriftMonitor:
    """Compares the rows that it sees with the training rows' distribution, column by column.

    With a `memory`, it judges about that many of the latest rows.
    """

    def __init__(self, model: Model, profile: Profile, memory: int | None = None) -> None:
        self._model, self._profile, self._memory = model, profile, memory
        self._counts = np.zeros((BINS, len(profile.mean)))
        self._outside = np.zeros(len(profile.mean))
        self._rows = 0.0

    def update(self, sample: Matrix, alerts: Mask) -> None:
        """Take in a block, given the `alerts` of all its rows and each `sample_step`-th encoded."""
        step, (least, greatest) = sample_step(len(alerts)), self._profile.extent
        # An attack that a classifier knows is no drift. To an anomaly detector, drift is alerts.
        benign = sample[~alerts[::step]] if self._model.detector.needs_labels else sample
        kept = np.exp(-len(alerts) / self._memory) if self._memory else 1
        self._counts = kept * self._counts + step * self._profile.counts(benign)
        outside = (sample < least) | (sample > greatest)
        self._outside = kept * self._outside + step * outside.sum(axis=0)
        self._rows = kept * self._rows + step * len(sample)

    def drift(self) -> Drift | None:
        """The drift so far, or None until enough rows have been seen."""
        if self._rows < _ENOUGH_ROWS:
            return None
        moved = self._outside / self._rows
        if (benign := self._counts[:, 0].sum()) >= _ENOUGH_ROWS:
            gaps = np.abs(self._counts / benign - self._profile.shares)
            moved = np.maximum(moved, gaps.sum(axis=0) / 2)
        sources = self._model.encoder.sources
        worst_first = [(sources[at], round(float(moved[at]), 3)) for at in np.argsort(-moved)]
        columns = {name: share for name, share in reversed(worst_first) if share > _MOVED}
        ranked = dict(sorted(columns.items(), key=lambda pair: -pair[1]))
        return Drift(len(columns) >= _FAR * len(set(sources)), ranked)
