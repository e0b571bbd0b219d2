"""The report's intervals: known answers, their bounds, and how often they hold the truth."""

from dataclasses import asdict

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from fortinids.evaluation.metrics import measure
from fortinids.flows import BENIGN
from fortinids.report.cases import Case
from fortinids.report.intervals import Estimate


@pytest.mark.parametrize("hits", [0, 1, 25, 40])
def test_one_seed_gives_clopper_and_pearsons_interval(hits):
    expected = stats.binomtest(hits, 40).proportion_ci()
    assert Estimate.of_rate([(hits / 40, 40)]).interval == pytest.approx(tuple(expected))


def test_seeds_that_agree_do_not_hide_a_small_test_set():
    assert Estimate.of_rate([(1.0, 10)] * 20) == Estimate.of_rate([(1.0, 10)])


def test_on_a_huge_test_set_it_is_students_interval():
    rates = [0.50, 0.51, 0.53]
    expected = stats.t.interval(0.95, 2, np.mean(rates), stats.sem(rates))
    found = Estimate.of_rate((rate, 10**9) for rate in rates).interval
    assert found == pytest.approx(expected, abs=0.002)


def test_undefined_rates_are_left_out():
    assert Estimate.of_rate([(None, 0), (0.5, 10)]) == Estimate.of_rate([(0.5, 10)])
    assert Estimate.of_rate([(None, 0)]) is None


@given(st.lists(st.tuples(st.integers(0, 1000), st.integers(1, 10**7)), min_size=1, max_size=5))
def test_an_interval_holds_its_mean_and_stays_within_0_and_1(samples):
    estimate = Estimate.of_rate((hits / 1000, rows) for hits, rows in samples)
    low, high = estimate.interval
    assert 0 <= low <= estimate.mean <= high <= 1


@pytest.mark.parametrize("shared", [True, False], ids=["shared test rows", "fresh test rows"])
@pytest.mark.parametrize(
    ("seeds", "rows", "truth", "spread"),
    [
        (1, 50, 0.9, 0),
        (2, 1000, 0.25, 0.1),
        (3, 30, 0.97, 0.01),
        (3, 2000, 0.01, 0.004),
        (5, 2000, 0.8, 0.05),
        (20, 200, 0.6, 0.01),
    ],
)
def test_it_covers_the_true_rate_95_times_in_100(seeds, rows, truth, spread, shared):
    rng, covered = np.random.default_rng(0), []
    size = truth * (1 - truth) / spread**2 if spread else 1e12
    for _ in range(500):
        true_rates = rng.beta(truth * size, (1 - truth) * size, (seeds, 1))
        difficulty = rng.random((1 if shared else seeds, rows))
        rates = (difficulty < true_rates).mean(axis=1).tolist()
        low, high = Estimate.of_rate((rate, rows) for rate in rates).interval
        covered.append(low <= truth <= high)
    assert np.mean(covered) > 0.93  # 95%, less two standard errors of this simulation.


def test_each_measure_has_a_sample_size_that_covers_its_true_value():
    rng = np.random.default_rng(0)

    def measured(rows):
        is_attack = rng.random(rows) < 0.2
        family = pl.Series(np.where(is_attack, "flood", BENIGN))
        metrics = measure(family, rng.normal(2.0 * is_attack), 1.2)
        return asdict(metrics) | {"test_rows": rows, "measured": True}

    truth, cases = measured(400_000), [Case([measured(400)]) for _ in range(400)]
    for name in ("accuracy", "precision", "recall", "f1", "fpr", "auroc", "aupr"):
        low, high = np.transpose([case.estimate(name).interval for case in cases])
        assert np.mean((low <= truth[name]) & (truth[name] <= high)) > 0.93, name
        assert np.mean(high - low) < 0.25, name
