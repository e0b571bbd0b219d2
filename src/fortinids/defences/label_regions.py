"""Labels that were flipped in whole regions, which only trusted rows can show."""

import numpy as np

from fortinids.defences.base import FEWEST_TRUSTED_PER_CLASS
from fortinids.defences.label_model import CONVINCING_ODDS, SUREST, learnt_from
from fortinids.features.distances import nearest_distance, two_nearest
from fortinids.features.rows import Rows
from fortinids.features.scaling import Scaler
from fortinids.internal.arrays import Mask, Matrix, Scores

_MOST_SLIPS = 0.1
"""Whoever checked the trusted rows is taken to be wrong no more often than this."""
_IN_REACH = 0.1
_MOST_TRUSTED = 5000


def believable(rows: Rows, belief: Scores, rng: np.random.Generator) -> tuple[Scores, Scores]:
    """How far "benign", and then "attack", can be believed where the untrusted labels say so.

    `belief` is each row's chance of being an attack by those labels. A label that the trusted
    rows do not dispute is believed everywhere, so clean data loses nothing.
    """
    trusted = rng.permutation(np.flatnonzero(rows.trusted))[:_MOST_TRUSTED]
    scale = Scaler.fit(rows.x, "log-min-max")
    found = np.ones((2, len(rows)))
    for label, chance in enumerate([1 - belief, belief]):
        near = trusted[chance[trusted] > 0.5]
        points, denies = scale(rows.x[near]), rows.y[near] != label
        if not _is_disputed(points, denies, chance[near]):
            continue
        # Trusted rows from elsewhere would teach that any unusual row is of the other class.
        learnt = learnt_from(rows, rows.trusted & (chance > _IN_REACH), belief, rng)
        truly = learnt if label else 1 - learnt
        share = np.minimum(truly / np.maximum(chance, 1 - SUREST), 1)
        # Far from every row that denies the label, it may as well be right.
        suspects = np.flatnonzero(share < 0.5)
        share[suspects[_lie_apart(scale(rows.x[suspects]), points[denies])]] = 0.5
        found[label] = share
    return found[0], found[1]


def _is_disputed(points: Matrix, denies: Mask, belief: Scores) -> bool:
    """Whether the trusted rows that deny a label lie together, as they would in a flipped region.

    A person's slips and a model's errors deny labels too, but they lie scattered. So this is the
    likelihood ratio of two forecasts of each denial: with its nearest trusted rows, and without.
    """
    if denies.sum() < 2 or len(points) < 3:
        return False
    slips = np.clip(denies.mean() - (1 - belief).mean(), 0, _MOST_SLIPS)
    scattered = np.maximum(1 - belief + slips, 1 - SUREST)
    neighbours = denies[two_nearest(points, np.arange(len(points)))[1]].mean(axis=1)
    together = (scattered + neighbours) / 2
    ratios = np.where(denies, together / scattered, (1 - together) / (1 - scattered))
    return bool(np.log(ratios).sum() > np.log(CONVINCING_ODDS))


def _lie_apart(points: Matrix, witnesses: Matrix) -> Mask:
    """Which points are further from the witnesses than nine in ten of those are from the next."""
    if len(witnesses) < FEWEST_TRUSTED_PER_CLASS:
        return np.zeros(len(points), bool)
    gaps = two_nearest(witnesses, np.arange(len(witnesses)))[0][:, 0]
    return np.asarray(nearest_distance(points, witnesses) > np.quantile(gaps, 0.9) + 1e-3)
