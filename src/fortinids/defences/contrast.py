"""The default defence for "normal" traffic: set it against a few flows known to be benign.

The trusted rows are a sample of the benign part. So wherever the traffic is dense and they are
absent, it is not benign. That finds the attacks hidden in it, floods above all, which look normal
to any blind method. Once found, they are examples from which the detector learns their like.
"""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fortinids.defences.base import FEWEST_TRUSTED, Sanitiser, Verdict
from fortinids.defences.excess import excess_over, with_review
from fortinids.defences.plan import Defender
from fortinids.detectors.thresholds import DEFAULT_FALSE_ALARMS
from fortinids.detectors.trees.lightgbm import grow
from fortinids.errors import TooFewRows
from fortinids.features.distances import nearest_distance, share_within, two_nearest
from fortinids.features.equalising import Equaliser
from fortinids.features.rows import Rows
from fortinids.internal.arrays import Indices, Mask, Matrix, Scores

_MISSED = 2
"""A kind of flow is suspect if the trusted rows should hold this many of it, and hold none."""
_NEEDLESS = 0.01
"""The risk of taking clean traffic for contaminated."""
_SURPLUS = 4
"""Rows are taken for attacks where the traffic is this many times as dense as the trusted rows."""
_MARGIN = 0.03
"""The share of the benign rows, next below those attacks, that is dropped with them."""

_MOST_TRUSTED, _SAMPLE_ROWS, _FOLDS = 2000, 4000, 5
_TREES = 50
_SETTINGS = {
    "learning_rate": 0.2,
    "num_leaves": 8,
    "lambda_l2": 3,
    "max_bin": 63,
    "feature_fraction": 0.3,
    "extra_trees": True,
}


@dataclass(frozen=True, kw_only=True)
class Contrast(Sanitiser):
    """A sanitiser that drops what the trusted rows lack, and with `boost` learns to alert on it.

    Until the traffic proves to be contaminated, it drops only whole kinds that they lack, and the
    like of any attacks among them. It never drops a row just for being rare: the detector would
    then alert on rare benign flows, and the threshold would rise above the attacks that are new.
    """

    needs_labels = False
    uses_detector = False

    boost: bool = True

    @property
    def title(self) -> str:
        return "Contrast with trusted flows"

    def judge(self, rows: Rows, defender: Defender, rng: np.random.Generator) -> Verdict:
        benign = rng.permutation(np.flatnonzero(rows.sampled & ~rows.y))[:_MOST_TRUSTED]
        untrusted = rng.permutation(np.flatnonzero(~rows.trusted))
        others = _without_originals(rows.x, benign, untrusted)
        if len(benign) < FEWEST_TRUSTED or len(others) < len(benign) / 2:
            raise TooFewRows(
                f"The defence 'contrast' needs at least {FEWEST_TRUSTED} trusted benign rows, and "
                f"more untrusted ones; it has {len(benign)} and {len(others)}. Give verified "
                "flows with --trusted, or in a study set trusted_rows."
            )
        benign, sample = benign[: len(others)], others[:_SAMPLE_ROWS]
        points = Equaliser.fit(rows.x, rows.x[np.union1d(benign, sample)])(rows.x)
        # A row is foreign if trees tell it from the trusted rows, or if it is farther from them
        # than from as many other rows. For a benign row, it makes no odds whether it is trusted.
        distances = two_nearest(points, benign)[0]
        gap = (distances - two_nearest(points, others[: len(benign)])[0]).mean(axis=1)
        odds = _odds_of_untrusted(rows.x, benign, others, rng)
        foreign = _standardised(gap, benign) + _standardised(odds, benign)
        foreign += 1e-9 * rng.random(len(rows))  # Copies of a row must not tie.

        # Rows within half the way to the nearest trusted row are nearer to each other than to it.
        reach = distances[:, 0] / 2
        attacks = _resemble(points, reach, rng.permutation(np.flatnonzero(rows.y)))
        reasons = {
            "is like a verified attack": attacks.copy(),
            "is of a kind that is common here, and absent from the trusted flows": (
                _share_nearby(points, reach, sample) * len(benign) > _MISSED
            ),
        }
        doubt = np.sort(foreign[benign]).searchsorted(foreign) / len(benign)
        if excess_over(foreign[benign], foreign[others], _NEEDLESS).low:
            cut = _cut(doubt[others], len(benign))
            unlike = _in_company(points, doubt >= cut - _MARGIN, sample)
            reasons["is unlike the trusted flows"] = unlike
            attacks |= unlike & (doubt >= cut)

        found = excess_over(foreign[benign], foreign[others])
        estimate, low, high = (share * len(others) / len(untrusted) for share in found)
        return replace(
            Verdict.of(doubt, reasons),
            contamination=estimate,
            contamination_range=with_review(estimate, (low, high), rows),
            attacks=attacks & ~rows.trusted if self.boost else None,
        )


def _without_originals(x: Matrix, trusted: Indices, others: Indices) -> Indices:
    """The `others`, less one for each trusted row if those were all copied from them.

    Beside its own copy, a row would seem less foreign than any fair sample of benign rows does.
    """
    hashes = pl.from_numpy(x, orient="row").hash_rows().to_numpy()
    distinct, first = np.unique(hashes[others], return_index=True)
    if not np.isin(hashes[trusted], distinct).all():
        return others
    return np.delete(others, first[np.isin(distinct, hashes[trusted])])


def _odds_of_untrusted(
    x: Matrix, trusted: Indices, others: Indices, rng: np.random.Generator
) -> Scores:
    """Log odds that a row is untrusted, each from trees that have not seen it."""
    fold, odds = rng.integers(_FOLDS, size=len(x)), np.zeros(len(x))
    for held_out in range(_FOLDS):
        known = trusted[fold[trusted] != held_out]
        sample = rng.permutation(others[fold[others] != held_out])[:_SAMPLE_ROWS]
        is_other = np.arange(len(known) + len(sample)) >= len(known)
        weights = np.where(is_other, len(known) / len(sample), 1)
        trees = grow(x[np.hstack([known, sample])], is_other, weights, _TREES, _SETTINGS)
        odds[fold == held_out] = trees.total(x[fold == held_out])
    return odds


def _standardised(values: Scores, benign: Indices) -> Scores:
    scaled: Scores = values / (values[benign].std() + 1e-3)
    return scaled


def _cut(doubt: Scores, trusted: int) -> float:
    """The doubt from which on the traffic is `_SURPLUS` times as dense as the trusted rows.

    A doubt is the share of the `trusted` rows that are less foreign, so among them it is uniform.
    """
    cuts = np.arange(trusted, 0, -1) / trusted
    above = 1 - np.sort(doubt).searchsorted(cuts) / len(doubt)
    return float(cuts[np.argmax(above - _SURPLUS * (1 - cuts))])


def _in_company(points: Matrix, suspects: Mask, sample: Indices) -> Mask:
    """The suspects, less those that are among the loneliest rows, whose like set the threshold."""
    chosen = np.union1d(np.flatnonzero(suspects), sample)
    loneliness = np.zeros(len(points))
    loneliness[chosen] = two_nearest(points[chosen], chosen.searchsorted(sample))[0][:, 1]
    return suspects & (loneliness <= np.quantile(loneliness[sample], 1 - DEFAULT_FALSE_ALARMS))


def _share_nearby(points: Matrix, reach: Scores, sample: Indices) -> Scores:
    """For each point, the share of the `sample` that is within its reach, apart from itself."""
    shares = share_within(points, reach, points[sample])
    shares[sample] -= 1 / len(sample)
    return shares


def _resemble(points: Matrix, reach: Scores, attacks: Indices) -> Mask:
    """Which points have one of the `attacks` within their reach."""
    if not len(attacks):
        return np.zeros(len(points), bool)
    return nearest_distance(points, points[attacks[:_MOST_TRUSTED]]) < reach
