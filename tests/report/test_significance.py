"""The paired tests give known answers, keep their level, and find real differences."""

import base64

import numpy as np
import pytest
from scipy import stats

from fortinids.report.pairs import tally
from fortinids.report.significance import MEASURES, Difference, holm, paired_test, recall


def tally_of(is_attack, first, second):
    return np.bincount(4 * is_attack + 2 * first + second, minlength=8).reshape(2, 2, 2)


@pytest.mark.parametrize("rows", [3, 8, 1001])
def test_stored_bits_are_tallied_flow_by_flow(rows):
    masks = np.random.default_rng(rows).random((3, rows)) < 0.4
    is_attack, first, second = (base64.b64encode(np.packbits(m)).decode() for m in masks)
    row = {"is_attack": is_attack, "mistakes": first, "test_rows": rows}
    assert (tally(row, row | {"mistakes": second}) == tally_of(*masks)).all()


def test_the_difference_in_recall_has_the_variance_of_paired_proportions():
    counts = np.array([[[500, 9], [4, 1]], [[700, 30], [70, 200]]])
    found = Difference.of(recall, counts)
    assert found.value == pytest.approx((70 - 30) / 1000)
    assert found.variance == pytest.approx((70 + 30 - (70 - 30) ** 2 / 1000) / 1000**2)
    assert Difference.of(recall, counts * [[[1]], [[0]]]) is None


def test_the_corrected_resampled_t_test():
    values = np.array([0.021, 0.034, 0.017, 0.029, 0.025])
    t = values.mean() / np.sqrt((1 / 5 + 1 / 4) * values.var(ddof=1))
    found = paired_test([Difference(value, 0, 0) for value in values], test_to_training=1 / 4)
    assert found.p == pytest.approx(2 * stats.t.sf(t, 4))


def test_holm():
    assert holm([0.01, 0.04, 0.03, 0.005, 0.9]) == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.9])
    assert holm([]) == []


def rejections(gain, *, is_fixed, studies=300, seeds=5, flows=2000):
    """How often our test, and a plain paired t-test, find that two simulated models differ.

    Each model has its own hard flows, which it mostly gets wrong in every seed.
    """
    rng, ours, plain = np.random.default_rng(0), [], []
    is_attack = np.arange(flows) % 2 == 0
    for _ in range(studies):
        is_hard = rng.random((2, flows)) < [[0.15], [0.15 - gain]]
        tested, found = rng.permutation(flows)[: flows // 2], []
        for _ in range(seeds):
            tested = tested if is_fixed else rng.permutation(flows)[: flows // 2]
            wrong = is_hard[:, tested] ^ (rng.random((2, len(tested))) < 0.01)
            found.append(Difference.of(MEASURES["F1"], tally_of(is_attack[tested], *wrong)))
        ours.append(paired_test(found, None if is_fixed else 1).p <= 0.05)
        plain.append([difference.value for difference in found])
    return np.mean(ours), np.mean(stats.ttest_1samp(plain, 0, axis=1).pvalue <= 0.05)


@pytest.mark.parametrize("is_fixed", [True, False])
def test_equal_models_are_seldom_called_different_and_unequal_ones_mostly_are(is_fixed):
    ours, plain = rejections(0, is_fixed=is_fixed)
    assert ours <= 0.06 < 0.15 < plain
    assert rejections(0.1, is_fixed=is_fixed, studies=50)[0] > 0.9
