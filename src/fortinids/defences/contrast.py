"""The default defence for "normal" traffic: set it against a few flows known to be benign.

The trusted rows are a sample of the benign part. So wherever the traffic is dense and they are
absent, it is not benign. That finds the attacks hidden in it, floods above all, which look normal
to any blind method. Once found, they are evidence too: they raise the scores of their like.
"""

import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np
from scipy.special import bdtr

from fortinids.arrays import Indices, Mask, Matrix, Scores
from fortinids.defences.base import FEWEST_TRUSTED, Defender, Fit, Plan, Sanitiser, Verdict
from fortinids.detectors import AnomalyDetector, Detector
from fortinids.detectors.distances import mean_of_two_nearest
from fortinids.detectors.scaling import Scaler
from fortinids.detectors.trees.ensemble import Ensemble
from fortinids.detectors.trees.lightgbm import grow
from fortinids.errors import TooFewRows
from fortinids.rows import Rows

_MOST_TRUSTED, _FOLDS, _SAMPLE_ROWS = 2000, 5, 5000
_NEAR = 0.02
# As logs of p-values. The folds share rows, so chance reaches about twice as far as these say.
_SOME_SIGN, _BEYOND_DOUBT = -5, -15
_TREES = {"learning_rate": 0.2, "max_bin": 63, "feature_fraction": 0.3, "extra_trees": True}


@dataclass(frozen=True)
class Evidence(Verdict):
    trees: Ensemble | None = None
    """They score how like the presumed attacks a flow is. None if the traffic seems clean."""


@dataclass(frozen=True, kw_only=True)
class Contrast(Sanitiser):
    """Drops what the trusted rows show to be foreign, and with `boost` learns to alert on it."""

    needs_labels = False
    uses_detector = False

    boost: bool = True

    @property
    def title(self) -> str:
        return "Contrast with trusted flows"

    def defend(self, plan: Plan, defender: Defender) -> Plan:
        trees = cast(Evidence, self.verdict(plan.rows, defender)).trees
        cleaned = super().defend(plan, defender)
        return (
            replace(cleaned, fit=partial(_boosted, plan.fit, trees))
            if trees and self.boost
            else cleaned
        )

    def judge(self, rows: Rows, defender: Defender, rng: np.random.Generator) -> Verdict:
        benign, others = np.flatnonzero(rows.trusted & ~rows.y), np.flatnonzero(~rows.trusted)
        fair = rng.permutation(benign[rows.sampled[benign]])[:_MOST_TRUSTED]
        if len(fair) < FEWEST_TRUSTED or len(others) < len(fair) / 2:
            raise TooFewRows(
                f"The defence 'contrast' needs at least {FEWEST_TRUSTED} trusted benign rows, and "
                f"more untrusted ones; it has {len(fair)} and {len(others)}. Give verified flows "
                "with --trusted, or in a study set trusted_rows."
            )
        learnt, forests = _told_from_trusted(rows.x, fair, others, rng)
        far = _far_from_trusted(rows.x, fair, others, rng)
        foreign: Scores = np.add(
            *((s - s[fair].mean()) / (s[fair].std() + 1e-6) for s in (learnt, far))
        )
        limits, chance, excess = _excess(foreign[fair], foreign[others])
        doubt = np.sort(foreign[fair]).searchsorted(foreign) / (len(fair) + 1)
        estimate = excess[len(excess) // 3 :].mean() if chance.min() < _SOME_SIGN else excess[0]
        estimate = max(float(estimate), 0)
        if chance.min() > _BEYOND_DOUBT:
            top = chance[: len(fair) // 50 + 1]
            limit = limits[top.argmin() if top.min() < _SOME_SIGN else 0]
            found = Evidence.of(doubt, {"is unlike every trusted flow": foreign > limit})
            return replace(found, contamination=estimate)

        presumed = (foreign > np.quantile(foreign[fair], 0.99)) & ~rows.trusted | rows.y
        likeness = _likeness(rows, presumed, foreign < np.quantile(foreign[fair], 0.75), rng)
        like_attacks = likeness.total(rows.x)
        reasons = {
            "is of a kind that is common here, and absent from the trusted flows": presumed
            | (like_attacks > -3),
            "is not like the trusted flows, in traffic that hides attacks": foreign
            > np.quantile(foreign[fair], 0.9),
        }
        trees = Ensemble.weighted(
            [(likeness, 0.2), *((forest, 0.5 / _FOLDS) for forest in forests)]
        )
        return replace(Evidence.of(doubt, reasons), contamination=estimate, trees=trees)


def _told_from_trusted(
    x: Matrix, trusted: Indices, others: Indices, rng: np.random.Generator
) -> tuple[Scores, list[Ensemble]]:
    """Log odds that a row is untrusted, each from trees that have not seen it."""
    fold, scores, forests = rng.integers(_FOLDS, size=len(x)), np.zeros(len(x)), []
    for held_out in range(_FOLDS):
        known = trusted[fold[trusted] != held_out]
        sample = rng.permutation(others[fold[others] != held_out])[:_SAMPLE_ROWS]
        is_other = np.arange(len(known) + len(sample)) >= len(known)
        weights = np.where(is_other, len(known) / len(sample), 1)
        settings = _TREES | {"num_leaves": 8, "lambda_l2": 3}
        forests.append(grow(x[np.hstack([known, sample])], is_other, weights, 50, settings))
        scores[fold == held_out] = forests[-1].total(x[fold == held_out])
    return scores, forests


def _far_from_trusted(
    x: Matrix, trusted: Indices, others: Indices, rng: np.random.Generator
) -> Scores:
    """How much farther a row is from the trusted rows than from as many untrusted ones."""
    points = Scaler.fit(x, "log-min-max")(x)
    samples = [rng.permutation(others)[: len(trusted)] for _ in range(3)]
    to_others = np.mean([mean_of_two_nearest(points, sample) for sample in samples], axis=0)
    ratio: Scores = np.log((mean_of_two_nearest(points, trusted) + _NEAR) / (to_others + _NEAR))
    return ratio


def _excess(trusted: Scores, others: Scores) -> tuple[Scores, Scores, Scores]:
    """At each of the highest trusted scores: it, how unlikely the mass above is, and its excess."""
    limits = np.sort(trusted)[::-1][: len(trusted) // 10 + 1]
    mass, above = (
        1 - np.sort(others).searchsorted(limits, "right") / len(others),
        np.arange(len(limits)),
    )
    chance = np.log(bdtr(above, len(trusted), mass) + 1e-300)
    expected = (above + 1) / (len(trusted) + 1)
    return limits, chance, (mass - expected) / (1 - expected)


def _likeness(rows: Rows, presumed: Mask, plain: Mask, rng: np.random.Generator) -> Ensemble:
    lot = rng.random(len(rows))
    chosen = (
        rows.trusted
        | (presumed & (lot < 20_000 / presumed.sum()))
        | (plain & (lot < min(0.3, 30_000 / len(rows))))
    )
    settings = _TREES | {"num_leaves": 15, "lambda_l2": 20}
    return grow(
        rows.x[chosen], presumed[chosen], np.where(rows.trusted[chosen], 10.0, 1), 60, settings
    )


def _boosted(fit: Fit, trees: Ensemble, rows: Rows) -> Detector:
    return copy.copy(cast(AnomalyDetector, fit(rows))).boost(
        trees, rows.x[:: len(rows) // 4000 + 1]
    )
