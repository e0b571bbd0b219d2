"""Teaching an anomaly detector some attacks, so that it still finds the others.

Trees learn the attacks, and a flow gets the higher of their score and the detector's own. So no
score falls. But one threshold serves both, and trees that were often wrong would use up the false
alarms and push it above every attack that they do not know. Their score is therefore scaled so
that they are wrong no more often than the detector, which keeps about half of the budget or more.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fortinids.detectors import Detector
from fortinids.detectors.thresholds import DEFAULT_FALSE_ALARMS
from fortinids.detectors.trees.ensemble import Ensemble
from fortinids.detectors.trees.lightgbm import grow
from fortinids.features.rows import Rows
from fortinids.internal.arrays import Mask, Scores

_MOST_ROWS, _PROBE_ROWS, _FEWEST_PROBES = 15_000, 2000, 20
_TRUSTED_WEIGHT = 10.0
_TREES = 60
_SETTINGS = {
    "learning_rate": 0.2,
    "num_leaves": 15,
    "lambda_l2": 20,
    "min_data_in_leaf": 5,
    "feature_fraction": 0.3,
}


def trees_for(
    attacks: Rows, normal: Rows, fit: Callable[[Rows], Detector], rng: np.random.Generator
) -> Ensemble:
    """Trees that tell `attacks` from `normal` rows, on the scale of the detector that `fit` gives.

    The scale comes from a rehearsal of both without some benign rows, which they then score.
    """
    probe = _probe_rows(normal, rng)
    seen, unseen = normal[~probe], normal.x[probe]
    levels = 0.5, 1 - DEFAULT_FALSE_ALARMS
    usual, alarming = np.quantile(fit(seen).suspicion(unseen), levels)
    usual_odds, alarming_odds = np.quantile(_grow(attacks, seen, rng).total(unseen), levels)
    # Under even odds, the trees themselves take a flow for benign.
    slope = (alarming - usual) / max(max(alarming_odds, 0) - usual_odds, 1)
    trees = _grow(attacks, normal, rng)
    offset = (usual - slope * usual_odds) / len(trees.roots)
    return replace(trees, value=(slope * trees.value + offset) * (trees.children[:, 0] == 0))


def _probe_rows(normal: Rows, rng: np.random.Generator) -> Mask:
    """A fair sample of the benign rows: the trusted one, which no sanitiser has thinned out."""
    if _FEWEST_PROBES <= normal.sampled.sum() <= len(normal) - _FEWEST_PROBES:
        return normal.sampled
    return rng.permutation(len(normal)) < min(len(normal) // 5, _PROBE_ROWS)


def _grow(attacks: Rows, normal: Rows, rng: np.random.Generator) -> Ensemble:
    """Log odds of an attack, as if there were as many attacks as normal rows."""
    attacks, normal = (
        rows[np.argsort(rng.random(len(rows)) - rows.trusted)[:_MOST_ROWS]]
        for rows in (attacks, normal)
    )
    rows = attacks + normal
    is_attack = np.arange(len(rows)) < len(attacks)
    weights: Scores = np.where(rows.trusted, _TRUSTED_WEIGHT, 1)
    # The larger class is weighted down, so that the penalty keeps a few examples from being
    # learnt by heart.
    totals = np.bincount(is_attack, weights)
    weights *= totals.min() / totals[is_attack.astype(int)]
    return grow(rows.x, is_attack, weights, _TREES, _SETTINGS)
