"""Rows that were altered and mislabelled in bulk, and so lie where no trusted row can deny them."""

import numpy as np

from fortinids.defences.base import FEWEST_TRUSTED
from fortinids.defences.label_model import CONVINCING_ODDS, SUREST, LabelModel, learnt_from
from fortinids.features.distances import two_nearest
from fortinids.features.rows import Rows
from fortinids.features.scaling import Scaler
from fortinids.internal.arrays import Mask, Scores

_BULK = 0.15
"""A share of rows that neither chance nor the errors of a small model can account for."""
_SAMPLE_ROWS = 1000


def misleading_rows(
    rows: Rows, belief: Scores, model: LabelModel, rng: np.random.Generator
) -> Mask:
    """The rows of regions whose labels contradict a model of the trusted rows, if they do harm.

    `belief` is what all untrusted labels say. The rest must predict the trusted labels far better
    without these rows: a contradiction alone may only mean that the trusted rows are too narrow.
    """
    nothing = np.zeros(len(rows), bool)
    if rows.sampled.sum() < FEWEST_TRUSTED or not _conflict_elsewhere(rows, belief > 0.5, rng):
        return nothing
    conflicts = (learnt_from(rows, rows.trusted, None, rng) > 0.5) != rows.y
    foreign = ~rows.trusted & (model.predict(conflicts, ~rows.trusted) > 0.5)
    rest = ~rows.trusted & ~foreign
    # A family that the trusted rows lack contradicts them too, but has only one label.
    has_both = np.bincount(rows.y[foreign], minlength=2).min() > _BULK * foreign.sum()
    if not has_both or rest.mean() < _BULK:
        return nothing

    def log_likelihood(attack: Scores) -> float:
        right = np.where(rows.y, attack, 1 - attack)[rows.trusted]
        return float(np.log(right.clip(1 - SUREST, SUREST)).sum())

    gain = log_likelihood(model.predict(rows.y, rest)) - log_likelihood(belief)
    return foreign if gain > np.log(CONVINCING_ODDS) else nothing


def _conflict_elsewhere(rows: Rows, believed: Mask, rng: np.random.Generator) -> bool:
    """Whether the believed label differs from the nearest trusted one more among untrusted rows.

    Flipped labels alone cannot do that, for the trusted rows are a fair sample of the same flows.
    """
    trusted, others = (
        rng.permutation(np.flatnonzero(among))[:_SAMPLE_ROWS]
        for among in (rows.sampled, ~rows.trusted)
    )
    both = np.concatenate([trusted, others])
    points = Scaler.fit(rows.x[both], "log-min-max")(rows.x[both])
    nearest = rows.y[trusted][two_nearest(points, np.arange(len(trusted)))[1][:, 0]]
    usual, found = np.split(believed[both] != nearest, [len(trusted)])
    return bool(found.mean() - usual.mean() > _BULK)
